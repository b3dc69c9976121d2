"""Saves programs as real packages, and runs assay on them."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
from mil_case import TARGETS, ct

ASSAY = os.environ.get("ASSAY", str(Path(__file__).parents[2] / "build" / "assay"))


def convert(program, opset=18, **options):
    """With no pass that could replace the ops under test."""
    options = {"pass_pipeline": ct.PassPipeline.EMPTY, "compute_precision": ct.precision.FLOAT32} | options
    return ct.convert(
        program, convert_to="mlprogram", minimum_deployment_target=TARGETS[opset], skip_model_load=True, **options
    )


def call(*arguments):
    return subprocess.run([ASSAY, *map(str, arguments)], capture_output=True, text=True, check=False)


def save_inputs(folder, inputs):
    folder.mkdir(exist_ok=True)
    for name, value in inputs.items():
        np.save(folder / f"{name}.npy", np.asarray(value))
    return folder


def run(model, folder, inputs, *options):
    """The outputs in order. `model` is a path or an MLModel."""
    if not isinstance(model, Path):
        model.save(str(folder / "model.mlpackage"))
        model = folder / "model.mlpackage"
    done = call("run", model, "--inputs", save_inputs(folder / "inputs", inputs), "-o", folder / "golden", *options)
    assert done.returncode == 0, done.stderr
    manifest = json.loads((folder / "golden" / "manifest.json").read_text())
    return [np.load(folder / "golden" / output["file"]) for output in manifest["outputs"]]
