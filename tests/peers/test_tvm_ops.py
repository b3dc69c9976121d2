"""Every Relax op, at every stage, against TVM's own result on the CPU."""

import json
import os
import subprocess

import numpy as np
import pytest
import tvm
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T
from tvm_cases import CASES, Draw
from tvm_expected import WITHOUT_TVM, as_declared, expected, tolerance_for
from tvm_support import ASSAY, STAGES, assay, assert_close, at_stage, legalized, planned, run_assay, run_tvm, save

SEEDS = range(2 * int(os.environ.get("ASSAY_TEST_SCALE", "1")))

# The stages that TVM cannot produce, or gets wrong.
LACKING = dict.fromkeys(WITHOUT_TVM, STAGES[1:]) | {
    # dlight inlines the buffer of scores that the kernel goes on to write, and flattening then fails.
    "vision.all_class_non_max_suppression": STAGES[2:],
    # NarrowDataType tells the sort that it calls to write int32 into a buffer of int64.
    "median": STAGES[3:],
}

NOT_FOR_INFERENCE = ("grad.", "dist.", "call_py_func")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", sorted(CASES))
def test_op(name, seed, tmp_path):
    draw = Draw(name, seed)
    module = draw.module(CASES[name])
    results = expected(name, draw, module)
    for stage in STAGES:
        if stage in LACKING.get(name, ()):
            continue
        theirs = as_declared(name, module, results) if stage == "graph" else results
        text = at_stage(module, stage).script(show_meta=True)
        try:
            ours = run_assay(tmp_path / stage, text, draw.inputs, "--assume", "round=even")
        except AssertionError as error:
            if stage == "lowered" and name in ("einsum", "matmul") and "error: store to" in str(error):
                pytest.xfail(
                    "for a short matrix times a vector, LowerCrossThreadReduction drops the last store's guard"
                )
            raise
        for (_, our), their in zip(ours, theirs, strict=True):
            assert_close(our, their, tolerance_for(module.script()))
        named = {output: their for (output, _), their in zip(ours, theirs, strict=True)}
        assay("diff", tmp_path / stage / "golden", save(tmp_path / stage / "tvm", named))


@I.ir_module
class Language:
    """The ops that are no arithmetic: control, closures, writes in place, views and what a tensor can be asked."""

    @T.prim_func(s_tir=True)
    def bump(a: T.handle):
        n = T.int64()
        A = T.match_buffer(a, (n, 4))
        for i, j in T.grid(n, 4):
            with T.sblock("bump"):
                vi, vj = T.axis.remap("SS", [i, j])
                A[vi, vj] = A[vi, vj] + T.float32(1)

    @R.function(pure=False)
    def main(x: R.Tensor(("n", 4), "float32"), flag: R.Tensor((), "bool"), sizes: R.Tensor((2,), "int64")):
        n, m, k = T.int64(), T.int64(), T.int64()
        cls = Language

        @R.function
        def shifted(y: R.Tensor((n, 4), "float32")):
            return R.add(y, x)

        R.assert_op(R.less(R.sum(sizes), R.const(99, "int64")), format="too large")
        if flag:
            y = shifted(R.exp(x))
        else:
            y = R.multiply(x, R.const(np.arange(4, dtype="float32")))
        R.print(format="")
        z = R.call_tir_inplace(cls.bump, (R.negative(x),), 0, R.Tensor((n, 4), "float32"))
        _ = R.match_cast(R.tensor_to_shape(sizes), R.Shape([m, k]))
        ones = R.ones(R.shape([m + 1, k * n]), "int32")
        row = R.memory.ensure_zero_offset(R.memory.view(x, R.shape([4]), relative_byte_offset=16))
        return (y, z, ones, row)


@pytest.mark.parametrize("flag", [False, True])
def test_language(flag, tmp_path):
    x = np.random.default_rng(1).random((3, 4), np.float32)
    inputs = {"x": x, "flag": np.array(flag), "sizes": np.array([2, 5])}
    lifted = tvm.relax.transform.LambdaLift()(Language)
    theirs = run_tvm(lifted, inputs)
    for number, module in enumerate([Language, lifted, legalized(lifted), planned(legalized(lifted))]):
        ours = run_assay(tmp_path / str(number), module.script(show_meta=True), inputs, "--func", "main")
        for (_, our), their in zip(ours, theirs, strict=True):
            assert_close(our, their, 1e-6)


def test_no_op_is_left_out(tmp_path):
    """assay knows each op that TVM registers, and each one that computes is drawn above."""
    names = [str(name).removeprefix("relax.") for name in tvm.ir.Op.list_op_names() if name.startswith("relax.")]
    names = [name for name in names if not name.startswith(NOT_FOR_INFERENCE)]
    assert len(names) > 200
    for name in names:
        (tmp_path / "model.py").write_text(f"@R.function\ndef main():\n    return R.{name}()\n")
        done = subprocess.run(
            [ASSAY, "info", tmp_path / "model.py", "--json"], capture_output=True, text=True, check=False
        )
        assert "needs" in done.stderr or not json.loads(done.stdout)["unsupported"], name
    structural = ("call_", "invoke_", "make_closure", "builtin.", "memory.", "vm.", "inspect.", "ccl.")
    plumbing = {"assert_op", "print", "null_value", "shape_of", "tensor_to_shape", "hint_on_device", "to_vdevice"}
    assert {name for name in names if not name.startswith(structural)} - plumbing == set(CASES)
