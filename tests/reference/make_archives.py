"""Writes tests/cases/archives with the libraries that own the formats."""

from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors.torch
import torch
import tvm
from tvm.contrib import tvmjs

FOLDER = Path(__file__).parent.parent / "cases" / "archives"
VALUES = {"float32": [1.00390625, -2], "bfloat16": [0.5, 2.0**100], "float8_e4m3fn": [448, -0.125]}

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    numbered = {f"param_{i}": item for i, item in enumerate(VALUES.items())}
    arrays = {name: np.array(values, getattr(ml_dtypes, dtype, dtype)) for name, (dtype, values) in numbered.items()}
    tensors = {name: torch.tensor(values).to(getattr(torch, dtype)) for name, (dtype, values) in numbered.items()}
    np.savez_compressed(FOLDER / "weights.npz", **{name: array.astype("float32") for name, array in arrays.items()})
    safetensors.torch.save_file(tensors, FOLDER / "weights.safetensors", {"about": "a test"})
    in_tvm = {name: tvm.runtime.tensor(array) for name, array in arrays.items()}
    (FOLDER / "weights.params").write_bytes(tvm.runtime.save_param_dict(in_tvm))
    tvmjs.dump_tensor_cache(in_tvm, str(FOLDER / "cache"), encode_format="f32-to-bf16", show_progress=False)
    (FOLDER / "cache" / "tensor-cache-b16.json").unlink()
