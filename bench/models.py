"""Times pretrained models, already loaded, in assay and in ONNX Runtime on two threads. Prints a Markdown table."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import onnxruntime
import torch
from pretrained import ENCODERS, Pretrained

sys.path.append(str(Path(__file__).parent.parent / "examples" / "coreml-gpt2"))
import generate  # noqa: E402

THREADS = 2
ROUNDS = 7
PROMPT = list(range(1000, 1008))

Timer = Callable[[], float]


class Gpt2WithPast(generate.CachedGpt2):
    """ONNX has no state, so the cache goes in and out, as in the usual exports."""

    past: ClassVar[dict[str, torch.Tensor]] = {}

    def remember(self, name: str, rows: torch.Tensor, start: int, end: int) -> torch.Tensor:
        self.past[name] = torch.cat([self.past[name], rows], 2)
        return self.past[name]

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor, *past: torch.Tensor) -> Any:
        self.past.update(zip(self.caches, past, strict=True))
        return *super().forward(tokens, mask), *self.past.values()


def session_of(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would spin during assay's turn
    return onnxruntime.InferenceSession(path, options)


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def assay_timer(assay: Path, folder: Path, plans: list[Path], calls: int) -> Timer:
    """A loaded call costs what the longer plan adds to the shorter, for each further step."""

    def run(plan: Path) -> float:
        options: list[str | Path] = [
            "--plan",
            plan,
            "--inputs",
            folder,
            "--hashes-only",
            f"--threads={THREADS}",
            "-o",
            folder / "out",
        ]
        return seconds_of(lambda: subprocess.run([assay, "run", folder / "model.mlpackage", *options], check=True))

    return lambda: (run(plans[1]) - run(plans[0])) / calls


def encoder_timers(assay: Path, folder: Path, make: Callable[[], Pretrained]) -> tuple[Timer, Timer]:
    if not (folder / "model.onnx").exists():
        model = make()
        model.convert().save(str(folder / "model.mlpackage"))
        for name, value in model.inputs.items():
            np.save(folder / f"{name}.npy", value)
        arguments = tuple(model.inputs.values())
        torch.onnx.export(model.module, arguments, folder / "model.onnx", input_names=[*model.inputs], verbose=False)
    session = session_of(folder / "model.onnx")
    feed = {each.name: np.load(folder / f"{each.name}.npy") for each in session.get_inputs()}
    calls = max(3, round(0.7 / seconds_of(lambda: session.run(None, feed))))
    plans = [folder / "short.json", folder / "long.json"]
    for plan, steps in zip(plans, (1, 1 + calls), strict=True):
        plan.write_text(json.dumps({"steps": [{}] * steps}))
    theirs = lambda: seconds_of(lambda: [session.run(None, feed) for _ in range(calls)]) / calls  # noqa: E731
    return assay_timer(assay, folder, plans, calls), theirs


def gpt2_timers(assay: Path, folder: Path, calls: int = 60) -> tuple[Timer, Timer]:
    if not (folder / "model.onnx").exists():
        generate.convert(generate.CachedGpt2()).save(str(folder / "model.mlpackage"))
        module = Gpt2WithPast().eval()
        past = [getattr(module, name)[:, :, :3].float() for name in module.caches]
        example = (torch.zeros(1, 2, dtype=torch.int32), generate.causal_mask(2, 5), *past)
        free = torch.export.Dim.DYNAMIC
        shapes = ({1: free}, {0: free, 1: free}, tuple({2: free} for _ in past))
        torch.onnx.export(module, example, folder / "model.onnx", dynamic_shapes=shapes, verbose=False)
    session = session_of(folder / "model.onnx")
    names = [each.name for each in session.get_inputs()]

    def theirs() -> float:
        tokens, seconds = np.array([PROMPT], "int32"), []
        past = [np.zeros((1, each.shape[1], 0, each.shape[3]), "float32") for each in session.get_inputs()[2:]]
        for step in range(1 + calls):
            mask = generate.causal_mask(tokens.size, len(PROMPT) + step).numpy()
            start = time.perf_counter()
            _, token, *past = session.run(None, dict(zip(names, [tokens, mask, *past], strict=True)))
            seconds.append(time.perf_counter() - start)
            tokens = token.astype("int32")
        return statistics.mean(seconds[1:])

    plans = [generate.write_plan(folder, PROMPT, steps).rename(folder / f"{steps}.json") for steps in (1, 1 + calls)]
    return assay_timer(assay, folder, plans, calls), theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the converted models are kept")
    parser.add_argument("--assay", type=Path, default=Path("build/assay"))
    parser.add_argument("--only", default="", help="the start of a model's name")
    options = parser.parse_args()
    print("| model | assay | ONNX Runtime | assay / ONNX Runtime |\n|" + " --- |" * 4)
    for name in [*ENCODERS, "distilgpt2, a token"]:
        if not name.startswith(options.only):
            continue
        folder = options.folder / name.split()[0].strip(",")
        folder.mkdir(parents=True, exist_ok=True)
        with torch.no_grad():
            make = ENCODERS.get(name)
            timers = encoder_timers(options.assay, folder, make) if make else gpt2_timers(options.assay, folder)
        ours, theirs = np.median([[timer() for timer in timers] for _ in range(ROUNDS)], axis=0)
        print(f"| {name} | {ours * 1e3:.1f} ms | {theirs * 1e3:.1f} ms | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
