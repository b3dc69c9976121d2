"""Times assay beside its baselines and the CPU's limits, in one run on two threads, and prints a Markdown table.

The dumps, fixtures and baselines are those of the acceptance checks, whose folder is the argument.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

THREADS = 2
MIL_DUMPS = ("speech-decoder", "attention-lut6", "llama7b-lut4-stripped")
WEIGHTS_OF_70B_GB = 137
PARTS = ("mil", "diff", "7b", "70b")

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    seconds: float
    own_mib: float  # the most memory that it held beyond mapped files


@dataclass(frozen=True)
class Bench:
    assay: Path
    checks: Path
    scratch: Path

    def output_of(self, *command: str | Path) -> str:
        environment = os.environ | {"OMP_NUM_THREADS": str(THREADS), "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(command, cwd=self.checks, env=environment, capture_output=True, text=True, check=True)
        return done.stdout

    def run(self, dump: str, options: Command, repeats: int) -> Cost:
        out = self.scratch / "out"
        command = [self.assay, "run", self.checks.parent / "dumps" / dump, *options, "-o", out, f"--threads={THREADS}"]
        return cost_of(command, repeats, out)


def cost_of(command: Command, repeats: int, output: Path | None = None) -> Cost:
    """The median time of the whole process, after one more run that watches its memory and warms the cache."""
    own_mib = peak_own_mib(command)
    times = []
    for _ in range(repeats):
        if output:
            shutil.rmtree(output)
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return Cost(statistics.median(times), own_mib)


def peak_own_mib(command: Command) -> float:
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(found[1]) if found else 0)
            time.sleep(0.002)
    return peak / 1024


def number_after(label: str, text: str) -> float:
    return float(re.findall(label + r"\s*([\d.]+)", text)[0])


def print_row(work: str, cost: Cost, baseline: str, seconds: float) -> None:
    cells = [work, f"{cost.seconds:.2f} s", f"{cost.own_mib:.0f} MiB", baseline, f"{seconds:.2f} s"]
    print(f"| {' | '.join(cells)} | {cost.seconds / seconds:.2f} |", flush=True)


def bench_mil(bench: Bench) -> None:
    for name in MIL_DUMPS:
        fixtures = Path(
            bench.output_of(sys.executable, "check_mil.py", name, "--fixtures-only").split(" ", 1)[1].strip()
        )
        peer = number_after("fp16 rounding per op.*run", bench.output_of(sys.executable, "peer_mil.py", name))
        cost = bench.run(f"{name}.mil.txt", ["--inputs", fixtures / "inputs", "--weights", fixtures], 9)
        print_row(f"{name}, whole process", cost, "PyTorch, already loaded, fp16 rounding", peer)


def bench_diff(bench: Bench) -> None:
    """The other side is a float64 run rounded to float16: honest, and nowhere the same bits."""
    dump, other = "attention-lut6.mil.txt", bench.scratch / "other"
    plain = bench.run(dump, ["--seed=1"], 5)
    model = bench.checks.parent / "dumps" / dump
    bench.output_of(bench.assay, "run", model, "--seed=1", "--precision=f64", "--dump=*", "-o", bench.scratch / "wide")
    other.mkdir()
    for file in (bench.scratch / "wide/tensors").iterdir():
        np.save(other / file.name, np.load(file).astype("float16"))
    shutil.rmtree(bench.scratch / "wide")
    cost = cost_of([bench.assay, "diff", bench.scratch / "out", other, f"--threads={THREADS}"], 1)
    print_row("attention-lut6, diff of every tensor", cost, "a run", plain.seconds)


def bench_7b(bench: Bench) -> None:
    weights = bench.output_of(sys.executable, "-c", "import tvm_fixtures; print(tvm_fixtures.weights_7b(0))").strip()
    peer = bench.output_of(sys.executable, "peer_tvm.py")

    def run_plan(function: str, parameter: str, tokens: int, calls: int) -> Cost:
        np.save(bench.scratch / "ids.npy", np.arange(tokens, dtype="int32")[None])
        steps: list[dict[str, object]] = [{"name": "kv", "func": "create_kv_cache"}]
        for call in range(1, calls + 1):
            steps.append(
                {"func": function, "args": {parameter: "ids.npy", "all_seq_len": [call * tokens], "kv_cache": "$kv"}}
            )
        (bench.scratch / "plan.json").write_text(json.dumps({"steps": steps}))
        cost = bench.run("llama7b-q4.relax.txt", ["--plan", bench.scratch / "plan.json", "--inputs", weights], 1)
        return Cost(cost.seconds / calls, cost.own_mib)

    print_row(
        "7B decode, a step of 3",
        run_plan("decode", "input_ids1", 1, 3),
        "its loops, compiled",
        number_after("decode:", peer),
    )
    layers = 32 * number_after("prefill:", peer)
    print_row("7B prefill of 32 tokens", run_plan("prefill", "input_ids", 32, 1), "its loops, compiled", layers)


def bench_70b(bench: Bench) -> None:
    flags = ["-O3", "-march=native", "-ffp-contract=off", "-fopenmp", "-w"]
    bench.output_of("g++", *flags, "limits.cpp", "-o", bench.scratch / "limits")
    rate = json.loads(bench.output_of(bench.scratch / "limits"))["read_gb_s"]
    kernels = Path(__file__).resolve().parent.parent / "examples/llama70b-sharded/kernels.py"
    cost = bench.run("llama70b-sharded.relax.txt", ["--link", kernels, "--ranks=2", "--seed=1", "--dim=n=16"], 1)
    print_row("70B decode on 2 ranks, synthetic", cost, f"reading 137 GB at {rate} GB/s", WEIGHTS_OF_70B_GB / rate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", type=Path)
    parser.add_argument("--assay", type=Path, default=Path("build/assay"))
    parser.add_argument("--only", choices=PARTS)
    options = parser.parse_args()
    print("| work | assay | own memory | baseline | its time | assay / baseline |\n|" + " --- |" * 6)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.assay.resolve(), options.checks.resolve(), Path(scratch))
        for name, part in zip(PARTS, (bench_mil, bench_diff, bench_7b, bench_70b), strict=True):
            if options.only in (None, name):
                part(bench)


if __name__ == "__main__":
    main()
