"""Runs every prim_func in a folder of TVM dumps on synthetic data.

By default each grid runs its first thread block alone, and a kernel that needs more than a moment is counted as left
out. With --slow every kernel runs to its end. kernels.json has these notes, under patterns for DUMP:KERNEL:

huge      it has more than 1e11 multiply-adds, so --slow too runs only its first block
against   with --slow, `assay check` must find that the kernel of the same name in this other dump agrees
refused   it is not TIR that can run, and assay may say so
sizes     values for symbolic dimensions that constrain one another
in_place  the shapes of the buffers that it updates in part, which start as zeros
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

BAD_INPUT = 2
SIZE = 5  # of a symbolic dimension, unless kernels.json gives it
QUICK_SECONDS = 0.7
NOTES: dict[str, dict[str, Any]] = json.loads(Path(__file__).with_name("kernels.json").read_text())


def notes_on(label: str) -> dict[str, Any]:
    return {
        key: value for pattern, notes in NOTES.items() if fnmatchcase(label, pattern) for key, value in notes.items()
    }


def kernels_in(assay: Path, dump: Path) -> list[str]:
    info = subprocess.run([assay, "info", dump, "--json"], capture_output=True, text=True, check=True)
    return [function["name"] for function in json.loads(info.stdout)["functions"] if function["kind"] == "tir"]


def write_zeros(path: Path, shape: list[int]) -> None:
    header = repr({"descr": "<f2", "fortran_order": False, "shape": tuple(shape)}).ljust(117) + "\n"
    path.write_bytes(b"\x93NUMPY\x01\x00\x76\x00" + header.encode() + bytes(2 * math.prod(shape)))


def compare(assay: Path, dump: Path, other: Path, kernel: str) -> tuple[str, str]:
    command = [str(assay), "check", str(dump), "--against", str(other), "--func", kernel, "--threads", "1"]
    run = subprocess.run(command, capture_output=True, text=True)
    return "ran and agreed" if run.returncode == 0 else "FAILED", run.stdout + run.stderr


def run_kernel(assay: Path, dump: Path, kernel: str, slow: bool) -> tuple[str, str]:
    """The outcome, and what assay said."""
    notes = notes_on(f"{dump.stem}:{kernel}")
    options = ["--func", kernel, "--seed", "1", "--threads", "1"]
    if not slow or notes.get("huge"):
        options.append("--first-block")
    sizes: dict[str, int] = {}
    while True:
        dims = [f"--dim={name}={size}" for name, size in sizes.items()]
        with tempfile.TemporaryDirectory() as scratch:
            for name, shape in notes.get("in_place", {}).items():
                write_zeros(Path(scratch, f"{name}.npy"), shape)
            command = [str(assay), "run", str(dump), "-o", f"{scratch}/out", "--inputs", scratch, *options, *dims]
            try:
                run = subprocess.run(command, capture_output=True, text=True, timeout=None if slow else QUICK_SECONDS)
            except subprocess.TimeoutExpired:
                return "left out", ""
        wanted = set(re.findall(r"--dim (\w+)=", run.stderr)) - set(sizes)
        if not wanted:
            break
        sizes |= {name: notes.get("sizes", {}).get(name, SIZE) for name in wanted}
    if run.returncode == 0 and slow and "against" in notes:
        return compare(assay, dump, dump.with_stem(notes["against"]), kernel)
    if run.returncode == 0:
        return "ran", ""
    is_refused = run.returncode == BAD_INPUT and notes.get("refused") and "assay cannot run" in run.stderr
    return "refused" if is_refused else "FAILED", f"exit {run.returncode}\n{run.stderr}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--assay", type=Path, default=Path("build/assay"))
    parser.add_argument("--slow", action="store_true")
    parser.add_argument("--only", default="*", help="a pattern for DUMP:KERNEL")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    kernels = [
        (dump, kernel)
        for dump in sorted(args.folder.glob("*.txt"))
        for kernel in kernels_in(args.assay, dump)
        if fnmatchcase(f"{dump.stem}:{kernel}", args.only)
    ]
    counts: Counter[str] = Counter()
    with ThreadPoolExecutor(args.jobs) as pool:
        outcomes = pool.map(lambda each: run_kernel(args.assay, each[0], each[1], args.slow), kernels)
        for (dump, kernel), (outcome, message) in zip(kernels, outcomes, strict=True):
            counts[outcome] += 1
            if outcome == "FAILED":
                print(f"FAIL {dump.stem}:{kernel}: {message}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    return 1 if counts["FAILED"] or not kernels else 0


if __name__ == "__main__":
    sys.exit(main())
