"""Honest implementations of the programs' ops, which share no code with assay."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F
from onnx import TensorProto, helper
from programs import EPSILON, Array, Op, Program

Values = dict[str, list[Array]]  # by rank
Compute = Callable[[str, list[Array]], Array]


def look_up(codes: Array, tables: Array) -> Array:
    rows = np.arange(len(codes)) // (len(codes) // len(tables))
    return np.asarray(tables[rows[:, None], 0, codes, 0])


def decode(words: Array, scales: Array) -> Array:
    codes = (words[..., None] >> np.arange(0, 32, 4, dtype="uint32") & 15).reshape(len(words), -1)
    return np.asarray((codes.astype(scales.dtype) - 7) * scales.repeat(32, axis=1)).T


def windows(x: Array) -> Array:
    padded = np.pad(x[0], [(0, 0), (1, 1)])
    return np.stack([padded[:, i : i + x.shape[2]] for i in range(3)], 1).reshape(-1, x.shape[2])


@dataclass(frozen=True)
class Plain:
    """NumPy, with a choice of the type that ops work in and of how sums are taken."""

    working: str | None  # None for the operands' own
    order: str = "library"  # or ascending, descending, lanes (8 partial sums)
    fused: bool = False

    def product(self, a: Array, b: Array) -> Array:
        if self.order == "library":
            return np.asarray(a @ b)
        lanes = 8 if self.order == "lanes" else 1
        sums = np.zeros((lanes, len(a), b.shape[1]), a.dtype)
        wide = "float64" if self.fused else a.dtype
        for k in range(len(b))[:: -1 if self.order == "descending" else 1]:
            sums[k % lanes] = sums[k % lanes] + a[:, k, None].astype(wide) * b[k]
        return np.asarray(sum(sums[1:], sums[0]))

    def total(self, x: Array) -> Array:
        return self.product(x.reshape(-1, x.shape[-1]), np.ones((x.shape[-1], 1), x.dtype)).reshape(*x.shape[:-1], 1)

    def __call__(self, kind: str, operands: list[Array]) -> Array:
        x, *rest = [v.astype(self.working or v.dtype) if v.dtype.kind == "f" else v for v in operands]

        def softmax() -> Array:
            odds = np.exp(x - x.max(-1, keepdims=True))
            return np.asarray(odds / self.total(odds))

        formulas: dict[str, Callable[[], Any]] = {
            "add": lambda: x + rest[0],
            "mul": lambda: x * rest[0],
            "matmul": lambda: self.product(x, rest[0]),
            "transpose": lambda: x.T,
            "softmax": softmax,
            "silu": lambda: x / (1 + np.exp(-x)),
            "tanh": lambda: np.tanh(x),
            "mean": lambda: self.total(x) / x.shape[-1],
            "rsqrt": lambda: 1 / np.sqrt(x + EPSILON),
            "rms_norm": lambda: x / np.sqrt(self.total(x * x) / x.shape[-1] + EPSILON) * rest[0],
            "lut": lambda: look_up(x, rest[0]),
            "q4": lambda: self.product(x, decode(*rest)),
            "conv": lambda: self.product(rest[0].reshape(len(rest[0]), -1), windows(x))[None],
            "allgather": lambda: np.concatenate([x, *rest]),
        }
        return np.asarray(formulas[kind]())


EXACT = Plain("float64")


def with_torch(kind: str, operands: list[Array]) -> Array:
    if kind == "q4":
        return with_torch("matmul", [operands[0], decode(*operands[1:])])
    functions: dict[str, Callable[..., torch.Tensor]] = {
        "add": torch.add,
        "mul": torch.mul,
        "matmul": torch.matmul,
        "softmax": lambda x: x.softmax(-1),
        "silu": F.silu,
        "tanh": torch.tanh,
        "mean": lambda x: x.mean(-1, keepdim=True),
        "rsqrt": lambda x: (x + EPSILON).rsqrt(),
        "rms_norm": lambda x, gain: F.rms_norm(x, gain.shape, gain, EPSILON),
        "conv": lambda x, weight: F.conv1d(x, weight, padding=1),
    }
    return np.asarray(functions[kind](*map(torch.tensor, operands))) if kind in functions else EXACT(kind, operands)


ONNX_NODES: dict[str, tuple[str, dict[str, Any]]] = {
    "add": ("Add", {}),
    "mul": ("Mul", {}),
    "matmul": ("MatMul", {}),
    "softmax": ("Softmax", {}),
    "sigmoid": ("Sigmoid", {}),
    "tanh": ("Tanh", {}),
    "mean": ("ReduceMean", {"axes": [-1]}),
    "conv": ("Conv", {"pads": [1, 1]}),
}


@cache
def onnx_session(kind: str, count: int) -> Any:
    inputs = [helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, None) for i in range(count)]
    node = helper.make_node(ONNX_NODES[kind][0], [value.name for value in inputs], ["y"], **ONNX_NODES[kind][1])
    graph = helper.make_graph([node], kind, inputs, [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def with_onnx_runtime(kind: str, operands: list[Array]) -> Array:
    if kind == "q4":
        return with_onnx_runtime("matmul", [operands[0], decode(*operands[1:])])
    if kind == "silu":
        return with_onnx_runtime("mul", [operands[0], with_onnx_runtime("sigmoid", operands)])
    if kind not in ONNX_NODES:
        return Plain("float32")(kind, operands)
    feed = {f"x{i}": np.ascontiguousarray(value, "float32") for i, value in enumerate(operands)}
    return np.asarray(onnx_session(kind, len(feed)).run(None, feed)[0])


@dataclass(frozen=True)
class Backend:
    compute: Compute
    rounds_between_ops: bool = True

    def run(self, program: Program, tamper: Callable[[Op, list[Array], Array], Array] | None = None) -> Values:
        """Each op's result, rounded to its declared type."""
        values = dict(program.inputs)
        dumps: Values = {}
        for op in program.ops:
            values[op.name], dumps[op.name] = [], []
            for rank in range(program.ranks):
                operands = values[op.operands[0]] if op.kind == "allgather" else [values[n][rank] for n in op.operands]
                result = self.compute(op.kind, operands)
                result = tamper(op, operands, result) if tamper else result
                dumps[op.name].append(result.astype(program.dtype))
                values[op.name].append(dumps[op.name][-1] if self.rounds_between_ops else result)
        return dumps


BACKENDS = {
    "float32 sums": Backend(Plain("float32")),
    "float32 sums, descending": Backend(Plain("float32", "descending")),
    "float32 sums in lanes, fused": Backend(Plain("float32", "lanes", fused=True)),
    "declared-type sums": Backend(Plain(None, "ascending")),
    "declared-type sums, descending, fused": Backend(Plain(None, "descending", fused=True)),
    "declared-type sums in lanes": Backend(Plain(None, "lanes")),
    "float32 throughout, rounded when dumped": Backend(Plain("float32"), rounds_between_ops=False),
    "PyTorch": Backend(with_torch),
    "ONNX Runtime": Backend(with_onnx_runtime),
    "ONNX Runtime, rounded when dumped": Backend(with_onnx_runtime, rounds_between_ops=False),
}
