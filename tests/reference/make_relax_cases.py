"""Writes tests/cases/relax_ops.json: one small use of each Relax op as TVM prints it, with TVM's own result.

The uses are those of the peer tests. Run it with PYTHONPATH=tests/peers.
"""

import json
from pathlib import Path

import numpy as np
from tvm_cases import CASES, Draw
from tvm_expected import as_declared, expected, tolerance_for

SEEDS = 12
FEWEST_ELEMENTS = 6


def described(x):
    return {"dtype": x.dtype.name, "shape": x.shape, "bytes": np.ascontiguousarray(x).tobytes().hex()}


def small_case(name):
    def size(use):
        count = sum(x.size for x in use[0].inputs.values())
        return (count < FEWEST_ELEMENTS, count)

    draws = [Draw(name, seed) for seed in range(SEEDS)]
    draw, module = min([(each, each.module(CASES[name])) for each in draws], key=size)
    program = "".join(line for line in module["main"].script(name="main").splitlines(True) if line[0] not in "#\n")
    return {
        "program": program,
        "tolerance": tolerance_for(program),
        "inputs": {key: described(value) for key, value in draw.inputs.items()},
        "outputs": [described(x) for x in as_declared(name, module, expected(name, draw, module))],
    }


lines = ",\n".join(json.dumps(small_case(name)) for name in sorted(CASES))
(Path(__file__).parents[1] / "cases" / "relax_ops.json").write_text(f"[\n{lines}\n]\n")
