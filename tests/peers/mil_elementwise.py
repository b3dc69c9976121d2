"""Cases for the MIL ops on single elements, and for reductions and norms."""

import numpy as np
import torch
import torch.nn.functional as F
from mil_case import covers


def wide(x):
    return torch.tensor(np.asarray(x, "float64"))


@covers("atan", "ceil", "cos", "cosh", "erf", "exp", "floor", "sin", "sinh", "tan")
@covers("tanh", "relu", "relu6", "sigmoid", "softplus", "softsign", "identity")
def of_any_number(g):
    return g.case(x=g.real(*g.shape(), low=-8, high=8))


@covers("abs", "exp2", "sign", "square")
def of_a_number_or_an_integer(g):
    x = g.any(*g.shape())
    return g.case(x=x, expected=torch.exp2(wide(x)).to(torch.tensor(x).dtype) if g.op == "exp2" else None)


@covers("acos", "asin", "atanh")
def of_a_fraction(g):
    return g.case(x=g.real(*g.shape(), low=-0.99, high=0.99))


@covers("sqrt", "log", "rsqrt", "inverse")
def of_a_positive_number(g):
    epsilon = {} if g.op == "sqrt" else g.some(epsilon=g.number(0, 0.5))
    return g.case(x=g.real(*g.shape(), low=0.5, high=9), **epsilon)


@covers("round")
def at_ties(g):
    return g.case(x=(g.ints(-20, 20, *g.shape()) / 4).astype(g.dtype))


@covers("silu")
def silu(g):
    x = g.real(*g.shape())
    return g.case(x=x, expected=F.silu(wide(x)))


@covers("gelu")
def gelu(g):
    return g.case(x=g.real(*g.shape()), **g.some(mode=g.pick("EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION")))


@covers("elu", "leaky_relu", "threshold")
def with_alpha(g):
    return g.case(x=g.real(*g.shape()), alpha=g.number(0.1, 2))


@covers("thresholded_relu")
def thresholded_relu(g):
    x, alpha = g.real(*g.shape()), g.number(0.1, 2)
    x.flat[0] = alpha
    return g.case(x=x, alpha=alpha, expected=torch.where(wide(x) >= alpha, wide(x), 0))


@covers("clamped_relu", "linear_activation", "scaled_tanh", "sigmoid_hard", "clip")
def with_alpha_and_beta(g):
    return g.case(x=g.real(*g.shape()), alpha=g.number(-1, 0.4), beta=g.number(0.5, 2))


@covers("prelu", "softplus_parametric")
def by_channel(g):
    x = g.real(*g.shape(4, 4))
    return g.case(x=x, alpha=g.real(x.shape[1]), **({} if g.op == "prelu" else {"beta": g.real(x.shape[1])}))


@covers("cast")
def cast(g):
    names = ["fp16", "fp32", "int32", "bool"] + ["int8", "uint8", "int16", "uint16"] * (g.opset >= 17)
    x, dtype = g.real(*g.shape(), low=0, high=100), g.pick(*names)
    x.flat[0] = 0
    return g.case(x=x, dtype=dtype, expected=torch.tensor(x).to(getattr(torch, dtype.replace("fp", "float"))))


def broadcasting(g, make):
    shape = g.shape()
    return [make(*[g.pick(size, size, 1) for size in shape[g.int(0, len(shape) - 1) :]]) for _ in range(3)]


@covers("add", "sub", "mul", "maximum", "minimum", "floor_div", "mod", "real_div")
def arithmetic(g):
    x, y, _ = broadcasting(g, g.pick(g.real, g.real, lambda *shape: g.ints(-9, 9, *shape)))
    return g.case("x y", x=x, y=np.where(y == 0, y.dtype.type(-2), y))


@covers("pow")
def power(g):
    x, y, _ = broadcasting(g, g.real)
    return g.case("x y", x=np.abs(x) + g.dtype.type(0.5), y=y)


@covers("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
def comparison(g):
    dtype = g.pick(g.dtype, "int32")
    x, y, _ = broadcasting(g, lambda *shape: g.ints(-1, 1, *shape, dtype=dtype))
    return g.case("x y", x=x, y=y)


@covers("logical_and", "logical_or", "logical_xor", "logical_not")
def connective(g):
    x, y, _ = broadcasting(g, lambda *shape: g.ints(0, 1, *shape, dtype=bool))
    return g.case(x=x) if g.op == "logical_not" else g.case("x y", x=x, y=y)


@covers("select")
def select(g):
    a, b, _ = broadcasting(g, g.real)
    return g.case("cond a b", cond=g.ints(0, 1, *a.shape, dtype=bool), a=a, b=b)


@covers("reduce_sum", "reduce_mean", "reduce_max", "reduce_min", "reduce_prod", "reduce_l1_norm", "reduce_l2_norm")
@covers("reduce_sum_square", "reduce_log_sum", "reduce_log_sum_exp")
def reduction(g):
    x = g.real(*g.shape(), low={"reduce_log_sum": 1.5, "reduce_sum": -1, "reduce_mean": -1}.get(g.op, -2), high=2)
    return g.case(x=x, **g.some(axes=g.axes(x), keep_dims=g.flag()))


@covers("reduce_argmax", "reduce_argmin")
def position_of_extreme(g):
    x = g.ints(0, 3, *g.shape(), dtype=g.dtype)
    dtype = g.some(output_dtype=g.pick("int32", "uint16")) if g.opset >= 17 else {}
    return g.case(x=x, **g.some(axis=g.axis(x), keep_dims=g.flag()), **dtype)


@covers("argsort")
def argsort(g):
    x = g.distinct(*g.shape())
    return g.case(x=x, **g.some(axis=g.axis(x), ascending=g.flag()))


@covers("topk")
def topk(g):
    x = g.distinct(*g.shape(least=2))
    more = g.some(return_indices=g.flag(), sort=True) if g.opset >= 16 else {}
    if g.opset >= 17 and more.get("return_indices", True):
        more |= g.some(output_indices_dtype=g.pick("int32", "uint16"))
    return g.case(x=x, **g.some(k=g.int(1, min(x.shape)), axis=g.axis(x), ascending=g.flag()), **more)


@covers("cumsum")
def cumsum(g):
    x = g.any(*g.shape())
    given = g.some(axis=g.int(-1, x.ndim - 1), exclusive=g.flag(), reverse=g.flag())
    axes = [given.get("axis", 0)]
    flipped = axes if given.get("reverse") else []
    sums = wide(x).flip(flipped).cumsum(*axes).flip(flipped)
    return g.case(x=x, **given, expected=sums - wide(x) if given.get("exclusive") else sums)


@covers("softmax")
def softmax(g):
    x = g.real(*g.shape(most=6))
    return g.case(x=x, **g.some(axis=g.axis(x)))


@covers("l2_norm")
def l2_norm(g):
    return g.case(x=g.real(*g.shape(3, 5)), **g.some(epsilon=g.number(0, 1)))


def affine_operands(g, *shape):
    given = g.some(gamma=g.real(*shape), beta=g.real(*shape), epsilon=g.number(0.001, 0.1))
    gain, bias = wide(given.get("gamma", np.ones(shape))), wide(given.get("beta", np.zeros(shape)))
    return given, gain, bias, float(given.get("epsilon", 1e-5))


@covers("layer_norm")
def layer_norm(g):
    x = g.real(*g.shape(least=3))
    moved = g.axes(x)
    last = list(range(-len(moved), 0))
    sizes = [x.shape[axis] for axis in moved]
    given, gain, bias, epsilon = affine_operands(g, *sizes)
    if "beta" in given:  # coremltools throws on a beta without a gamma
        given.setdefault("gamma", np.ones(sizes, g.dtype))
    expected = F.layer_norm(wide(x).movedim(moved, last), sizes, gain, bias, epsilon).movedim(last, moved)
    return g.case(x=x, axes=moved, **given, expected=expected)


@covers("instance_norm", "batch_norm")
def by_channel_norm(g):
    x = g.real(*g.shape(3, 4, least=3))
    given, gain, bias, epsilon = affine_operands(g, x.shape[1])
    if g.op == "instance_norm":
        return g.case(x=x, **given, expected=F.instance_norm(wide(x), weight=gain, bias=bias, eps=epsilon))
    mean, variance = g.real(x.shape[1]), g.real(x.shape[1], low=0.5)
    expected = F.batch_norm(wide(x), wide(mean), wide(variance), gain, bias, eps=epsilon)
    return g.case(x=x, mean=mean, variance=variance, **given, expected=expected)


@covers("local_response_norm")
def local_response_norm(g):
    x, size = g.real(*g.shape(3, 4, most=6)), g.int(1, 4)
    given = g.some(alpha=g.number(0.1, 1), beta=g.number(0.5, 1), k=g.number(1, 2))
    expected = F.local_response_norm(wide(x), size, **{key: float(value) for key, value in given.items()})
    return g.case(x=x, size=size, **given, expected=expected)
