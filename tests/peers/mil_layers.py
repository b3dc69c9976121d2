"""Cases for MIL's products, windows, resizing, detection and recurrent layers."""

import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F
from mil_case import covers
from mil_elementwise import wide
from onnx import helper, numpy_helper


def onnx_op(op, inputs, outputs=1, **attributes):
    """ONNX Runtime's results, in float32. An input that is None is left out."""
    arrays = {f"in{i}": np.asarray(x) for i, x in enumerate(inputs) if x is not None}
    constants = [
        numpy_helper.from_array(x.astype("float32") if x.dtype.kind == "f" else x, k) for k, x in arrays.items()
    ]
    names = [f"out{i}" for i in range(outputs)]
    node = helper.make_node(op, [f"in{i}" * (x is not None) for i, x in enumerate(inputs)], names, **attributes)
    graph = helper.make_graph([node], op, [], [helper.make_empty_tensor_value_info(name) for name in names], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {})


@covers("matmul")
def matmul(g):
    i, j, k = g.shape(3, 3, most=9)
    given = g.some(transpose_x=g.flag(), transpose_y=g.flag())
    x = g.real(*g.pick([], [2], [2, 1]), *([k, i] if given.get("transpose_x") else [i, k]))
    y = g.real(*g.pick([], [1], [2]), *([j, k] if given.get("transpose_y") else [k, j]))
    if g.opset >= 17 and g.flag():  # a constant may have another type
        return g.case("y", x=x.astype("float16"), y=y, **given)
    return g.case("x y", x=x, y=y, **given)


@covers("linear")
def linear(g):
    x, outputs = g.real(*g.shape(1, 3, most=6)), g.int(1, 9)
    return g.case(x=x, weight=g.real(outputs, x.shape[-1]), **g.some(bias=g.real(outputs)))


@covers("einsum")
def einsum(g):
    n, c, h, w, u = g.shape(5, 5)
    equation, a, b = g.pick(("nchw,nwhu->nchu", (n, c, h, w), (n, w, h, u)), ("chw,whr->chr", (c, h, w), (w, h, u)))
    values = (g.real(*a), g.real(*b))
    return g.case("values", values=values, equation=equation, expected=torch.einsum(equation, *map(wide, values)))


@covers("scaled_dot_product_attention")
def attention(g):
    batch, (queries, keys, size, values) = g.shape(1, 2, most=2), g.shape(4, 4, most=6)
    given = {"query": g.real(*batch, queries, size), "key": g.real(*batch, keys, size)}
    given["value"] = g.real(*batch, keys, values)
    given |= g.some(attn_mask=g.pick(g.real(queries, keys), np.tri(queries, keys, dtype=bool)))
    tensors = {key: torch.tensor(x) if x.dtype == bool else wide(x) for key, x in given.items()}
    return g.case(" ".join(given), **given, expected=F.scaled_dot_product_attention(**tensors))


def padding(g, extents, reaches, strides, kinds=("valid", "custom", "same", "same_lower")):
    """The operands, and the margins that they stand for, as [axis, before and after]."""
    kind = g.pick(*(kind for kind in kinds if kind != "same_lower" or g.opset >= 16))
    margins = np.zeros((len(extents), 2), "int32")
    if kind == "custom":
        margins = g.ints(0, np.asarray(reaches)[:, None] // 2, len(extents), 2)
    if kind.startswith("same"):
        total = np.maximum(0, (-(-np.asarray(extents) // strides) - 1) * strides + reaches - extents)
        margins = np.stack([total // 2, total - total // 2][:: 1 if kind == "same" else -1], 1)
    return {"pad_type": kind} | ({"pad": margins.ravel()} if kind == "custom" else {}), margins


def padded(x, margins, value=0.0):
    return F.pad(x, [int(margin) for pair in margins[::-1] for margin in pair], value=value)


def convolution_settings(g):
    rank, groups = g.int(1, 3), g.int(1, 3)
    sizes, strides, dilations = g.ints(1, 3, rank), g.ints(1, 3, rank), g.ints(1, 2, rank)
    return rank, sizes, {"strides": strides, "dilations": dilations, "groups": groups}, (sizes - 1) * dilations + 1


@covers("conv", "conv_quantized")
def conv(g):
    rank, sizes, given, reaches = convolution_settings(g)
    inputs, outputs, extents = g.int(1, 2), g.int(1, 2) * given["groups"], reaches + g.ints(0, 4 - rank, rank)
    x, weight = g.real(g.int(1, 2), inputs * given["groups"], *extents), g.real(outputs, inputs, *sizes)
    pad, margins = padding(g, extents, reaches, given["strides"])
    more, real_weight = g.some(bias=g.real(outputs)), wide(weight)
    if g.op == "conv_quantized":
        more = {}  # coremltools wants a bias of the weight's type, and gives that no meaning
        weight = g.ints(0, 255, *weight.shape, dtype="uint8")
        more |= {"quantization_type": "linear", "quant_scale": g.real(outputs) / 64, "quant_bias": g.real(outputs)}
        real_weight = (wide(weight).movedim(0, -1) * wide(more["quant_scale"]) + wide(more["quant_bias"])).movedim(
            -1, 0
        )
    bias = wide(more["bias"]) if "bias" in more else None
    steps = (given["strides"].tolist(), 0, given["dilations"].tolist(), given["groups"])
    expected = getattr(F, f"conv{rank}d")(padded(wide(x), margins), real_weight, bias, *steps)
    return g.case(x=x, weight=weight, **given, **pad, **more, expected=expected)


@covers("conv_transpose")
def conv_transpose(g):
    """It is the gradient of conv."""
    rank, sizes, given, reaches = convolution_settings(g)
    strides, groups, batch = given["strides"], given["groups"], g.int(1, 2)
    inputs, outputs, extents = g.int(1, 2) * groups, g.int(1, 2), reaches + g.ints(0, 5 - rank, rank)
    pad, margins = padding(g, extents, reaches, strides, ("valid", "custom", "same"))
    weight, image = g.real(inputs, outputs, *sizes), torch.zeros(batch, outputs * groups, *extents).double()
    steps = (strides.tolist(), 0, given["dilations"].tolist(), groups)
    forward = getattr(F, f"conv{rank}d")(padded(image.requires_grad_(), margins), wide(weight), None, *steps)
    x, more = g.real(*forward.shape), g.some(bias=g.real(outputs * groups))
    expected = torch.autograd.grad(forward, image, wide(x))[0].movedim(1, -1) + wide(more.get("bias", 0))
    spare = extents % strides if pad["pad_type"] == "same" else (extents + margins.sum(1) - reaches) % strides
    if spare.any() or g.flag():
        more["output_shape"] = np.int32(image.shape)
    return g.case(x=x, weight=weight, **given, **pad, **more, expected=expected.movedim(-1, 1))


@covers("max_pool", "avg_pool", "l2_pool")
def pool(g):
    rank = g.int(1, 2 if g.op == "l2_pool" else 3)
    sizes = g.ints(1, 3, rank) if rank > 1 else g.ints(1, 12, 1)
    strides, extents = g.ints(1, sizes, rank), sizes + g.ints(0, 5 - rank, rank)
    x = g.real(*g.shape(2, 2, most=2), *extents)
    given, margins = padding(g, extents, sizes, strides)
    given |= g.some(exclude_padding_from_average=g.flag()) if g.op == "avg_pool" else {}
    window = (sizes.tolist(), strides.tolist())
    average, excludes = getattr(F, f"avg_pool{rank}d"), given.get("exclude_padding_from_average", False)
    if g.op != "l2_pool" and rank < 3 and g.int(0, 2) == 0:
        given |= {"pad_type": "custom", "pad": margins[:, 0].repeat(2).astype("int32"), "ceil_mode": True}
        options = {"count_include_pad": not excludes} if g.op == "avg_pool" else {}
        expected = getattr(F, f"{g.op}{rank}d")(wide(x), *window, margins[:, 0].tolist(), ceil_mode=True, **options)
    elif g.op == "max_pool":
        expected = getattr(F, f"max_pool{rank}d")(padded(wide(x), margins, -np.inf), *window)
    elif g.op == "l2_pool":
        expected = (average(padded(wide(x), margins) ** 2, *window) * sizes.prod()).sqrt()
    else:
        share = average(padded(wide(x) * 0 + 1, margins), *window) if excludes else 1
        expected = average(padded(wide(x), margins), *window) / share
    return g.case(x=x, kernel_sizes=sizes, strides=strides, **given, expected=expected)


SAMPLINGS = {"DEFAULT": "asymmetric", "UNALIGN_CORNERS": "half_pixel", "STRICT_ALIGN_CORNERS": "align_corners"}


def resized(x, sizes, sampling):
    if sampling in SAMPLINGS:
        shape = np.int64([*x.shape[:-2], *sizes])
        return onnx_op(
            "Resize", [x, None, None, shape], mode="linear", coordinate_transformation_mode=SAMPLINGS[sampling]
        )
    # The other two put results at the corners or at the centres of cells, between the first and the last pixel.
    ticks = [
        torch.linspace(-1, 1, size)
        if sampling == "ALIGN_CORNERS" and size > 1
        else (torch.arange(size) * 2 + 1) / size - 1
        for size in sizes
    ]
    grid = torch.stack(torch.meshgrid(*ticks, indexing="ij")[::-1], -1).expand(len(x), -1, -1, -1)
    return F.grid_sample(wide(x), grid.double(), align_corners=True)


def any_sampling(g):
    return g.some(sampling_mode=g.pick(*SAMPLINGS, "ALIGN_CORNERS", "OFFSET_CORNERS"))


@covers("resize_bilinear", "resize_nearest_neighbor", "resize")
def resize(g):
    x, sizes = g.real(*g.shape(2, 2, most=2), *g.shape(2, 2, 2, 5)), g.shape(2, 2, most=7)
    is_nearest = "nearest" in g.op or (g.op == "resize" and g.flag())
    given = {} if is_nearest else any_sampling(g)
    nearest = F.interpolate(wide(x), sizes, mode="nearest-exact")
    expected = nearest if is_nearest else resized(x, sizes, given.get("sampling_mode", "DEFAULT"))
    if g.op != "resize":
        return g.case(x=x, target_size_height=sizes[0], target_size_width=sizes[1], **given, expected=expected)
    given |= {"interpolation_mode": "NEAREST_NEIGHBOR"} if is_nearest else {}
    return g.case(x=x, shape=[1, *sizes], resized_dims=np.uint32(2), **given, expected=expected)


@covers("upsample_bilinear", "upsample_nearest_neighbor")
def upsample(g):
    x = g.real(*g.shape(2, 2, most=2), *g.shape(2, 2, 2, 4))
    scales = g.pick(g.ints(1, 3, 2), np.float32(g.ints(2, 10, 2) / 4))
    sizes = [int(size * scale) for size, scale in zip(x.shape[2:], scales, strict=True)]
    given = {"scale_factor_height": scales[0], "scale_factor_width": scales[1]}
    if g.op == "upsample_nearest_neighbor":
        return g.case(x=x, **given, expected=F.interpolate(wide(x), sizes))
    given |= g.some(align_corners=g.flag())
    if g.opset >= 16 and not given.get("align_corners", True) and g.flag():
        return g.case(x=x, **given, half_pixel_centers=False, expected=resized(x, sizes, "DEFAULT"))
    expected = F.interpolate(wide(x), sizes, mode="bilinear", align_corners=given.get("align_corners", True))
    return g.case(x=x, **given, expected=expected)


@covers("resample")
def resample(g):
    x, aligns = g.real(*g.shape(2, 2, most=2), *g.shape(2, 2, 2, 5)), g.flag()
    given = {"sampling_mode": g.pick("bilinear", "nearest"), "align_corners": aligns, "padding_value": g.number(-3, 3)}
    unit = g.pick("unnormalized", "normalized_minus_one_to_one", "normalized_zero_to_one")
    coordinates = g.real(len(x), *g.shape(2, 2), 2, low=-2.5, high=4).astype("float32" if g.opset < 16 else g.dtype)
    grid, sizes = wide(coordinates), wide(x.shape[:1:-1])
    if unit == "unnormalized":
        grid = grid / (sizes - 1) if aligns else (grid + 0.5) / sizes
    grid = grid if unit == "normalized_minus_one_to_one" else grid * 2 - 1
    theirs = g.pick("zeros", "border", "reflection")
    ours = {"zeros": "constant", "reflection": "reflection" if aligns else "symmetric"}.get(theirs, theirs)
    outside = float(given["padding_value"])
    expected = F.grid_sample(wide(x) - outside, grid, given["sampling_mode"], theirs, aligns) + outside
    given |= {"coordinates": coordinates, "coordinates_mode": unit, "padding_mode": ours}
    return g.case("x coordinates", x=x, **given, expected=expected)


@covers("affine")
def affine(g):
    x, (height, width) = g.real(*g.shape(4, 4, 2, 3)), g.shape(2, 2, 2, 5)
    matrices = g.real(g.pick(1, len(x)), 6, low=-1, high=1)
    grid = F.affine_grid(wide(matrices).reshape(-1, 2, 3).expand(len(x), 2, 3), (*x.shape[:2], height, width), True)
    given = {"output_height": height, "output_width": width, "sampling_mode": "bilinear", "align_corners": True}
    given |= {
        "padding_mode": "constant",
        "padding_value": g.dtype.type(0),
        "coordinates_mode": "normalized_minus_one_to_one",
    }
    expected = F.grid_sample(wide(x), grid, align_corners=True)
    return g.case("x transform_matrix", x=x, transform_matrix=matrices, **given, expected=expected)


@covers("crop_resize")
def crop_resize(g):
    """A box with whole corners gives what resizing that part of the image gives."""
    x, sizes, count = g.real(2, g.int(1, 2), 5, 9), g.shape(2, 2), g.int(1, 2)
    starts = g.ints(0, 2, count, 2)
    ends, entries = starts + g.ints(1, 2, count, 2), g.ints(0, 1, count)
    given = any_sampling(g)
    sampling = given.get("sampling_mode", "DEFAULT")
    parts = [
        x[:, :, top : bottom + 1, left : right + 1] for (top, left), (bottom, right) in zip(starts, ends, strict=True)
    ]
    crops = np.stack([np.reshape(resized(part, sizes, sampling), (*x.shape[:2], *sizes)) for part in parts])

    given |= g.some(normalized_coordinates=g.flag(), spatial_scale=np.float32(0.5))
    given |= g.some(box_coordinate_mode=g.pick("CORNERS", "CENTER_SIZE") + g.pick("_HEIGHT_FIRST", "_WIDTH_FIRST"))
    mode = given.get("box_coordinate_mode", "")
    pairs = np.stack([(starts + ends) / 2, ends - starts] if "CENTER" in mode else [starts, ends], 1)
    pairs = pairs / given.get("spatial_scale", 1) / ([4, 8] if given.get("normalized_coordinates") else 1)
    boxes = (pairs[..., ::-1] if "WIDTH" in mode else pairs).reshape(count, 4).astype(g.dtype)
    given |= {"x": x, "target_height": sizes[0], "target_width": sizes[1]}
    if g.opset >= 17:
        given |= g.some(box_indices=entries)
        expected = crops[np.arange(count), given.get("box_indices", np.arange(count))]
        return g.case("x boxes", boxes=boxes, **given, expected=expected)
    if g.flag():  # coremltools declares a result for each batch entry even where a box names its own
        given["x"], crops, boxes = x[:1], crops[:, :1], np.pad(boxes, [(0, 0), (1, 0)])
    return g.case("x roi", roi=boxes.reshape(count, 1, -1, 1, 1), **given, expected=crops)


@covers("non_maximum_suppression")
def non_maximum_suppression(g):
    batch, count, labels, most = g.int(1, 2), g.int(4, 9), g.int(1, 3), g.int(1, 6)
    boxes, scores = g.real(batch, count, 4, low=1, high=3), g.distinct(batch, count, labels) + g.dtype.type(2)
    given = {"iou_threshold": g.number(0.1, 0.5), "max_boxes": most} | g.some(per_class_suppression=g.flag())
    given |= {"score_threshold": g.dtype.type(0.6)} if g.opset < 17 else {}
    best = scores.max(-1, keepdims=True)
    by_label = np.where(scores == best, scores, -1) if given.get("per_class_suppression") else best
    limits = [np.int64(count), given["iou_threshold"], given.get("score_threshold", np.float32(0))]
    (rows,) = onnx_op("NonMaxSuppression", [boxes, by_label.swapaxes(1, 2), *limits], center_point_box=1)
    indices = np.full((batch, most), -1)
    for entry in range(batch):
        kept = sorted(rows[rows[:, 0] == entry, 2], key=lambda box, entry=entry: -best[entry, box, 0])[:most]
        indices[entry, : len(kept)] = kept
    picked = [np.take_along_axis(x, indices[..., None], 1) * (indices[..., None] >= 0) for x in (boxes, scores)]
    if g.opset < 17:
        return g.case(
            "boxes scores", boxes=boxes, scores=scores, **given, expected=[*picked, indices, (indices >= 0).sum(1)]
        )
    expected = [picked[0].swapaxes(1, 2), picked[1].swapaxes(1, 2), indices]
    return g.case("boxes scores", boxes=boxes.swapaxes(1, 2), scores=scores.swapaxes(1, 2), **given, expected=expected)


ACTIVATIONS = {"sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu", "hard_sigmoid": "HardSigmoid"}


@covers("rnn", "gru", "lstm")
def recurrent(g):
    if g.opset < 17:
        g.dtype = np.dtype("float32")
    order = {"rnn": [0], "gru": [2, 0, 1], "lstm": [0, 2, 1, 3]}[g.op]  # MIL's gates, in ONNX's order
    (steps, batch, size, hidden), gates = g.shape(4, 4), len(order)
    given = g.some(
        direction=g.pick("forward", "reverse", *["bidirectional"] * (g.op == "lstm")), output_sequence=g.flag()
    )
    suffixes = ["", "_back"] if given.get("direction") == "bidirectional" else [""]
    shapes = {"weight_ih": [gates * hidden, size], "weight_hh": [gates * hidden, hidden]} | g.some(
        bias=[gates * hidden]
    )
    shapes |= g.some(peephole=[3 * hidden]) if g.op == "lstm" else {}
    if g.op == "gru" and g.opset >= 18 and g.flag():
        given["reset_after"], shapes["input_bias"] = True, [gates * hidden]
    given |= {name + suffix: g.real(*shape, low=-1, high=1) for name, shape in shapes.items() for suffix in suffixes}
    states = {
        name: g.real(batch, len(suffixes) * hidden, low=-1, high=1)
        for name in ["initial_h", "initial_c"][: 1 + (g.op == "lstm")]
    }
    defaults = {"recurrent_activation": "sigmoid", "cell_activation": "tanh", "activation": "tanh"}
    roles = {"rnn": ["activation"], "gru": ["recurrent_activation", "activation"], "lstm": list(defaults)}[g.op]
    given |= g.some(**{role: g.pick(*list(ACTIVATIONS)[: 4 if g.op == "lstm" else 3]) for role in roles})

    def theirs(name, order=order):
        own = [given.get(name + suffix, np.zeros(len(order) * hidden)) for suffix in suffixes]
        return np.stack([np.concatenate([np.split(each, len(order))[gate] for gate in order]) for each in own])

    x = g.real(steps, batch, size, low=-1, high=1)
    first = [state.reshape(batch, -1, hidden).swapaxes(0, 1) for state in states.values()]
    inputs = [
        x,
        theirs("weight_ih"),
        theirs("weight_hh"),
        np.hstack([theirs("input_bias"), theirs("bias")]),
        None,
        *first,
    ]
    inputs += [theirs("peephole", [0, 2, 1])] if g.op == "lstm" else []
    attributes = {"direction": given.get("direction", "forward"), "hidden_size": hidden}
    attributes["activations"] = [ACTIVATIONS[given.get(role, defaults[role])] for role in roles] * len(suffixes)
    attributes |= {"linear_before_reset": 1} if "reset_after" in given else {}
    sequence, *last = onnx_op(g.op.upper(), inputs, 1 + len(states), **attributes)
    last = [state.swapaxes(0, 1).reshape(batch, -1) for state in last]
    sequence = sequence.swapaxes(1, 2).reshape(steps, batch, -1)[:: -1 if attributes["direction"] == "reverse" else 1]
    expected = [sequence if given.get("output_sequence") else last[0][None], *last]
    return g.case(" ".join(["x", *states]), x=x, **states, **given, expected=expected)
