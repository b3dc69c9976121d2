"""Times single ops of each family, already loaded, in assay and in PyTorch. Prints a Markdown table."""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

ROUNDS = 3
MIL_TYPES = {torch.float32: "fp32", torch.float16: "fp16", torch.int32: "int32", torch.int64: "int32"}
clock: Callable[[], float] = time.perf_counter


@dataclass(frozen=True)
class Work:
    title: str
    op: str
    operands: dict[str, Any]
    theirs: Callable[[], Any]


def noise(*shape: int) -> torch.Tensor:
    return torch.randn(shape)


def works() -> Iterator[Work]:
    image, rows, gain = noise(1, 96, 56, 56), noise(1024, 768), noise(768)
    channels, same = noise(96).abs(), {"pad_type": "custom", "pad": [1, 1, 1, 1]}

    def conv(title: str, weight: torch.Tensor, groups: int, stride: int) -> Work:
        pad = weight.shape[-1] // 2
        given = {"x": image, "weight": weight, "groups": groups, "strides": [stride] * 2, **same, "pad": [pad] * 4}
        return Work(title, "conv", given, lambda: F.conv2d(image, weight, None, stride, pad, 1, groups))

    yield conv("3 x 3", noise(96, 96, 3, 3), 1, 1)
    yield conv("1 x 1", noise(192, 96, 1, 1), 1, 1)
    yield conv("depthwise 3 x 3", noise(96, 1, 3, 3), 96, 1)
    yield conv("depthwise 5 x 5, stride 2", noise(96, 1, 5, 5), 96, 2)
    up, sound, taps = noise(96, 48, 4, 4), noise(1, 256, 400), noise(256, 128, 16)
    given = {"x": image, "weight": up, "strides": [2, 2], **same}
    yield Work("stride 2", "conv_transpose", given, lambda: F.conv_transpose2d(image, up, None, 2, 1))
    given = {"x": sound, "weight": taps, "strides": [8]}
    yield Work("one axis, stride 8", "conv_transpose", given, lambda: F.conv_transpose1d(sound, taps, None, 8))

    window = {"x": image, "kernel_sizes": [3, 3], "strides": [2, 2], **same}
    yield Work("3 x 3, stride 2", "max_pool", window, lambda: F.max_pool2d(image, 3, 2, 1))
    yield Work("3 x 3, stride 2", "avg_pool", window, lambda: F.avg_pool2d(image, 3, 2, 1))
    given = {"x": rows, "axes": [-1], "gamma": gain, "beta": gain}
    yield Work("rows of 768", "layer_norm", given, lambda: F.layer_norm(rows, [768], gain, gain))
    yield Work("", "instance_norm", {"x": image}, lambda: F.instance_norm(image))
    given = {"x": image, "mean": channels, "variance": channels}
    yield Work("", "batch_norm", given, lambda: F.batch_norm(image, channels, channels))
    yield Work("rows of 768", "softmax", {"x": rows}, lambda: rows.softmax(-1))
    yield Work("", "gelu", {"x": rows}, lambda: F.gelu(rows))
    yield Work("", "leaky_relu", {"x": rows, "alpha": 0.1}, lambda: F.leaky_relu(rows, 0.1))
    twice = {"x": image, "scale_factor_height": 2, "scale_factor_width": 2}
    yield Work("twice", "upsample_nearest_neighbor", twice, lambda: F.interpolate(image, scale_factor=2))
    yield Work("twice", "upsample_bilinear", twice, lambda: F.interpolate(image, None, 2, "bilinear", True))
    yield Work("rows of 768", "reduce_argmax", {"x": rows}, lambda: rows.argmax(-1))
    yield Work("10 of 768", "topk", {"x": rows, "k": 10}, lambda: rows.topk(10))
    yield Work("rows of 768", "cumsum", {"x": rows, "axis": 1}, lambda: rows.cumsum(1))

    layer, sequence, state = torch.nn.LSTM(256, 256), noise(200, 1, 256), torch.zeros(1, 256)
    given = {"x": sequence, "initial_h": state, "initial_c": state, "output_sequence": True}
    given |= {"weight_ih": layer.weight_ih_l0, "weight_hh": layer.weight_hh_l0}
    yield Work("200 steps of 256", "lstm", given, lambda: layer(sequence))


def type_of(x: torch.Tensor) -> str:
    return f"tensor<{MIL_TYPES.get(x.dtype, 'bool')}, {list(x.shape)}>"


def literal(value: Any) -> str:
    return f'string("{value}")' if isinstance(value, str) else f"{type_of(torch.tensor(value))}({json.dumps(value)})"


def write_model(work: Work, folder: Path) -> None:
    """The program returns only a shape, so that writing the result is not timed."""
    inputs = {key: value for key, value in work.operands.items() if isinstance(value, torch.Tensor)}
    for key, value in inputs.items():
        np.save(folder / f"{key}.npy", value.detach())
    results = ", ".join(f"tensor out{i}" for i in range({"lstm": 3, "topk": 2}.get(work.op, 1)))
    operands = ", ".join(f"{key} = {key if key in inputs else literal(value)}" for key, value in work.operands.items())
    parameters = ", ".join(f"{type_of(value)} {key}" for key, value in inputs.items())
    body = f"{results} = {work.op}({operands}); tensor a = shape(x = out0); tensor b = shape(x = out0);"
    (folder / "model.mil").write_text(f"program(1.3) {{ func main<ios18>({parameters}) {{ {body} }} -> (a); }}")


def least_seconds(action: Callable[[], object]) -> float:
    seconds = []
    for _ in range(ROUNDS):
        start = clock()
        action()
        seconds.append(clock() - start)
    return min(seconds)


def compare(work: Work, assay: Path, threads: int, folder: Path, calls: int = 40) -> None:
    def run(steps: int) -> None:
        (folder / "plan.json").write_text(json.dumps({"steps": [{}] * steps}))
        options = ["--plan=plan.json", "--inputs=.", "--hashes-only", f"--threads={threads}", "-o", "out"]
        subprocess.run([assay, "run", "model.mil", *options], cwd=folder, check=True)

    write_model(work, folder)
    ours = (least_seconds(lambda: run(1 + calls)) - least_seconds(lambda: run(1))) / calls
    theirs = least_seconds(lambda: all(work.theirs() is not None for _ in range(calls))) / calls
    print(
        f"| `{work.op}` {work.title} | {ours * 1e3:.2f} ms | {theirs * 1e3:.2f} ms | {ours / theirs:.1f} |", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assay", type=Path, default=Path("build/assay"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", default="", help="a part of an op's name")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    print("| op | assay | PyTorch | assay / PyTorch |\n|" + " --- |" * 4)
    for work in works():
        with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
            if options.only in work.op:
                compare(work, options.assay.resolve(), options.threads, Path(folder))


if __name__ == "__main__":
    main()
