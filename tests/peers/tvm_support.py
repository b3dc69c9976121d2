"""Prints a Relax module at each stage of TVM's compiler, and runs it with TVM and with assay."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import tvm
from tvm import relax, s_tir, tirx
from tvm.relax.backend.cpu_generic import pipeline
from tvm.s_tir import dlight

ASSAY = os.environ.get("ASSAY", str(Path(__file__).parents[2] / "build" / "assay"))
CPU = tvm.target.Target("llvm")
GPU = tvm.target.Target(
    {
        "kind": "cuda",
        "arch": "sm_80",
        "max_threads_per_block": 1024,
        "max_shared_memory_per_block": 49152,
        "thread_warp_size": 32,
    },
    host="llvm",
)
STAGES = ("graph", "legalized", "scheduled", "lowered")


def apply(module, target, passes):
    with target:
        for each in passes:
            module = each(module)
    return module


def legalized(module, target=CPU):
    passes = [relax.backend.DispatchSampling(), relax.backend.DispatchSortScan(), relax.transform.LegalizeOps()]
    return apply(module, target, passes)


def scheduled(module):
    """Fused, and with dlight's schedules for a GPU."""
    fusion = [relax.transform.AnnotateTIROpPattern(), relax.transform.FuseOps(), relax.transform.FuseTIR()]
    fused = apply(legalized(module, GPU), GPU, fusion)
    gpu = dlight.gpu
    rules = [gpu.Matmul(), gpu.GEMV(), gpu.Reduction(), gpu.GeneralReduction(), gpu.Fallback()]
    try:
        return apply(fused, GPU, [dlight.ApplyDefaultSchedule(*rules)])
    except tvm.error.InternalError:  # the rules for reductions trip on a result of one element
        return apply(fused, GPU, [dlight.ApplyDefaultSchedule(gpu.Fallback())])


def planned(module, target=CPU):
    """With explicit allocation, shared storage and a shape heap: the last Relax before the VM's bytecode."""
    return apply(module, target, pipeline.dataflow_lower_passes(target) + pipeline.finalize_passes(target))


def lowered(module):
    """Planned, and with per-thread kernels: flat buffers, vectors, barriers and warp shuffles."""
    block, loop = s_tir.transform, tirx.transform
    passes = [
        loop.BindTarget(GPU),
        block.CanonicalizeLoop(),
        block.LowerCrossThreadReduction(),
        block.LowerInitBlock(),
        block.PlanAndUpdateBufferAllocationLocation(),
        block.ConvertBlocksToOpaque(),
        block.LiftThreadBinding(),
        block.ManifestSharedMemoryLocalStage(),
        block.CompactBufferAllocation(),
        block.LowerAutoCopy(),
        block.UnifyThreadBinding(),
        block.LowerMatchBuffer(),
        block.StmtSimplify(),
        block.InjectSoftwarePipeline(),
        block.LowerOpaqueBlock(),
        loop.FlattenBuffer(),
        loop.NarrowDataType(32),
        loop.VectorizeLoop(True),
        block.InjectVirtualThread(),
        block.InjectDoubleBuffer(),
        loop.StorageRewrite(),
        block.HoistIfThenElse(),
        loop.StmtSimplify(),
        loop.RemoveNoOp(),
        block.RewriteUnsafeSelect(),
        loop.CommonSubexprElim(),
        block.ThreadSync("shared"),
        block.ThreadSync("shared.dyn"),
        block.LowerThreadAllreduce(),
    ]
    return apply(planned(scheduled(module), GPU), GPU, passes)


def at_stage(module, stage):
    return {"graph": lambda same: same, "legalized": legalized, "scheduled": scheduled, "lowered": lowered}[stage](
        module
    )


def virtual_machine(module, passes=None):
    executable = tvm.compile(module, CPU, relax_pipeline=passes or relax.get_default_pipeline(CPU))
    return relax.VirtualMachine(executable, tvm.cpu())


def flattened(value):
    """The tensors of a result, in order."""
    if isinstance(value, tvm.runtime.Tensor):
        return [value.numpy()]
    return [tensor for element in value for tensor in flattened(element)] if hasattr(value, "__iter__") else []


def run_tvm(module, inputs):
    return flattened(virtual_machine(module)["main"](*map(tvm.runtime.tensor, inputs.values())))


def assay(*arguments):
    command = [ASSAY, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{' '.join(command)}\n{done.stdout}{done.stderr}"


def save(folder, tensors):
    folder.mkdir(parents=True, exist_ok=True)
    for name, tensor in tensors.items():
        np.save(folder / f"{name}.npy", tensor)
    return folder


def run_assay(folder, text, inputs, *options):
    """The names and values of the outputs. The golden folder is `folder`/golden."""
    save(folder / "inputs", inputs)
    (folder / "model.py").write_text(text)
    golden = folder / "golden"
    assay("run", folder / "model.py", "--inputs", folder / "inputs", "-o", golden, *options)
    outputs = json.loads((golden / "manifest.json").read_text())["outputs"]
    return [(entry["name"], np.load(golden / entry["file"])) for entry in outputs]


def assert_close(ours, theirs, tolerance):
    """The tolerance is relative to the largest finite element, since a sum's error does not shrink with the sum."""
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if ours.dtype.kind != "f":
        np.testing.assert_array_equal(ours, theirs)
        return
    largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * float(largest))
