"""Every MIL op, in every opset, on seeded shapes, types and attributes, through packages that coremltools writes."""

import os

import mil_elementwise  # noqa: F401  (these register their cases)
import mil_layers  # noqa: F401
import mil_moves  # noqa: F401
import numpy as np
import pytest
from coremltools.converters.mil.mil import Function, Program
from mil_case import (
    GENERATORS,
    TARGETS,
    Draw,
    SSAOpRegistry,
    add_op,
    allowance,
    inputs_of,
    mb,
    opsets_of,
    spec_of,
    types,
    widened,
)
from mil_support import call, convert, run

SEEDS = int(os.environ.get("ASSAY_TEST_SCALE", "1")) * 3
# In test_mil_programs.py, since one op does not make a case.
STRUCTURAL = {"const", "cond", "while_loop", "classify", "read_state", "write_state"}
STRUCTURAL |= {"make_list", "list_length", "list_read", "list_write", "list_gather", "list_scatter"}
STRUCTURAL |= {"random_bernoulli", "random_categorical", "random_normal", "random_uniform"}


def test_no_op_is_left_out():
    saved = set(SSAOpRegistry.core_ops) - {"_const_symbolic"} | {"write_state"}
    assert set(GENERATORS) | STRUCTURAL == saved
    listing = call("ops").stdout
    assert [op for op in saved if f"`{op}(" not in listing] == []


@pytest.mark.parametrize(("op", "opset"), [(op, opset) for op in sorted(GENERATORS) for opset in opsets_of(op)])
def test_op(op, opset, tmp_path):
    cases = [GENERATORS[op](Draw(op, opset, dtype, seed)) for dtype in ("float32", "float16") for seed in range(SEEDS)]
    inputs = {f"c{i}_{name}": value for i, case in enumerate(cases) for name, value in inputs_of(case).items()}
    inputs = inputs or {"unused": np.zeros(1, "float32")}
    checks = []
    # An ios15 model cannot take float16, and coremltools mistypes the program when it repairs that.
    specs = {name: spec_of(widened(value) if opset == 15 else value) for name, value in inputs.items()}
    with Function(specs, TARGETS[opset]) as function:
        for i, case in enumerate(cases):

            def feed(name, value, prefix=f"c{i}_"):
                variable = function.inputs[prefix + name]
                if opset == 15 and value.dtype == np.float16:
                    variable = mb.cast(x=variable, dtype="fp16")
                return variable if np.ndim(value) > 0 else mb.squeeze(x=variable)

            results, expected = add_op(case, feed), case.expected
            if op in ("constexpr_lut_to_sparse", "constexpr_sparse_blockwise_shift_scale"):
                results = [mb.constexpr_sparse_to_dense(mask=results[0], nonzero_data=results[1])]
                expected = [np.zeros(expected[0].shape)]
                expected[0][case.expected[0] != 0] = case.expected[1]
            for result, value in zip(results, expected, strict=True):
                checks.append((case, mb.identity(x=result) if op.startswith("constexpr") else result, value))
        function.set_outputs([result for _, result, _ in checks])
    dtypes = [types.nptype_from_builtin(result.dtype) for _, result, _ in checks]
    program = Program()
    program.add_function("main", function)

    outputs = run(convert(program, opset), tmp_path, {name: np.atleast_1d(value) for name, value in inputs.items()})
    assert f" = {op}(" in call("text", tmp_path / "model.mlpackage").stdout
    for (case, _, expected), dtype, output in zip(checks, dtypes, outputs, strict=True):
        assert output.shape == expected.shape, case
        is_same = output == expected.astype(dtype)
        assert np.all(is_same | (np.abs(output.astype("float64") - expected) <= allowance(expected, dtype))), (
            case,
            output,
        )
