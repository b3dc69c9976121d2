"""TVM loads the examples that are written for it, and gives assay's results."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import tvm
from tvm_support import assay, assert_close, flattened, run_assay, virtual_machine

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("example", "function", "options", "tolerance"),
    [("first-relax", "main", ["--dim", "n=3"], 1e-2), ("sharded-llama", "whole", [], 1e-5)],
)
def test_example(example, function, options, tolerance, tmp_path):
    path = EXAMPLES / example / "model.py"
    assay("synth", path, "--func", function, "--seed", 1, *options, "-o", tmp_path / "data")
    module = runpy.run_path(str(path))["Module"]
    inputs = {each.name: np.load(tmp_path / "data" / f"{each.name}.npy") for each in module[function].params}
    [theirs] = flattened(virtual_machine(module, "default_build")[function](*map(tvm.runtime.tensor, inputs.values())))
    [(_, ours)] = run_assay(tmp_path, path.read_text(), inputs, "--func", function)
    assert_close(ours, theirs, tolerance)
