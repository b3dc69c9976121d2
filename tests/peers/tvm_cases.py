"""For each Relax op, a function that draws one use of it: its shapes, types, attributes and data."""

import random
import zlib
from functools import partial

import numpy as np
from tvm import relax, tirx
from tvm.relax import op as R

FLOATS = ("float32", "float32", "float16")
NUMBERS = (*FLOATS, "int32", "int8")
INTEGERS = ("int32", "int64", "uint8", "int16")
CASES = {}


class Draw(random.Random):
    """Each tensor that it makes is a parameter of the function."""

    def __init__(self, name, seed):
        super().__init__(f"{name} {seed}")
        self.numbers = np.random.default_rng([zlib.crc32(name.encode()), seed])
        self.parameters = []
        self.inputs = {}
        self.settings = None  # for an op whose expected result does not come from TVM

    def flag(self):
        return self.random() < 0.5

    def sizes(self, count, least=1, most=6):
        return [self.randint(least, most) for _ in range(count)]

    def shape(self, least_rank=1, most_rank=4):
        return self.sizes(self.randint(least_rank, most_rank))

    def axis(self, shape):
        return self.randrange(-len(shape), len(shape))

    def axes(self, shape):
        chosen = self.sample(range(len(shape)), self.randint(1, len(shape)))
        return [axis - len(shape) * self.flag() for axis in chosen]

    def narrowed(self, shape):
        """A shape that broadcasts to `shape`."""
        return [self.choice([1, size, size]) for size in shape][self.randint(0, len(shape) - 1) :]

    def given(self, values, dtype):
        values = np.asarray(values).astype(dtype)
        name = f"x{len(self.inputs)}"
        self.inputs[name] = values
        self.parameters.append(relax.Var(name, relax.TensorType(values.shape, dtype)))
        return self.parameters[-1]

    def tensor(self, shape=None, dtype="float32", low=-3.0, high=3.0):
        shape = self.shape() if shape is None else shape
        dtype = self.choice(dtype) if isinstance(dtype, tuple) else dtype
        if dtype.startswith("float"):
            return self.given(self.numbers.uniform(low, high, shape), dtype)
        low, high = (0, 1) if dtype == "bool" else (max(low, 0) if dtype[0] == "u" else low, high)
        return self.given(self.numbers.integers(int(np.ceil(low)), int(high) + 1, shape), dtype)

    def indices(self, shape, extent, low=0):
        return self.tensor(shape, ("int64", "int32"), low, extent - 1)

    def with_ties(self, shape=None, dtype=FLOATS):
        return self.given(self.numbers.integers(-7, 8, shape or self.shape()) / 2, self.choice(dtype))

    def module(self, case):
        builder = relax.BlockBuilder()
        expression = case(self)
        with builder.function("main", self.parameters):
            with builder.dataflow():
                result = builder.emit_output(expression)
            builder.emit_func_output(result)
        return builder.get()


def op_named(name):
    found = R
    for part in name.split("."):
        found = getattr(found, part)
    return found


def case(names, *arguments):
    """Registers `draw(d, op, *arguments)` for each of the ops."""

    def register(draw):
        for name in names.split():
            CASES[name] = partial(lambda d, name: draw(d, op_named(name), *arguments), name=name)
        return draw

    return register


# Elementwise


@case("abs negative sign square nn.relu", NUMBERS, -3, 3)
@case("exp sin cos tanh erf sigmoid nn.gelu nn.gelu_tanh nn.silu nn.selu", FLOATS, -3, 3)
@case("sinh cosh atan asinh", "float32", -3, 3)  # TVM's CPU has these and the next in no narrower type
@case("asin acos atanh tan", "float32", -0.95, 0.95)
@case("acosh", "float32", 1.1, 9)
@case("log sqrt rsqrt", FLOATS, 0.1, 9)
@case("bitwise_not", (*INTEGERS, "bool"), -99, 99)
@case("logical_not", "bool", 0, 1)
@case("flatten size", NUMBERS, -3, 3)
def unary(d, op, dtype, low, high):
    return op(d.tensor(None, dtype, low, high))


@case("round floor ceil trunc")
def rounding(d, op):
    return op(d.with_ties(dtype=(*FLOATS, "int32")))


@case("isnan isinf isfinite")
def classification(d, op):
    return op(d.given(d.numbers.choice([1.5, 0, np.inf, -np.inf, np.nan], d.shape()), d.choice(FLOATS)))


@case("add subtract multiply maximum minimum", NUMBERS, -9, 9)
@case("equal not_equal less less_equal greater greater_equal", NUMBERS, -2, 2)
@case("log_add_exp", FLOATS, -3, 3)
@case("atan2", ("float32",), -3, 3)
@case("power", FLOATS, 0.2, 3)
@case("bitwise_and bitwise_or bitwise_xor", (*INTEGERS, "bool"), -99, 99)
@case("logical_and logical_or logical_xor", ("bool",), 0, 1)
def binary(d, op, dtypes, low, high):
    shape, dtype = d.shape(), d.choice(dtypes)
    return op(d.tensor(d.narrowed(shape), dtype, low, high), d.tensor(d.narrowed(shape), dtype, low, high))


@case("divide floor_divide mod floor_mod")
def division(d, op):
    shape, dtype = d.shape(), d.choice(["float32", "int32", "int64"])
    return op(d.tensor(shape, dtype, -20, 20), d.given(d.numbers.choice([-7, -2, 3, 4], d.narrowed(shape)), dtype))


@case("left_shift right_shift")
def shift(d, op):
    shape, dtype = d.shape(), d.choice(INTEGERS)
    return op(d.tensor(shape, dtype, -99, 99), d.tensor(d.narrowed(shape), dtype, 0, 7))


@case("ewise_fma")
def fused_multiply_add(d, op):
    shape = d.shape()
    return op(d.tensor(shape), d.tensor(shape), d.tensor(shape))


@case("where")
def where(d, op):
    shape, dtype = d.shape(), d.choice(NUMBERS)
    return op(d.tensor(d.narrowed(shape), "bool"), d.tensor(shape, dtype), d.tensor(d.narrowed(shape), dtype))


@case("clip")
def clip(d, op):
    return op(d.tensor(None, "int32"), -1, 2) if d.flag() else op(d.tensor(None, FLOATS), -1.3, d.choice([0.7, 2]))


@case("astype")
def cast(d, op):
    return op(d.tensor(None, NUMBERS, -9, 9), d.choice([*NUMBERS, "bool", "int64", "float64"]))


@case("wrap_param")
def wrap_param(d, op):
    d.settings = d.choice(FLOATS)
    return op(d.tensor(), d.settings)


@case("nn.leakyrelu")
def leaky_relu(d, op):
    return op(d.tensor(None, FLOATS), d.uniform(0, 0.5))


@case("nn.softplus")
def softplus(d, op):
    return op(d.tensor(), d.choice([0.5, 1.0, 2.0]), d.choice([1.0, 20.0]))


@case("nn.prelu")
def prelu(d, op):
    shape = d.shape(2)
    axis = d.randrange(len(shape))
    return op(d.tensor(shape), d.tensor([shape[axis]]), axis)


@case("nn.dropout")
def dropout(d, op):
    return op(d.tensor(), d.random())


@case("quantize")
def quantize(d, op):
    shape, dtype = d.shape(), d.choice(["int8", "uint8", "int16"])
    axis = d.axis(shape)
    own = d.choice([[], [shape[axis]]])
    scale = d.given(d.numbers.choice([1 / 64, 1, 0.3], own), "float32")
    return op(d.with_ties(shape, ["float32"]), scale, d.tensor(own, "int8", 0, 9), axis, dtype)


@case("dequantize")
def dequantize(d, op):
    shape = d.shape()
    axis = d.axis(shape)
    own = d.choice([[], [shape[axis]]])
    data = d.tensor(shape, ("int8", "uint8", "int32"), -99, 99)
    return op(data, d.tensor(own, FLOATS), d.tensor(own, "int8"), axis, d.choice(FLOATS))


# Making tensors


@case("zeros ones")
def constant(d, op):
    return op(d.shape(0), d.choice(NUMBERS))


@case("zeros_like ones_like")
def constant_like(d, op):
    return op(d.tensor(None, NUMBERS), d.choice([None, "int32"]))


@case("full")
def full(d, op):
    return op(d.shape(), d.choice([relax.const(2.5), d.tensor([])]), d.choice([None, "float16", "int32"]))


@case("full_like")
def full_like(d, op):
    return op(d.tensor(None, NUMBERS), relax.const(2.5), d.choice([None, "float16"]))


@case("arange")
def arange(d, op):
    if d.flag():
        return op(d.uniform(-2, 0), d.uniform(1, 3), d.choice([0.25, 0.3]), "float32")
    return op(*d.choice([(0, 9, 2), (7, -3, -3), (2, 5, 1)]), d.choice(["int32", "int64", "float32"]))


@case("eye")
def eye(d, op):
    return op(*d.sizes(2), d.randint(-2, 2), d.choice(NUMBERS))


@case("eye_like")
def eye_like(d, op):
    return op(d.tensor(d.sizes(2), NUMBERS), d.randint(-2, 2))


@case("hamming_window")
def hamming_window(d, op):
    return op(d.randint(2, 20), d.flag(), 0.54, 0.46, "float32")


@case("tril triu")
def triangle(d, op):
    return op(d.tensor(d.shape(2), NUMBERS), d.randint(-2, 2))


@case("one_hot")
def one_hot(d, op):
    shape, depth = d.shape(1, 3), d.randint(1, 5)
    values = map(relax.prim_value, d.choice([(1.5, -1.0), (3, 0)]))
    return op(d.indices(shape, depth + 1, -1), *values, depth, d.randint(-1, len(shape)))


@case("meshgrid")
def meshgrid(d, op):
    sizes, indexing = d.shape(2, 3), d.choice(["ij", "xy"])
    if indexing == "xy":
        sizes[1] = sizes[0]  # TVM declares the shape of "ij" for both
    return op([d.tensor([size]) for size in sizes], indexing)


@case("shape_to_tensor")
def shape_to_tensor(d, op):
    return op(R.shape_of(d.tensor()))


# Shapes


@case("reshape")
def reshape(d, op):
    shape = d.shape()
    return op(d.tensor(shape, NUMBERS), [*d.sample(shape, len(shape) - 1), -1])


@case("nn.batch_flatten")
def batch_flatten(d, op):
    return op(d.tensor(d.shape(2)))


@case("permute_dims")
def permute_dims(d, op):
    shape = d.shape()
    return op(d.tensor(shape), d.choice([None, d.sample(range(-len(shape), 0), len(shape))]))


@case("expand_dims")
def expand_dims(d, op):
    return op(d.tensor(), d.choice([0, -1, [0, 2], [-1, 1]]))


@case("squeeze")
def squeeze(d, op):
    return op(d.tensor([1, *d.sizes(2, 2), 1]), d.choice([None, [0], [-1, 0], [0, 1]]))


@case("broadcast_to")
def broadcast_to(d, op):
    shape = d.shape()
    return op(d.tensor(d.narrowed(shape)), shape)


@case("collapse_sum_to", lambda d, shape: shape)
@case("collapse_sum_like", Draw.tensor)
def collapse_sum(d, op, target):
    shape = d.shape()
    return op(d.tensor(shape), target(d, d.narrowed(shape)))


@case("concat")
def concat(d, op):
    shape = d.shape()
    axis = d.axis(shape) % len(shape)
    return op([d.tensor([*shape[:axis], size, *shape[axis + 1 :]]) for size in d.shape()], axis)


@case("stack")
def stack(d, op):
    shape = d.shape(1, 3)
    return op([d.tensor(shape) for _ in d.shape()], d.randint(-len(shape) - 1, len(shape)))


@case("split")
def split(d, op):
    return op(d.tensor(d.sizes(2, 7, 8)), d.choice([2, 3, 4, [1, 5], [3]]), d.randint(-2, 1))


@case("repeat")
def repeat(d, op):
    shape = d.shape()
    return op(d.tensor(shape), d.randint(1, 3), d.choice([None, d.axis(shape)]))


@case("tile")
def tile(d, op):
    return op(d.tensor(d.shape(1, 3)), d.sizes(d.randint(1, 4), 1, 3))


@case("flip")
def flip(d, op):
    shape = d.shape()
    return op(d.tensor(shape), d.axis(shape))


@case("reverse_sequence")
def reverse_sequence(d, op):
    shape = d.shape(2)
    along, batch = d.sample(range(len(shape)), 2)
    return op(d.tensor(shape), d.indices([shape[batch]], shape[along] + 1, 1), along, batch)


@case("layout_transform")
def layout_transform(d, op):
    maps = [lambda n, c, w: (n, w, c), lambda n, c, w: (n, c // 4, w, c % 4), lambda n, c, w: (w, n * 6 + c)]
    return op(d.tensor([2, 6, 3]), d.choice(maps), d.choice([None, 1.5]))


@case("nn.pad")
def pad(d, op):
    shape = d.sizes(d.randint(1, 4), 3)
    mode = d.choice(["constant", "reflect", "replicate", "circular"])
    return op(d.tensor(shape), d.sizes(2 * len(shape), 0, 2), mode, 1.5)


@case("nn.pixel_shuffle")
def pixel_shuffle(d, op):
    factor = d.settings = d.randint(1, 3)
    return op(d.tensor([*d.shape(0, 2), 2 * factor**2, *d.sizes(2)]), factor)


# Slices and indices


def bounds(d):
    return d.choice([(0, 99, 1), (1, -1, 2), (-3, 4, 1), (-1, -99, -1), (4, 0, -2), (-99, 3, 3)])


@case("strided_slice")
def strided_slice(d, op):
    shape = d.sizes(d.randint(1, 3), 5)
    axes = d.axes(shape)
    return op(d.tensor(shape), axes, *map(list, zip(*[bounds(d) for _ in axes], strict=True)))


@case("dynamic_strided_slice")
def dynamic_strided_slice(d, op):
    shape = d.sizes(d.randint(1, 3), 5)
    return op(d.tensor(shape), *[d.given(each, "int64") for each in zip(*[bounds(d) for _ in shape], strict=True)])


@case("slice_scatter")
def slice_scatter(d, op):
    shape, axis = d.sizes(3, 5), d.randrange(3)
    start, end, step = d.choice([(0, 4, 2), (1, 5, 1), (2, 5, 2)])
    part = [len(range(start, end, step)) if i == axis else size for i, size in enumerate(shape)]
    return op(d.tensor(shape), d.tensor(part), start, end, step, axis)


@case("take")
def take(d, op):
    shape, mode = d.shape(), d.choice(["fast", "clip", "wrap", "nan"])
    axis = d.axis(shape)
    beyond = 0 if mode == "fast" else 3
    return op(d.tensor(shape), d.indices(d.shape(0, 2), shape[axis] + beyond, -beyond), axis, mode)


@case("gather_elements")
def gather_elements(d, op):
    shape = d.shape()
    axis = d.axis(shape)
    return op(d.tensor(shape), d.indices([d.randint(1, size) for size in shape], shape[axis]), axis)


def distinct_places(d, shape, count):
    places = d.sample(range(int(np.prod(shape))), min(count, int(np.prod(shape))))
    return np.stack(np.unravel_index(places, shape), -1)


@case("gather_nd")
def gather_nd(d, op):
    shape, batch = d.sizes(4, 2), d.randint(0, 1)
    depth = d.randint(1, 3)
    places = d.numbers.integers(0, shape[batch : batch + depth], [*shape[:batch], *d.shape(1, 2), depth])
    return op(d.tensor(shape), d.given(places, "int64"), batch)


@case("index_tensor")
def index_tensor(d, op):
    shape, picked = d.shape(2), d.shape(1, 2)
    return op(
        d.tensor(shape), [d.tensor(d.narrowed(picked), "int64", 0, size - 1) for size in shape[: d.randint(1, 2)]]
    )


@case("index_put")
def index_put(d, op):
    shape = d.shape(1, 3)
    places = distinct_places(d, shape, 4)
    return op(d.tensor(shape), [d.given(each, "int64") for each in places.T], d.tensor([len(places)]), d.flag())


@case("scatter_elements")
def scatter_elements(d, op):
    shape = d.shape(1, 3)
    axis, part = d.axis(shape), list(shape)  # TVM's lowering goes astray if they differ off the axis
    part[axis] = d.randint(1, 4)
    reduction = d.choice(["update", "add", "mul", "mean", "min", "max"])
    return op(d.tensor(shape), d.indices(part, shape[axis], -shape[axis]), d.tensor(part), axis, reduction)


@case("scatter_nd")
def scatter_nd(d, op):
    shape = d.shape(2)
    depth = d.randint(1, len(shape))
    places = distinct_places(d, shape[:depth], 4)
    reduction = d.choice(["update", "add", "mul", "min", "max"])
    return op(d.tensor(shape), d.given(places, "int64"), d.tensor([len(places), *shape[depth:]]), reduction)


# Reductions, scans and order


@case("sum max min", ("float32", "float16", "int32"))
@case("mean variance std prod", "float32")
def reduction(d, op, dtype):
    shape = d.shape(1, 3)
    return op(d.tensor(shape, dtype, -1.5, 1.5), d.choice([None, d.axes(shape), d.axes(shape)]), d.flag())


@case("argmax argmin median")
def position(d, op):
    shape = d.sizes(d.randint(1, 3), 2)
    data, axis = d.with_ties(shape), d.choice([None, d.axis(shape), d.axis(shape)])
    return op(data, axis, d.flag() and (axis is not None or op is not R.median))  # that lowering loses axes


@case("cumsum cumprod")
def scan(d, op):
    shape = d.shape(1, 3)
    data = d.tensor(shape, ("float32", "int32"), -1.5, 1.5)
    return op(data, d.choice([None, d.axis(shape)]), d.choice([None, "float32"]), d.flag())


@case("sort argsort")
def sort(d, op):
    shape = d.shape()
    return op(d.with_ties(shape, ["float32", "int32"]), d.axis(shape), d.flag())


@case("topk")
def top(d, op):
    shape = d.shape()
    axis, wanted = d.axis(shape), d.choice(["both", "values", "indices"])
    data = d.with_ties(shape, ["float32"])
    return op(data, d.randint(1, shape[axis]), axis, wanted, d.flag(), d.choice(["int32", "int64"]))


@case("unique")
def unique(d, op):
    shape = d.shape(1, 2)
    axis = d.choice([None, d.axis(shape)]) if len(shape) > 1 else None
    return op(
        d.tensor(shape, NUMBERS, 0, 1),
        d.flag() or axis is None,
        d.flag(),
        axis is not None and d.flag(),
        d.flag(),
        axis,
    )


@case("nonzero")
def nonzero(d, op):
    return op(d.tensor(None, ("int32", "bool"), -1, 1))


@case("bucketize")
def bucketize(d, op):
    return op(d.with_ties(None, ["float32"]), d.given([-2, -0.5, 0, 0, 3], "float32"), d.flag(), d.flag())


@case("multinomial_from_uniform")
def multinomial(d, op):
    rows, draws = d.sizes(2)
    odds = d.given(d.numbers.dirichlet(np.ones(7), rows), "float32")
    return op(odds, d.tensor([draws, 1], "float32", 0, 1), d.tensor([draws, 1], "int64", 0, rows - 1))


# Products


@case("matmul")
def matmul(d, op):
    batch, (rows, depth, columns) = d.sizes(2, 1, 3), d.sizes(3, 1, 40)
    left = d.choice([[depth], [rows, depth], [*d.narrowed(batch), rows, depth]])
    right = d.choice([[depth], [depth, columns], [*d.narrowed(batch), depth, columns]])
    dtype, result = d.choice([("float32", None), ("float32", None), ("float16", "float32"), ("int8", "int32")])
    return op(d.tensor(left, dtype), d.tensor(right, dtype), result)


@case("outer")
def outer(d, op):
    return op(d.tensor(d.sizes(1)), d.tensor(d.sizes(1)))


@case("einsum")
def einsum(d, op):
    equations = ["ik,kj->ij", "bik,bjk", "ii->i", "ij->", "...k,k->...", "ij,jk,kl->il", "i,j->ji", "ij,kj->k"]
    equation = d.choice(equations)
    size = dict(zip("bijkl.", d.sizes(6, 2), strict=True))
    terms = equation.split("->")[0].replace("...", ".").split(",")
    return op([d.tensor([size[letter] for letter in term]) for term in terms], equation)


@case("nn.attention_var_len")
def attention_by_sequence(d, op):
    starts, (heads, size) = np.cumsum([0, *d.sizes(3, 1, 4)]), d.sizes(2, 1, 3)
    q, k, v = (d.tensor([1, int(starts[-1]), count, size]) for count in (2 * heads, heads, heads))
    mask, window = d.choice([(None, None), ("TopLeft", None), ("BottomRight", 2)])
    d.settings = (mask is not None, window)
    return op(q, k, v, d.given(starts, "int32"), relax.const(4), causal_mask=mask, window_size=window)


def laid_out(shape, usual, layout):
    return [shape[usual.index(letter)] for letter in layout]


@case("nn.conv1d", "W")
@case("nn.conv2d", "HW")
@case("nn.conv3d", "DHW")
def convolution(d, op, space):
    groups, rank = d.choice([1, 1, 2]), len(space)
    ins, outs = d.sizes(2, 1, 3)
    layout, kernel = d.choice([("NC" + space, "OI" + space), ("N" + space + "C", space + "IO")])
    data = d.tensor(laid_out([2, ins * groups, *d.sizes(rank, 5, 8)], "NC" + space, layout))
    weight = d.tensor(laid_out([outs * groups, ins, *d.sizes(rank, 1, 3)], "OI" + space, kernel))
    return op(data, weight, d.sizes(rank, 1, 2), d.sizes(2 * rank, 0, 2), d.sizes(rank, 1, 2), groups, layout, kernel)


@case("nn.conv1d_transpose", 1)
@case("nn.conv2d_transpose", 2)
@case("nn.conv3d_transpose", 3)
def transposed_convolution(d, op, rank):
    groups, strides = d.choice([1, 1, 2]), d.sizes(rank, 1, 3)
    ins, outs = d.sizes(2, 1, 2)
    data, weight = (
        d.tensor([2, ins * groups, *d.sizes(rank, 3, 4)]),
        d.tensor([ins * groups, outs, *d.sizes(rank, 2, 3)]),
    )
    extra = [d.randrange(stride) for stride in strides]
    return op(data, weight, strides, d.sizes(2 * rank, 0, 1), extra, d.sizes(rank, 1, 2), groups)


@case("nn.max_pool1d nn.avg_pool1d", "W")
@case("nn.max_pool2d nn.avg_pool2d", "HW")
@case("nn.max_pool3d nn.avg_pool3d", "DHW")
def pool(d, op, space):
    rank, layout = len(space), d.choice(["NC" + space, "N" + space + "C"])
    data = d.tensor(laid_out([2, 3, *d.sizes(rank, 5, 8)], "NC" + space, layout))
    window = d.sizes(rank, 2, 3), d.sizes(rank, 1, 3), d.sizes(2 * rank, 0, 1), d.sizes(rank, 1, 2)
    return op(data, *window, d.flag(), d.flag(), layout)


@case("nn.adaptive_avg_pool1d", "W")
@case("nn.adaptive_avg_pool2d", "HW")
@case("nn.adaptive_avg_pool3d", "DHW")
def adaptive_pool(d, op, space):
    layout = d.choice(["NC" + space, "N" + space + "C"])
    data = d.tensor(laid_out([2, 3, *d.sizes(len(space), 3, 8)], "NC" + space, layout))
    return op(data, d.sizes(len(space), 1, 5), layout)


@case("nn.attention", False)
@case("nn.attention_bias", True)
def attention(d, op, has_bias):
    batch, heads, queries, size, values = d.sizes(5, 1, 5)
    keys = queries + d.randint(0, 3)
    q, k, v = (
        d.tensor([batch, n, heads, last], low=-1, high=1) for n, last in ((queries, size), (keys, size), (keys, values))
    )
    bias = d.tensor([batch, d.choice([1, heads]), queries, keys]) if has_bias else None
    scale = d.choice([None, tirx.FloatImm("float32", 0.3)])
    return op(q, k, v, bias, scale, d.choice([None, "TopLeft", "BottomRight"]))


# Normalization and losses


@case("nn.softmax nn.log_softmax")
def softmax(d, op):
    shape = d.sizes(d.randint(1, 3), 1, 40)
    return op(d.tensor(shape), d.axis(shape))


@case("nn.layer_norm", 2)
@case("nn.rms_norm", 1)
def layer_norm(d, op, vectors):
    shape, count, dtype = d.sizes(3, 3, 12), d.randint(1, 2), d.choice(FLOATS)
    operands = [d.tensor(each, dtype) for each in [shape] + [shape[-count:]] * vectors]
    return op(*operands, list(range(-count, 0)), d.choice([1e-5, 0.1]))


@case("nn.batch_norm")
def batch_norm(d, op):
    shape, axis = d.sizes(4, 2), d.choice([1, 3])
    vectors = [d.tensor([shape[axis]], low=0.5, high=2) for _ in range(4)]
    return op(d.tensor(shape), *vectors, axis, 0.01, d.flag(), d.flag(), 0.2, d.flag())


@case("nn.group_norm")
def group_norm(d, op):
    channel, axes = d.choice([(1, [2, 3]), (3, [1, 2])])
    shape = [6 if axis == channel else size for axis, size in enumerate(d.sizes(4, 2))]
    return op(d.tensor(shape), d.tensor([6]), d.tensor([6]), d.choice([1, 2, 3]), channel, axes, 0.01)


@case("nn.instance_norm")
def instance_norm(d, op):
    shape, (channel, axes) = d.sizes(4, 2), d.choice([(1, [2, 3]), (3, [1, 2])])
    return op(d.tensor(shape), d.tensor([shape[channel]]), d.tensor([shape[channel]]), channel, axes, 0.01)


@case("nn.cross_entropy_with_logits")
def cross_entropy(d, op):
    shape = d.shape(1, 2)
    return op(d.tensor(shape, low=-3, high=0), d.tensor(shape, low=0, high=1))


@case("nn.nll_loss")
def nll_loss(d, op):
    shape = d.sizes(d.randint(2, 4), 4)
    data, targets = d.tensor(shape, low=-3, high=0), d.tensor([shape[0], *shape[2:]], "int64", 0, shape[1] - 1)
    weights = d.tensor([shape[1]], low=0.5, high=2) if d.flag() else None
    return op(data, targets, weights, d.choice(["mean", "sum", "none"]), d.choice([-100, 1]))


# Images


@case("image.resize2d", "HW")
@case("image.resize3d", "DHW")
def resize(d, op, space):
    rank, layout = len(space), d.choice(["NC" + space, "N" + space + "C"])
    data = d.tensor(laid_out([1, 2, *d.sizes(rank, 2, 7)], "NC" + space, layout))
    modes = [
        "half_pixel",
        "align_corners",
        "asymmetric",
        "pytorch_half_pixel",
        "tf_half_pixel_for_nn",
        "tf_crop_and_resize",
    ]
    return op(
        data,
        d.sizes(rank, 2, 9),
        roi=[-0.13, 0.21, 0.17][:rank] + [0.93, 1.11, 0.79][:rank],  # TVM forgets to extrapolate in depth
        layout=layout,
        method=d.choice(["nearest_neighbor", "linear", "cubic"]),
        coordinate_transformation_mode=d.choice(modes),
        rounding_method=d.choice(["", "round", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
        cubic_alpha=d.choice([-0.5, -0.75]),
        cubic_exclude=d.randint(0, 1),
        extrapolation_value=0.5,
    )


@case("image.grid_sample")
def grid_sample(d, op):
    rank = d.choice([2, 2, 3])
    data, places = d.tensor([2, 2, *d.sizes(rank, 2)]), d.sizes(rank, 1, 4)
    grid = d.tensor([2, rank, *places], low=-1.6, high=1.6)
    method = d.choice(["nearest", "bilinear", "bicubic"][: 5 - rank])
    return op(
        data, grid, method, "NCHW" if rank == 2 else "NCDHW", d.choice(["zeros", "border", "reflection"]), d.flag()
    )


@case("image.affine_grid")
def affine_grid(d, op):
    rank = d.choice([2, 3])
    return op(d.tensor([2, rank, rank + 1]), d.sizes(rank, 2), d.flag())


def corners(d, shape, extent=1.0):
    low = d.numbers.uniform(0, 0.5 * extent, [*shape, 2])
    return np.concatenate([low, low + d.numbers.uniform(0.2 * extent, 0.6 * extent, [*shape, 2])], -1)


def regions(d):
    return d.given(np.concatenate([d.numbers.integers(0, 2, [3, 1]), corners(d, [3], 12)], -1), "float32")


@case("vision.roi_align")
def roi_align(d, op):
    layout = d.choice(["NCHW", "NHWC"])
    data = d.tensor(laid_out([2, 2, 7, 9], "NCHW", layout))
    return op(
        data,
        regions(d),
        d.sizes(2, 1, 3),
        d.choice([0.5, 1.0]),
        d.choice([-1, 2]),
        d.flag(),
        layout,
        d.choice(["avg", "max"]),
    )


@case("vision.roi_pool")
def roi_pool(d, op):
    return op(d.tensor([2, 2, 7, 9]), regions(d), d.sizes(2, 1, 3), d.choice([0.5, 1.0]))


def detections(d):
    """(batch, boxes, 6): the class, the score and the corners."""
    return np.concatenate([d.numbers.integers(-1, 2, [2, 9, 1]), d.numbers.random([2, 9, 1]), corners(d, [2, 9])], -1)


@case("vision.get_valid_counts")
def valid_counts(d, op):
    return op(d.given(detections(d), "float32"), 0.3, d.choice([0, -1]), 1)


@case("vision.non_max_suppression")
def suppression(d, op):
    return op(
        d.given(detections(d), "float32"),
        d.given([9, 6], "int32"),
        d.given([d.sample(range(9), 9) for _ in range(2)], "int32"),
        max_output_size=d.choice([-1, 3]),
        iou_threshold=0.3,
        force_suppress=d.flag(),
        top_k=d.choice([-1, 5]),
        id_index=d.choice([0, -1]),
        return_indices=d.flag(),
        invalid_to_bottom=d.flag(),
        soft_nms_sigma=d.choice([0.0, 0.0, 0.5]),
        score_threshold=d.choice([0.0, 0.2]),
    )


@case("vision.all_class_non_max_suppression")
def suppression_by_class(d, op):
    boxes, scores = d.given(corners(d, [2, 7]), "float32"), d.tensor([2, 3, 7], low=0, high=1)
    return op(boxes, scores, relax.const(d.choice([2, 7]), "int64"), relax.const(0.3), relax.const(0.2))


@case("vision.multibox_transform_loc")
def multibox(d, op):
    operands = d.tensor([2, 3, 5]), d.tensor([2, 20], low=-1, high=1), d.given(corners(d, [1, 5]), "float32")
    return op(*operands, d.flag(), d.choice([0.0, 0.3]), (0.1, 0.1, 0.2, 0.2), d.flag(), d.flag())
