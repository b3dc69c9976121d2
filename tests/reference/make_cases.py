"""Writes tests/cases/ops.json: small programs with their results from NumPy and PyTorch.

Results are computed in float64 and rounded once. Factors of products have few bits, so that their sums are exact in
any order, and every case can be compared bit for bit.
"""

import json
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

RNG = np.random.default_rng(0)
MIL_TYPES = {"float16": "fp16", "float32": "fp32"}
CASES = []


def real(*shape, dtype="float16"):
    return (RNG.standard_normal(shape) * 2).astype(dtype)


def coarse(*shape, dtype="float16"):
    return (RNG.integers(-40, 41, shape) / 8).astype(dtype)


def ints(*values):
    return np.array(values, "int32")


def wide(x):
    return x.astype("float64") if x.dtype.kind == "f" else x


def described(x):
    return {"dtype": x.dtype.name, "shape": x.shape, "bytes": np.ascontiguousarray(x).tobytes().hex()}


def add_case(name, program, inputs, expected, dtype):
    first = next(iter(inputs.values()))
    results = expected if isinstance(expected, list) else [expected]
    outputs = [described(np.asarray(result).astype(dtype or first.dtype)) for result in results]
    described_inputs = {key: described(value) for key, value in inputs.items()}
    CASES.append({"name": name, "program": program, "inputs": described_inputs, "outputs": outputs})


def mil_type(x):
    return f"tensor<{MIL_TYPES.get(x.dtype.name, x.dtype.name)}, {list(x.shape)}>"


def mil_literal(value):
    if isinstance(value, str):
        return value if value.startswith(("(", "tensor<")) else f'string("{value}")'
    x = np.array(value)
    x = x.astype({"i": "int32", "f": "float32"}.get(x.dtype.kind, x.dtype))
    return f"{mil_type(x)}({json.dumps(x.tolist())})"


def mil(op, expected, result_dtype=None, opset=18, **operands):
    """Arrays become inputs, and everything else a literal."""
    inputs = {key: value for key, value in operands.items() if isinstance(value, np.ndarray)}
    hidden = {key for key in inputs if key.startswith("part")}
    arguments = [f"{k} = {k if k in inputs else mil_literal(v)}" for k, v in operands.items() if k not in hidden]
    result = np.asarray(expected).astype(result_dtype or next(iter(inputs.values())).dtype)
    parameters = ", ".join(f"{mil_type(value)} {key}" for key, value in inputs.items())
    statement = f"{mil_type(result)} out = {op}({', '.join(arguments)});"
    program = f"program(1.3) {{ func main<ios{opset}>({parameters}) {{ {statement} }} -> (out); }}"
    add_case(f"mil {op}", program, inputs, result, result.dtype)


def relax(expression, expected, dtype=None, **inputs):
    parameters = ", ".join(f"{key}: R.Tensor({value.shape}, '{value.dtype}')" for key, value in inputs.items())
    add_case(expression, f"@R.function\ndef main({parameters}):\n    return {expression}\n", inputs, expected, dtype)


def tir(expression, expected, dtype=None, **inputs):
    result = np.asarray(expected).astype(dtype or inputs["a"].dtype)
    buffers = ", ".join(f"{key}: T.Buffer({v.shape}, '{v.dtype}')" for key, v in {**inputs, "out": result}.items())
    body = f"    for i in range({len(result)}):\n        out[i] = {expression}\n"
    add_case(expression, f"@T.prim_func\ndef main({buffers}):\n{body}", inputs, result, result.dtype)


def awkward(dtype):
    """Ties, signed zeros, subnormals, the largest values, infinities and NaN, then ordinary numbers."""
    info = np.finfo(dtype)
    special = [0.0, -0.0, 1, 1 + info.eps, 0.5, 2.5, -3.5, info.smallest_subnormal, info.tiny, info.max, -info.max]
    return np.concatenate([np.array([*special, np.inf, -np.inf, np.nan], dtype), real(7, dtype=dtype)])


def elementwise():
    binary = {"add": "add", "sub": "subtract", "mul": "multiply", "real_div": "divide"}
    binary |= {"maximum": "maximum", "minimum": "minimum"}
    unary = {"abs": np.abs, "exp": np.exp, "sqrt": np.sqrt, "sin": np.sin, "cos": np.cos, "tanh": np.tanh}
    unary["sigmoid"] = lambda x: 1 / (1 + np.exp(-x))
    for dtype in MIL_TYPES:
        x = awkward(dtype)
        y = np.roll(x, 5)
        for op, name in binary.items():
            mil(op, getattr(np, name)(wide(x), wide(y)), x=x, y=y)
            relax(f"R.{name}(x, y)", getattr(np, name)(wide(x), wide(y)), x=x, y=y)
        for op, function in unary.items():
            mil(op, function(wide(x)), x=x)
            tir(f"T.{op}(a[i])", function(wide(x)), a=x)
        for name in ("exp2", "log", "log2", "log10", "log1p", "tan", "asin", "acos", "atan", "sinh", "cosh", "floor"):
            tir(f"T.{name}(a[i])", getattr(np, name.replace("a", "arc", name[0] == "a"))(wide(x)), a=x)
        tir("T.erf(a[i])", torch.erf(torch.tensor(wide(x))).numpy(), a=x)
        tir("T.max(a[i], b[i])", np.where(x > y, x, y), a=x, b=y)
        tir("T.min(a[i], b[i])", np.where(x < y, x, y), a=x, b=y)
        tir("a[i] * b[i] + a[i]", x * y + x, a=x, b=y)
        mil("pow", wide(x) ** wide(y), x=x, y=y)
        mil("rsqrt", 1 / np.sqrt(wide(x) + 0.25), x=x, epsilon=0.25)
        mil("log", np.log(wide(x) + 0.25), x=x, epsilon=0.25)
        relax("R.rsqrt(x)", 1 / np.sqrt(wide(x)), x=x)
        relax("R.negative(x)", -x, x=x)
        x = np.concatenate([real(9, dtype=dtype), np.array([-1000, -20, 12, 95, 1000], dtype)])
        mil("relu", np.maximum(x, 0), x=x)
        mil("silu", F.silu(torch.tensor(wide(x))).numpy(), x=x)
        mil("softplus", np.logaddexp(0, wide(x)), x=x)
    x, y = real(2, 1, 5), real(3, 1)
    mil("add", wide(x) + y, x=x, y=y)
    mil("rsqrt", [np.inf, 0.5], x=np.array([0, 4], "float16"))
    x = np.array([1.9, -1.9, 70000, -70000, np.nan, 2049, 2051], "float32")
    mil("cast", [1, -1, 32767, -32768, 0, 2049, 2051], "int16", x=x, dtype="int16")
    mil("cast", x, "float16", x=x, dtype="fp16")
    mil("cast", ints(70000, -1, 5), "uint16", x=ints(70000, -1, 5), dtype="uint16")
    relax("R.astype(x, 'float16')", np.array([1 + 2.0**-10]), "float16", x=np.array([1 + 2.0**-11 + 2.0**-40]))


def integers():
    a, b = ints(7, -7, 7, -7, 2**31 - 1, -(2**31), 0), ints(2, 2, -2, -2, 3, 5, 9)
    tir("a[i] // b[i]", a // b, a=a, b=b)
    tir("a[i] % b[i]", a % b, a=a, b=b)
    tir("T.Div(a[i], b[i])", np.trunc(a / b), a=a, b=b)
    tir("T.truncmod(a[i], b[i])", np.fmod(a, b), a=a, b=b)
    tir("a[i] * b[i] + a[i]", a * b + a, a=a, b=b)
    tir("T.shift_right(T.shift_left(a[i], 29), 29)", a << 29 >> 29, a=a)
    tir("T.shift_right(T.Cast('uint32', a[i]), T.uint32(28))", a.astype("uint32") >> 28, "uint32", a=a)
    tir("T.Cast('int8', a[i] + 121)", a + 121, "int8", a=a)
    tir("T.bitwise_xor(a[i], T.bitwise_not(b[i]))", a ^ ~b, a=a, b=b)
    tir("T.reinterpret('int32', a[i])", ints(0x3F800000, -(2**31)), "int32", a=np.array([1, -0.0], "float32"))
    mil("real_div", np.trunc(a / b), x=a, y=b)


def reductions():
    x = real(3, 37, 5)
    functions = {"sum": np.sum, "mean": np.mean, "max": np.max, "min": np.min}
    functions["l2_norm"] = lambda v, **options: np.sqrt(np.sum(v * v, **options))
    functions["log_sum_exp"] = lambda v, **options: np.log(np.sum(np.exp(v), **options))
    for name, function in functions.items():
        mil(f"reduce_{name}", function(wide(x), axis=(1,), keepdims=True), x=x, axes=[1], keep_dims=True)
        mil(f"reduce_{name}", function(wide(x[:, :4]), axis=(0, 2)), x=x[:, :4], axes=[-1, 0])
    relax("R.sum(x)", wide(x).sum(), x=x)
    mil("reduce_l2_norm", 500, x=np.array([300, 400], "float16"))
    mil("reduce_log_sum_exp", [-np.inf, 1000], x=np.array([[-np.inf] * 2, [1000, 0]], "float16"), axes=[1])
    x, gain = real(2, 19, 3), real(3)
    mil("softmax", torch.softmax(torch.tensor(wide(x)), 1).numpy(), x=x, axis=1)
    relax("R.nn.softmax(x)", torch.softmax(torch.tensor(wide(x)), -1).numpy(), x=x)
    normed = F.rms_norm(torch.tensor(wide(x)), [3], torch.tensor(wide(gain)), 0.01).numpy()
    relax("R.nn.rms_norm(x, gain, axes=[-1], epsilon=0.01)", normed, x=x, gain=gain)


def moves():
    x, y = real(2, 3, 4), real(2, 3, 4)
    mil("identity", x, x=x)
    mil("reshape", x.reshape(1, 2, 6, 2), x=x, shape=[0, 0, 6, -1])
    mil("reshape", x.reshape(2, 6, 2), opset=15, x=x, shape=[0, -1, 2])
    relax("R.reshape(R.permute_dims(x), [0, -1])", x.T.reshape(4, 6), x=x)
    mil("transpose", x.transpose(2, 0, 1), x=x, perm=[-1, 0, -2])
    mil("expand_dims", x[None, :, :, :, None], x=x, axes=[-1, 0])
    mil("squeeze", x[0, :, :1], x=x[:1, :, :1], axes=[0, 1])
    pair = {"part0": x, "part1": y, "values": "(part0, part1)"}
    mil("concat", np.concatenate([x, y], 1), axis=-2, **pair)
    mil("concat", np.stack([x, y], 2).reshape(2, 6, 4), axis=1, interleave=True, **pair)
    masks = {"begin_mask": [False, True, False], "end_mask": [False, True, False], "squeeze_mask": [True, False, False]}
    mil("slice_by_index", x[-1, ::-2, -3:99], x=x, begin=[-1, 1, -3], end=[0, 1, 99], stride=[1, -2, 1], **masks)
    mil("slice_by_index", x[:, 2:1], x=x, begin=[0, 2, 0], end=[2, 1, 4])
    mil("slice_by_size", x[1:, -2:, 1:3], x=x, begin=[1, -2, 1], size=[1, -1, 2])
    relax("R.strided_slice(x, axes=[2], begin=[3], end=[-9], strides=[-2])", x[..., 3::-2], x=x)
    relax("R.split(x, [1, 3], axis=-1)", np.split(x, [1, 3], -1), x=x)
    relax("R.repeat(x, 2, axis=1)", x.repeat(2, 1), x=x)
    relax("R.broadcast_to(x, R.shape([2, 2, 3, 4]))", np.broadcast_to(x, (2, 2, 3, 4)), x=x)
    relax("R.full(R.shape([2]), x, 'float32')", np.full(2, 1.5), "float32", x=np.array(1.5, "float16"))
    indices = ints([2, 0], [1, 2])
    mil("gather", np.take(x, indices, 1), x=x, indices=indices, axis=1)
    mil("gather", np.take(x, indices - 3, 2), opset=16, x=x, indices=indices - 3, axis=-1)
    mil("gather", np.stack([x[b][:, indices[b]] for b in range(2)]), x=x, indices=indices, axis=2, batch_dims=1)
    for mode in ("wrap", "clip"):
        relax(f"R.take(x, i, axis=1, mode='{mode}')", np.take(x, indices * 3 - 2, 1, mode=mode), x=x, i=indices * 3 - 2)


def products():
    for a, b in [((2, 1, 3, 5), (3, 5, 4)), ((5,), (2, 5, 3)), ((2, 3, 5), (5,)), ((5,), (5,)), ((2, 0), (0, 3))]:
        x, y = coarse(*a), coarse(*b)
        mil("matmul", wide(x) @ y, x=x, y=y)
    x, y, bias = coarse(2, 7, 9), coarse(4, 7), coarse(4)
    mil("matmul", wide(x).swapaxes(1, 2) @ y.T, x=x, y=y, transpose_x=True, transpose_y=True)
    mil("linear", wide(x[..., :7]) @ y.T + bias, x=x[..., :7], weight=y, bias=bias)
    small = RNG.integers(-128, 128, (3, 3), "int8")
    relax("R.matmul(x, x, out_dtype='int32')", small.astype("int32") @ small, "int32", x=small)
    for equation, a, b in [("nchw,nwhu->nchu", (2, 3, 2, 5), (1, 5, 2, 3)), ("chw,whr->chr", (3, 2, 4), (4, 1, 2))]:
        x, y = coarse(*a), coarse(*b)
        mil("einsum", np.einsum(equation, wide(x), y), part0=x, part1=y, values="(part0, part1)", equation=equation)
    for spatial, window, groups, pad_type, pad, strides, dilations in [
        ((9,), (3,), 1, "valid", [0, 0], [2], [2]),
        ((5, 6), (3, 2), 2, "custom", [1, 0, 2, 1], [1, 2], [1, 1]),
        ((6, 5), (3, 2), 4, "same", [0, 1, 0, 1], [2, 1], [1, 1]),
        ((6, 5), (3, 2), 1, "same_lower", [1, 0, 1, 0], [2, 1], [1, 1]),
        ((3, 4, 3), (2, 2, 1), 2, "custom", [0, 1, 1, 1, 0, 0], [1, 2, 1], [2, 1, 1]),
    ]:
        x, weight, bias = coarse(2, 4, *spatial), coarse(4, 4 // groups, *window), coarse(4)
        padded = np.pad(wide(x), [(0, 0), (0, 0), *np.reshape(pad, (-1, 2))])
        operands = [torch.tensor(wide(v)) for v in (padded, weight, bias)]
        expected = getattr(F, f"conv{len(window)}d")(*operands, strides, 0, dilations, groups).numpy()
        written = pad if pad_type == "custom" else [0] * len(pad)
        settings = {"groups": groups, "pad_type": pad_type, "pad": written, "strides": strides, "dilations": dilations}
        mil("conv", expected, x=x, weight=weight, bias=bias, **settings)


def palettes():
    for bits in (1, 2, 4, 6, 8):
        codes, lut = RNG.integers(0, 2**bits, (3, 37), "uint8"), real(2**bits)
        stream = np.unpackbits(codes[..., None], -1, bits, "little").ravel()
        mil("constexpr_lut_to_dense", lut[codes], lut=lut, indices=np.packbits(stream, None, "little"), shape=[3, 37])
    for bits, groups, vector in [(3, (2, 1, 3), 1), (2, (1, 2, 1), 3), (4, (2, 2, 2), 1)]:
        codes, lut = RNG.integers(0, 2**bits, (4, 2, 6)), real(*groups, 2**bits, vector, dtype="float32")
        places = np.indices(codes.shape)
        found = lut[(*(p // (n // g) for p, n, g in zip(places, codes.shape, groups, strict=True)), codes)]
        literal = f"tensor<uint{bits}, [4, 2, 6]>({codes.tolist()})"
        expected = found.transpose(0, 1, 3, 2).reshape(4, 2 * vector, 6)
        mil("constexpr_lut_to_dense", expected, lut=lut, indices=literal, vector_axis=1)


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        for family in (elementwise, integers, reductions, moves, products, palettes):
            family()
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in CASES)
    (Path(__file__).parent.parent / "cases" / "ops.json").write_text(f"[\n{lines}\n]\n")
