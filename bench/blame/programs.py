"""Small seeded models, as lists of ops that can be printed as MIL or TVMScript."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

EPSILON = 2.0**-10
MIL_TYPES = {"float16": "fp16", "float32": "fp32", "uint8": "uint8"}
MIL_CALLS = {
    "add": "add(x = {0}, y = {1})",
    "mul": "mul(x = {0}, y = {1})",
    "matmul": "matmul(x = {0}, y = {1})",
    "transpose": "transpose(x = {0}, perm = tensor<int32, [2]>([1, 0]))",
    "softmax": "softmax(x = {0})",
    "silu": "silu(x = {0})",
    "tanh": "tanh(x = {0})",
    "mean": "reduce_mean(x = {0}, axes = tensor<int32, [1]>([-1]), keep_dims = bool(true))",
    "rsqrt": f"rsqrt(x = {{0}}, epsilon = fp32({EPSILON}))",
    "lut": "constexpr_lut_to_dense(indices = {0}, lut = {1})",
    "conv": 'conv(x = {0}, weight = {1}, pad_type = string("same"))',
}
RELAX_CALLS = {
    "add": "R.add({0}, {1})",
    "mul": "R.multiply({0}, {1})",
    "matmul": "R.matmul({0}, {1})",
    "transpose": "R.permute_dims({0})",
    "softmax": "R.nn.softmax({0})",
    "silu": "R.nn.silu({0})",
    "tanh": "R.tanh({0})",
    "rms_norm": f"R.nn.rms_norm({{0}}, {{1}}, epsilon={EPSILON})",
    "allgather": "R.ccl.allgather({0}, 2)",
    "q4": "R.call_tir(cls.q4, ({0}, {1}, {2}), out_sinfo={result})",
}
Q4_KERNEL = """
@T.prim_func
def q4(a: T.handle, b: T.handle, c: T.handle, d: T.handle):
    m, n, k = T.int64(), T.int64(), T.int64()
    x = T.match_buffer(a, (m, k), "DTYPE")
    words = T.match_buffer(b, (n, k // 8), "uint32")
    scales = T.match_buffer(c, (n, k // 32), "DTYPE")
    y = T.match_buffer(d, (m, n), "DTYPE")
    for i, j, r in T.grid(m, n, k):
        with T.block("product"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, r])
            with T.init():
                y[vi, vj] = T.DTYPE(0)
            code = T.bitwise_and(T.shift_right(words[vj, vk // 8], T.Cast("uint32", vk % 8 * 4)), T.uint32(15))
            y[vi, vj] = y[vi, vj] + x[vi, vk] * ((T.Cast("DTYPE", code) - T.DTYPE(7)) * scales[vj, vk // 32])
"""


@dataclass(frozen=True)
class Op:
    name: str
    kind: str
    operands: tuple[str, ...]


@dataclass
class Program:
    dialect: str
    dtype: str
    rng: np.random.Generator
    ranks: int = 1
    inputs: dict[str, list[Array]] = field(default_factory=dict)  # by rank
    ops: list[Op] = field(default_factory=list)
    shapes: dict[str, Shape] = field(default_factory=dict)

    def input(self, make: Callable[[], Array]) -> str:
        name = f"p{len(self.inputs)}"
        arrays = [make() for _ in range(self.ranks)]
        self.inputs[name] = [a.astype(self.dtype) if a.dtype.kind == "f" else a for a in arrays]
        self.shapes[name] = arrays[0].shape
        return name

    def normal(self, shape: Shape, deviation: float = 1, mean: float = 0) -> str:
        return self.input(lambda: self.rng.normal(mean, deviation, shape))

    def op(self, kind: str, *operands: str, shape: Shape | None = None) -> str:
        name = f"{kind}_{len(self.ops)}"
        self.ops.append(Op(name, kind, operands))
        self.shapes[name] = shape or self.shapes[operands[0]]
        return name

    def matmul(self, a: str, b: str) -> str:
        return self.op("matmul", a, b, shape=(self.shapes[a][0], self.shapes[b][1]))

    def project(self, x: str, outputs: int) -> str:
        """A product with compressed weights, in the dialect's own way, plus a bias."""
        tokens, width = self.shapes[x]
        if self.dialect == "mil":
            codes = self.input(lambda: self.rng.integers(0, 256, (width, outputs), np.uint8))
            y = self.matmul(x, self.op("lut", codes, self.normal((4, 1, 256, 1), width**-0.5)))
        else:
            words = self.input(lambda: self.rng.integers(0, 2**32, (outputs, width // 8), np.uint32))
            y = self.op("q4", x, words, self.normal((outputs, width // 32), width**-0.5 / 4.6), shape=(tokens, outputs))
        return self.op("add", y, self.normal((outputs,), 0.1))

    def norm(self, x: str) -> str:
        gain = self.normal(self.shapes[x][-1:], 0.1, 1)
        if self.dialect != "mil":
            return self.op("rms_norm", x, gain)
        mean = self.op("mean", self.op("mul", x, x), shape=(*self.shapes[x][:-1], 1))
        return self.op("mul", self.op("mul", x, self.op("rsqrt", mean)), gain)

    def text(self) -> str:
        def typed(name: str) -> str:
            dtype = self.inputs[name][0].dtype.name if name in self.inputs else self.dtype
            if self.dialect == "mil":
                return f"tensor<{MIL_TYPES[dtype]}, {list(self.shapes[name])}>"
            return f'R.Tensor({self.shapes[name]}, "{dtype}")'

        last = self.ops[-1].name
        if self.dialect == "mil":
            body = "".join(
                f"{typed(op.name)} {op.name} = {MIL_CALLS[op.kind].format(*op.operands)};\n" for op in self.ops
            )
            parameters = ", ".join(f"{typed(name)} {name}" for name in self.inputs)
            return f"program(1.3) {{ func main<ios18>({parameters}) {{\n{body}}} -> ({last}); }}\n"
        body = "".join(
            f"    {op.name} = {RELAX_CALLS[op.kind].format(*op.operands, result=typed(op.name))}\n" for op in self.ops
        )
        parameters = ", ".join(f"{name}: {typed(name)}" for name in self.inputs)
        return (
            f"{Q4_KERNEL.replace('DTYPE', self.dtype)}\n@R.function\ndef main({parameters}):\n{body}    return {last}\n"
        )


def feed_forward(program: Program, x: str) -> str:
    width = program.shapes[x][1]
    normed = program.norm(x)
    hidden = program.op(
        "mul", program.op("silu", program.project(normed, 2 * width)), program.project(normed, 2 * width)
    )
    return program.op("add", x, program.project(hidden, width))


def attention(program: Program, x: str) -> str:
    tokens, width = program.shapes[x]
    normed = program.norm(x)
    queries, keys, values = (program.project(normed, 32) for _ in range(3))
    if program.ranks > 1:
        keys, values = (program.op("allgather", part, shape=(2 * tokens, 32)) for part in (keys, values))
    scores = program.matmul(queries, program.op("transpose", keys, shape=program.shapes[keys][::-1]))
    odds = program.op("softmax", program.op("mul", scores, program.normal((1,), 0, 0.4)))
    return program.op("add", x, program.project(program.matmul(odds, values), width))


def convolution(program: Program, x: str) -> str:
    channels = program.shapes[x][1]
    y = program.op("conv", program.norm(x), program.normal((channels, channels, 3), (3 * channels) ** -0.5))
    return program.op("add", x, program.op("tanh", y))


# Its dialect, its layer and its ranks.
FAMILIES = {
    "feed-forward, MIL": ("mil", feed_forward, 1),
    "feed-forward, TVM": ("tvm", feed_forward, 1),
    "attention, MIL": ("mil", attention, 1),
    "attention on two ranks, TVM": ("tvm", attention, 2),
    "convolution, MIL": ("mil", convolution, 1),
}


def build(family: str, seed: int) -> Program:
    dialect, layer, ranks = FAMILIES[family]
    rng = np.random.default_rng(seed)
    program = Program(dialect, "float32" if seed % 3 == 2 else "float16", rng, ranks)
    tokens, width = int(rng.choice([7, 16, 33])), int(rng.choice([64, 96, 256]))
    x = program.normal((1, tokens, width) if layer is convolution else (tokens, width), float(rng.choice([0.05, 1])))
    while len(program.ops) < 30:
        x = layer(program, x)
    return program
