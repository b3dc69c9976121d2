"""Cases for the MIL ops that make, move, pick and decompress elements."""

import numpy as np
import torch
import torch.nn.functional as F
from mil_case import covers


@covers("shape", "non_zero")
def of_a_tensor(g):
    return g.case(x=g.ints(0, 1, *g.shape(), dtype=g.dtype))


@covers("fill")
def fill(g):
    return g.case("shape", shape=np.int32(g.shape()), **g.some(value=g.pick(g.number(-3, 3), 7, True)))


@covers("fill_like")
def fill_like(g):
    return g.case("ref_tensor", ref_tensor=g.real(*g.shape()), **g.some(value=g.pick(g.number(-3, 3), 7)))


@covers("range_1d")
def range_1d(g):
    kind, sign = g.pick(g.dtype.type, np.int32), g.pick(1, -1)
    start, step = g.int(-9, 9) / 2, sign * g.int(2, 7) / 2
    return g.case("end", start=kind(start), end=kind(start + sign * g.int(2, 12)), step=kind(step))


@covers("one_hot")
def one_hot(g):
    depth = g.int(1, 5)
    indices = g.ints(0, depth - 1, *g.shape(1, 3))
    given = g.some(axis=g.int(-indices.ndim - 1, indices.ndim))
    given |= g.pick({}, {"on_value": g.number(1, 2), "off_value": g.number(-2, 0)})
    hot = F.one_hot(torch.tensor(indices).long(), depth).movedim(-1, given.get("axis", -1)).numpy()
    expected = np.where(hot, given.get("on_value", 1), given.get("off_value", 0))
    return g.case("indices", indices=indices, one_hot_vector_size=depth, **given, expected=expected)


@covers("band_part")
def band_part(g):
    return g.case(x=g.real(*g.shape(2, 4)), **g.some(lower=g.int(-1, 2), upper=g.int(-1, 2)))


@covers("reshape")
def reshape(g):
    x = g.any(*g.shape(3, 3))
    a, b, c = x.shape
    shapes = [[-1], [c, -1, a], [0, -1, 1], [a * b, 1, 0]] + [[-1, 0], [0, 0, -1, 0]] * (g.opset >= 17)
    return g.case(x=x, shape=g.pick(*shapes))


@covers("reshape_like")
def reshape_like(g):
    a, b, c = g.shape(3, 3)
    x, models = g.real(c * b, a), (g.real(2, a, 3), g.real(5, b, c))
    ranges = {"begins": (1, 1), "ends": (2, 0), "end_masks": (False, True)}
    return g.case("x ref_tensors", x=x, ref_tensors=models, **ranges, expected=torch.tensor(x).reshape(a, b, c))


@covers("transpose")
def transpose(g):
    x = g.any(*g.shape())
    return g.case(x=x, perm=[int(axis) - x.ndim * g.flag() for axis in g.rng.permutation(x.ndim)])


@covers("expand_dims")
def expand_dims(g):
    x = g.any(*g.shape(1, 3))
    return g.case(x=x, axes=g.pick([0], [-1], [0, -1], [1, 2], [-2]))


@covers("squeeze")
def squeeze(g):
    return g.case(x=g.any(1, g.int(2, 3), 1, g.int(1, 2)), **g.some(axes=g.pick([0], [-2], [0, 2])))


@covers("flatten2d")
def flatten2d(g):
    x = g.real(*g.shape(2, 4))
    given = g.some(axis=g.int(-x.ndim, x.ndim))
    return g.case(x=x, **given, expected=torch.tensor(x).reshape(int(np.prod(x.shape[: given.get("axis", 1)])), -1))


@covers("reverse")
def reverse(g):
    x = g.any(*g.shape())
    return g.case(x=x, **g.some(axes=g.axes(x)))


@covers("tile")
def tile(g):
    x = g.any(*g.shape(1, 3))
    return g.case(x=x, reps=g.ints(1, 3, x.ndim))


@covers("stack", "concat")
def joining(g):
    shape, count = g.shape(1, 3), g.int(1, 3)
    values = tuple(g.real(*shape) for _ in range(count))
    axis = g.axis(values[0])
    if g.op == "stack" or g.flag():
        return g.case("values", values=values, axis=axis)
    shape[axis] *= count
    expected = torch.stack([torch.tensor(each) for each in values], axis % len(shape) + 1).reshape(shape)
    return g.case("values", values=values, axis=axis, interleave=True, expected=expected)


@covers("split")
def split(g):
    x = g.real(*g.shape(1, 3, 6, 6))
    return g.case(x=x, axis=g.axis(x), **g.pick({"num_splits": g.int(1, 3)}, {"split_sizes": [1, 3, 2]}))


def slicing(g, x):
    rank = x.ndim
    forward = g.ints(0, 1, rank, dtype=bool)
    given = {"begin": np.int32(np.where(forward, g.pick(0, 1, -4), -1)), "end": np.int32(np.where(forward, 9, 0))}
    given["stride"] = np.int32(np.where(forward, 1, -1) * g.ints(1, 2, rank))
    masks = {name: g.ints(0, 1, rank, dtype=bool) for name in ("begin_mask", "end_mask", "squeeze_mask")}
    masks["squeeze_mask"][-1] = False
    masks["begin_mask"] &= ~masks["squeeze_mask"]
    return given | g.some(**masks)


@covers("slice_by_index")
def slice_by_index(g):
    x = g.any(*g.shape(1, 3, 4, 5))
    return g.case(x=x, **slicing(g, x))


@covers("slice_update")
def slice_update(g):
    x = g.real(*g.shape(1, 3, 4, 5))
    given = slicing(g, x)
    given["squeeze_mask"] = np.zeros(x.ndim, bool)
    g.op = "slice_by_index"
    update = g.real(*g.case(x=x, **given).expected[0].shape)
    g.op = "slice_update"
    return g.case("x update", x=x, update=update, **given)


@covers("slice_by_size")
def slice_by_size(g):
    x = g.any(*g.shape(1, 3, 4, 5))
    sizes = [g.pick(-1, 1, 2) for _ in x.shape]
    return g.case(g.pick("x", "x begin"), x=x, begin=g.ints(0, 2, x.ndim), size=sizes)


@covers("sliding_windows")
def sliding_windows(g):
    x = g.real(*g.shape(1, 3, 3, 6))
    axis, size, given = g.axis(x), g.int(1, 3), g.some(stride=g.int(1, 3))
    expected = torch.tensor(x).unfold(axis, size, given.get("stride", 1)).movedim(-1, axis % x.ndim + 1)
    return g.case(x=x, axis=axis, size=size, **given, expected=expected)


@covers("reverse_sequence")
def reverse_sequence(g):
    x = g.real(*g.shape(2, 3))
    sequence, batch = (int(axis) for axis in g.rng.permutation(x.ndim)[:2])
    lengths, expected = g.ints(0, x.shape[sequence], x.shape[batch]), torch.tensor(x)
    for row, length in zip(expected.movedim((batch, sequence), (0, 1)), lengths, strict=True):
        row[:length] = row[:length].flip(0)
    return g.case("x lengths", x=x, lengths=lengths, seq_axis=sequence, batch_axis=batch, expected=expected)


@covers("pad")
def pad(g):
    x = g.real(*g.shape(1, 3, 3, 4))
    given = g.some(mode=g.pick("constant", "reflect", "replicate"), constant_val=g.number(-3, 3))
    return g.case(x=x, pad=g.ints(0, 2, 2 * g.int(1, x.ndim)), **given)


@covers("crop")
def crop(g):
    x, height, width = g.real(*g.shape(3, 4, 3, 4)), g.ints(0, 1, 2), g.ints(0, 1, 2)
    return g.case(x=x, crop_height=height, crop_width=width, expected=F.pad(torch.tensor(x), [*-width, *-height]))


@covers("pixel_shuffle", "depth_to_space", "pixel_unshuffle", "space_to_depth")
def blocks(g):
    side, (n, c, h, w) = g.int(2, 3), g.shape(4, 4, most=2)
    deep = torch.tensor(g.real(n, c * side * side, h, w))
    spread = F.pixel_shuffle(deep, side).numpy()
    if "depth" in g.op:  # TensorFlow's order of the channels
        deep = deep.reshape(n, c, -1, h, w).transpose(1, 2).reshape(deep.shape)
    key = {"pixel_shuffle": "upscale_factor", "pixel_unshuffle": "downscale_factor"}.get(g.op, "block_size")
    if g.op in ("pixel_shuffle", "depth_to_space"):
        return g.case(x=deep.numpy(), **{key: side}, expected=spread)
    return g.case(x=spread, **{key: np.uint32(side) if g.op == "pixel_unshuffle" else side}, expected=deep)


@covers("space_to_batch", "batch_to_space")
def batches(g):
    block, margins = g.ints(1, 3, 2), g.ints(0, 1, 2, 2)
    image = g.real(*g.shape(2, 2, most=2), *(block * 3 - margins.sum(1)))
    whole = F.pad(torch.tensor(image), [*margins[1], *margins[0]])
    batch = torch.cat([whole[..., y :: block[0], x :: block[1]] for y in range(block[0]) for x in range(block[1])])
    if g.op == "space_to_batch":
        return g.case(x=image, block_shape=block, paddings=margins, expected=batch)
    return g.case(x=batch.numpy(), block_shape=block, crops=margins, expected=image)


def indices_below(g, extent, *shape):
    """Negative ones count from the end before ios17."""
    return g.ints(-np.asarray(extent) * (g.opset < 17), np.asarray(extent) - 1, *shape)


@covers("gather")
def gather(g):
    x = g.any(*g.shape(1, 3))
    axis = g.int(0, x.ndim - 1)
    batch = g.int(0, axis) if g.opset >= 16 else 0
    indices = indices_below(g, x.shape[axis], *x.shape[:batch], *g.shape(1, 2))
    return g.case("x indices", x=x, indices=indices, axis=axis, **({"batch_dims": batch} if batch else {}))


@covers("gather_along_axis")
def gather_along_axis(g):
    x = g.any(*g.shape(1, 3))
    axis, shape = g.axis(x), list(x.shape)
    shape[axis] = g.int(1, 5)
    return g.case("x indices", x=x, indices=indices_below(g, x.shape[axis], *shape), axis=axis)


@covers("gather_nd")
def gather_nd(g):
    x = g.any(*g.shape(2, 4))
    batch = g.int(0, 1) if g.opset >= 16 else 0
    depth = g.int(1, x.ndim - batch)
    indices = indices_below(g, x.shape[batch : batch + depth], *x.shape[:batch], g.int(1, 3), depth)
    entries = (torch.arange(len(x))[:, None],) * batch
    expected = torch.tensor(x)[(*entries, *torch.tensor(indices).long().unbind(-1))]
    return g.case("x indices", x=x, indices=indices, **({"batch_dims": 1} if batch else {}), expected=expected)


@covers("scatter", "scatter_along_axis", "scatter_nd")
def scatter(g):
    data = g.real(*g.shape(1, 3))
    places = torch.arange(data.size).reshape(data.shape)
    given = {} if g.op == "scatter_nd" else g.some(axis=g.axis(data))
    axis, shape = given.get("axis", 0), list(data.shape)
    if g.op == "scatter_nd":
        depth = g.int(1, data.ndim)
        indices = indices_below(g, shape[:depth], g.int(1, 4), depth)
        places = places[tuple(torch.tensor(indices).long().unbind(-1))]
    else:
        shape[axis] = g.int(1, 4)
        indices = indices_below(g, data.shape[axis], *(shape if g.op == "scatter_along_axis" else [shape[axis]]))
        pick = places.gather if g.op == "scatter_along_axis" else places.index_select
        places = pick(axis, torch.tensor(indices).long() % data.shape[axis])

    updates = g.real(*places.shape, low=0.5)
    given |= g.some(mode=g.pick("update", "add", "sub", "mul", "div", "max", "min"))
    mode, values = given.get("mode", "add"), torch.tensor(updates).double().flatten()
    flat = torch.tensor(data).double().flatten()
    if mode == "update":
        for place, value in zip(places.flatten(), values, strict=True):
            flat[place] = value
    else:
        how = {"add": "sum", "sub": "sum", "mul": "prod", "div": "prod"}.get(mode, "a" + mode)
        flat.scatter_reduce_(0, places.flatten(), {"sub": -values, "div": 1 / values}.get(mode, values), how)
    operands = {"data": data, "indices": indices, "updates": updates}
    return g.case("data indices updates", **operands, **given, expected=flat.reshape(data.shape))


def quantization(g, shape, dtype):
    axis = g.int(0, len(shape) - 1)
    along = g.pick([], [shape[axis]])
    zero_point = g.ints(0, 100, *along, dtype=dtype)[()]
    return {"scale": g.real(*along, low=0.01, high=0.1)[()], "zero_point": zero_point, "axis": axis}


@covers("quantize", "dequantize", "constexpr_affine_dequantize")
def affine_quantization(g):
    shape, dtype = g.shape(least=2), g.pick("int8", "uint8")
    given = quantization(g, shape, dtype)
    if g.op == "constexpr_affine_dequantize":
        return g.case("", quantized_data=g.packed(dtype, *shape), **given)
    if np.ndim(given["scale"]) == 0:
        del given["axis"]
    if g.flag():
        del given["zero_point"]
    if g.op == "quantize":
        return g.case("input", input=g.real(*shape), output_dtype=dtype, **given)
    return g.case("input", input=g.packed(dtype, *shape), **given)


@covers("constexpr_cast")
def constexpr_cast(g):
    halves = g.real(*g.shape()).astype("float16")
    return g.case("", source_val=halves, output_dtype="fp32", expected=torch.tensor(halves).float())


def sparse(g, shape, make):
    mask = g.packed("uint1", *shape)
    mask.flat[0] = 1
    return mask, make(int(mask.sum()))


@covers("constexpr_sparse_to_dense")
def sparse_to_dense(g):
    shape = g.shape(1, 3, most=9)
    mask, values = sparse(g, shape, g.real)
    if g.opset >= 18:
        return g.case("", mask=mask, nonzero_data=values)
    return g.case("", mask=np.packbits(mask, None, "little"), nonzero_data=values, shape=np.uint32(shape))


def blocks_of(g):
    counts = g.shape(1, 3, most=2)
    return counts, [count * g.int(1, 4) for count in counts]


@covers("constexpr_lut_to_dense", "constexpr_lut_to_sparse")
def palette(g):
    groups, shape = blocks_of(g)
    if g.opset < 18:
        bits = g.pick(1, 2, 4, 6, 8)
        indices = g.packed("uint8", -(-int(np.prod(shape)) * bits // 8))
        return g.case("", indices=indices, lut=g.real(2**bits), shape=np.uint32(shape))
    bits, vector = g.pick(1, 2, 3, 4, 6), g.int(1, 2)
    given = {"lut": g.real(*groups, 2**bits, vector)} | (
        {"vector_axis": g.int(0, len(shape) - 1)} if vector > 1 else {}
    )
    if g.op == "constexpr_lut_to_dense":
        return g.case("", indices=g.packed(f"uint{bits}", *shape), **given)
    mask, codes = sparse(g, shape, lambda count: g.packed(f"uint{bits}", count))
    return g.case("", indices_mask=mask, indices_nonzero_data=codes, **given)


@covers("constexpr_blockwise_shift_scale", "constexpr_sparse_blockwise_shift_scale")
def shift_scale(g):
    counts, shape = blocks_of(g)
    dtype = g.pick("int4", "uint4", "int8", "uint8")
    given = {"scale": g.real(*counts)} | g.some(offset=g.pick(g.packed(dtype, *counts), g.real(*counts)))
    if g.op == "constexpr_blockwise_shift_scale":
        return g.case("", data=g.packed(dtype, *shape), **given)
    mask, values = sparse(g, shape, lambda count: g.packed(dtype, count))
    return g.case("", data_mask=mask, nonzero_data=values, **given)
