"""Writes into tests/cases what `make test` needs, since it has no peers: cases of each MIL op, and two packages."""

import json
import tempfile
from pathlib import Path

import mil_elementwise  # noqa: F401  (these register their cases)
import mil_layers  # noqa: F401
import mil_moves  # noqa: F401
import numpy as np
from mil_case import GENERATORS, TARGETS, Draw, Function, add_op, allowance, inputs_of, mb, opsets_of, spec_of, types
from test_mil_programs import save_two_functions, two_stages

# Ops with many modes get more cases.
MORE = ("conv", "pool", "resize", "resample", "scatter", "lstm", "gru", "slice", "pad", "constexpr", "non_max", "gelu")
LARGEST = 300  # elements in all the operands of a case


def type_of(x, shape=None):
    name = types.builtin_to_string(types.numpy_type_to_builtin_type(x.dtype))
    return f"tensor<{name}, {list(x.shape if shape is None else shape)}>"


def literal(value):
    if isinstance(value, str):
        return f'string("{value}")'
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))})"
    x = np.asarray(value)
    x = x.astype({"int64": "int32", "float64": "float32"}[x.dtype.name]) if x.dtype.itemsize == 8 else x
    return f"{type_of(x)}({json.dumps(x.ravel().tolist())})"


def result_dtypes(case):
    """As coremltools infers them."""
    inputs = inputs_of(case)
    with Function({name: spec_of(x) for name, x in inputs.items()}, TARGETS[case.opset]) as function:
        results = add_op(
            case, lambda name, x: function.inputs[name] if np.ndim(x) else mb.squeeze(x=function.inputs[name])
        )
    return [types.nptype_from_builtin(result.dtype) for result in results]


def described(case):
    """Every operand is a literal. `allowed` bounds the error of each result beyond one rounding."""
    dtypes = result_dtypes(case)
    names = [f"out{i}" for i in range(len(dtypes))]
    declared = [
        f"{type_of(np.zeros(0, t), x.shape)} {name}" for t, x, name in zip(dtypes, case.expected, names, strict=True)
    ]
    operands = ", ".join(f"{key} = {literal(value)}" for key, value in case.operands.items())
    statement = f"{', '.join(declared)} = {case.op}({operands});"
    outputs = [
        {
            "values": [float(f"{value:.9g}") for value in x.astype("float64").ravel()],
            "allowed": float(f"{allowance(x * 1.0, 'float32').max(initial=0):.2g}"),
        }
        for x in case.expected
    ]
    program = f"program(1.3) {{ func main<ios{case.opset}>() {{ {statement} }} -> ({', '.join(names)}); }}"
    return {"op": case.op, "program": program, "outputs": outputs}


def small_case(op, opset, dtype, seed):
    while True:
        case = GENERATORS[op](Draw(op, opset, dtype, seed))
        if (
            sum(np.size(x) for x in [*inputs_of(case).values(), case.operands.get("weight", 0), *case.expected])
            <= LARGEST
        ):
            return case
        seed += 1000


if __name__ == "__main__":
    lines = []
    for op in sorted(GENERATORS):
        opsets = opsets_of(op)
        for i in range(6 if any(word in op for word in MORE) else 2):
            case = small_case(op, opsets[-(i % 2)], "float16" if i % 4 in (1, 2) else "float32", 100 + i)
            lines.append(json.dumps(described(case), separators=(",", ":")))
    folder = Path(__file__).parent.parent / "cases"
    (folder / "mil_ops.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
    two_stages().save(str(folder / "pipeline.mlpackage"))
    with tempfile.TemporaryDirectory() as scratch:
        save_two_functions(folder / "functions.mlpackage", Path(scratch))
