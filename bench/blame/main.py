"""Measures how often `assay diff` names a planted fault, and how often it blames an honest back end."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from backends import BACKENDS, EXACT, Values
from faults import FAULTS
from programs import FAMILIES, Array, Op, Program, build

# The limits in golden/diff/ were chosen on the first set. Seeds below 300 of the second shaped the method.
CALIBRATION = [family for family in FAMILIES if family.startswith("feed-forward")]
HELD_OUT = [family for family in FAMILIES if family not in CALIBRATION]
THRESHOLD = ("--rtol", "1e-2", "--atol", "1e-2")


@dataclass
class Trial:
    """One program, with its golden folder."""

    assay: Path
    folder: Path
    program: Program

    def __post_init__(self) -> None:
        (self.folder / "model.txt").write_text(self.program.text())
        self.save("inputs", self.program.inputs)
        command = ["run", "model.txt", "--inputs", "inputs", "--ranks", str(self.program.ranks), "-o", "golden"]
        subprocess.run([self.assay, *command], cwd=self.folder, check=True)

    def save(self, name: str, values: Values) -> None:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        for rank in range(self.program.ranks):
            (place := self.folder / name / (f"rank{rank}" if self.program.ranks > 1 else "")).mkdir(parents=True)
            by_name: dict[str, Any] = {key: arrays[rank] for key, arrays in values.items()}
            np.savez(place / "tensors.npz", **by_name)

    def culprit(self, dumps: Values, *options: str) -> dict[str, Any] | None:
        self.save("other", dumps)
        command = ["diff", "golden", "other", "--json", "--threads=1", *options]
        done = subprocess.run([self.assay, *command], cwd=self.folder, stdout=subprocess.PIPE, check=False)
        return next((entry for entry in json.loads(done.stdout)["tensors"] if entry["status"] == "faulty"), None)

    def one_in_ten(self, dumps: Values) -> Values:
        names = list(dumps)
        return {name: dumps[name] for name in [*names[self.program.rng.integers(10) :: 10], names[-1]]}


@dataclass
class Score:
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, measure: str, is_right: bool, case: str) -> None:
        self.counts.update({measure: int(is_right), f"all {measure}": 1})
        if not is_right and "threshold" not in measure:
            print(f"missed ({measure}): {case}", file=sys.stderr)

    def rate(self, measure: str) -> str:
        return f"{self.counts[measure]} of {self.counts[f'all {measure}']}"


def errors(result: Array, exact: Array) -> Array:
    gap = np.nan_to_num(abs(result.astype("float64") - exact), nan=1e9)
    return np.array([np.sqrt((gap**2).mean()), gap.max()])


def plant(trial: Trial, name: str, score: Score, label: str) -> None:
    program, fault = trial.program, FAULTS[name]
    targets = [op for op in program.ops if fault.kinds is None or op.kind in fault.kinds]
    if not targets:
        return
    target, backend = targets[program.rng.integers(len(targets))], str(program.rng.choice(list(BACKENDS)))
    stands_out = []

    def tamper(op: Op, operands: list[Array], result: Array) -> Array:
        if op is not target:
            return result
        wrong, exact = fault.apply(op.kind, operands, result), EXACT(op.kind, operands)
        rounded = [value.astype(program.dtype) if value.dtype.kind == "f" else value for value in operands]
        honest = [errors(each.compute(op.kind, rounded).astype(program.dtype), exact) for each in BACKENDS.values()]
        stands_out.append((errors(wrong.astype(program.dtype), exact) > np.max(honest, 0)).any())
        return wrong

    dumps = BACKENDS[backend].run(program, tamper)
    if not any(stands_out):
        return
    case = f"{name} in {target.name} of {label}, on {backend}"
    for measure, options in (("full", ()), ("full, threshold", THRESHOLD)):
        score.add(measure, (trial.culprit(dumps, *options) or {}).get("name") == target.name, case)
    score.add("sparse", target.name in (trial.culprit(trial.one_in_ten(dumps)) or {}).get("span", []), case)


def measure(assay: Path, families: list[str], seeds: range) -> Score:
    score = Score()
    for family in families:
        for seed in seeds:
            with tempfile.TemporaryDirectory() as folder:
                trial = Trial(assay, Path(folder), build(family, seed))
                label = f"{family} {seed} ({trial.program.dtype})"
                for name, backend in BACKENDS.items():
                    dumps = backend.run(trial.program)
                    for some in (dumps, trial.one_in_ten(dumps)):
                        blamed = trial.culprit(some)
                        score.add("honest", blamed is None, f"{name} on {label}: {str(blamed)[:400]}")
                    score.add("honest, threshold", trial.culprit(dumps, *THRESHOLD) is None, label)
                for name in FAULTS:
                    plant(trial, name, score, label)
    return score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assay", type=Path, default=Path("build/assay"))
    parser.add_argument("--calibration", action="store_true", help="use the programs that the limits were chosen on")
    parser.add_argument("--seeds", type=int, default=11, help="programs of each family")
    parser.add_argument("--first-seed", type=int, default=300)
    options = parser.parse_args()
    torch.set_num_threads(1)
    with np.errstate(all="ignore"):
        score = measure(
            options.assay.resolve(),
            CALIBRATION if options.calibration else HELD_OUT,
            range(options.first_seed, options.first_seed + options.seeds),
        )
    print("| | assay diff | first tensor over rtol = atol = 1e-2 |\n| --- | --- | --- |")
    print(f"| The culprit is right, with every tensor | {score.rate('full')} | {score.rate('full, threshold')} |")
    print(f"| The span holds it, with one tensor in ten | {score.rate('sparse')} | |")
    print(f"| An honest run passes | {score.rate('honest')} | {score.rate('honest, threshold')} |")


if __name__ == "__main__":
    main()
