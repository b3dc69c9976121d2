"""Whole programs and the forms of a model, as coremltools writes them."""

import json

import numpy as np
import pytest
import torch
from coremltools.converters.mil.mil import get_new_symbol
from mil_case import TARGETS, ct, mb, types
from mil_support import call, convert, run, save_inputs

X = np.float32([[1, -2, 3], [4, 5, -6]])
SPEC = mb.TensorSpec(X.shape)


def program(*specs, opset=18):
    return mb.program(input_specs=list(specs), opset_version=TARGETS[opset])


def complaint(model, folder, inputs):
    model.save(str(folder / "other.mlpackage"))
    return call(
        "run", folder / "other.mlpackage", "--inputs", save_inputs(folder / "in", inputs), "-o", folder / "no"
    ).stderr


@pytest.mark.parametrize("opset", TARGETS)
def test_cond_and_while_loop(opset, tmp_path):
    @program(SPEC, mb.TensorSpec((1,), types.int32), opset=opset)
    def prog(x, turns):
        def body(i, y):
            is_even = mb.squeeze(x=mb.equal(x=mb.mod(x=i, y=2), y=0))
            y = mb.cond(pred=is_even, _true_fn=lambda: mb.mul(x=y, y=2.0), _false_fn=lambda: mb.add(x=y, y=x))
            return mb.add(x=i, y=1), y

        return mb.while_loop(_cond=lambda i, y: mb.less(x=i, y=turns), _body=body, loop_vars=(np.int32([0]), x))

    model = convert(prog, opset)
    for turns, factor in [(0, 1), (1, 2), (5, 14)]:
        count, y = run(model, tmp_path, {"x": X, "turns": np.int32([turns])})
        assert count == turns and np.array_equal(y, X * factor)


def test_lists(tmp_path):
    @program(SPEC)
    def prog(x):
        rows = mb.list_scatter(ls=mb.make_list(init_length=1, elem_shape=(3,)), indices=[2, 0], value=x)
        rows = mb.list_write(ls=rows, index=4, value=mb.relu(x=mb.list_read(ls=rows, index=2)))
        return mb.list_gather(ls=rows, indices=[4, 0, 2]), mb.list_length(ls=rows)

    rows, length = run(convert(prog), tmp_path, {"x": X})
    assert rows.tolist() == [[1, 0, 3], [4, 5, -6], [1, -2, 3]] and length == 5


def test_state_lasts_through_a_plan(tmp_path):
    @program(mb.TensorSpec(X.shape, types.fp16), mb.StateTensorSpec(X.shape, types.fp16))
    def prog(x, total):
        return mb.identity(x=mb.coreml_update_state(state=total, value=mb.add(x=mb.read_state(input=total), y=x)))

    (tmp_path / "plan.json").write_text(json.dumps({"steps": [{}, {}, {}]}))
    model = convert(prog)
    assert np.array_equal(run(model, tmp_path, {"x": X}, "--plan", tmp_path / "plan.json"), [X, 2 * X, 3 * X])
    assert np.array_equal(run(model, tmp_path, {"total": X + 1}, "--plan", tmp_path / "plan.json")[2], 4 * X + 1)


@pytest.mark.parametrize("labels", [["cat", 'a "dog"', "mäuse"], [10, 2**40, 30]])
def test_classifier(labels, tmp_path):
    @program(mb.TensorSpec((1, 3)))
    def prog(x):
        return mb.softmax(x=x)

    model = convert(prog, classifier_config=ct.ClassifierConfig(labels))
    for best in range(3):
        x = np.eye(3, dtype="float32")[best : best + 1]
        label, odds = run(model, tmp_path, {"x": x})
        assert (label.tobytes().decode() if label.ndim else label) == labels[best]
        np.testing.assert_allclose(odds, torch.tensor(x[0]).softmax(0), rtol=1e-6)


@pytest.mark.parametrize("opset", TARGETS)
def test_random_ops_have_their_distributions(opset, tmp_path):
    @program(mb.TensorSpec((1, 3)), opset=opset)
    def prog(x):
        shape = {"shape": [40000]}
        drawn = [mb.random_uniform(**shape, low=1.0, high=3.0), mb.random_normal(**shape, mean=1.0, stddev=2.0)]
        drawn += [mb.random_bernoulli(**shape, prob=0.2, seed=3), mb.random_categorical(x=x, size=40000, mode="probs")]
        return [*drawn, mb.random_categorical(x=mb.log(x=x), size=40000)]

    odds = torch.tensor([0.1, 0.6, 0.3])
    classes = (1.2, 0.6)
    moments = [(2, 1 / 3**0.5), (1, 2), (0.2, 0.4), classes, classes]
    for drawn, (mean, deviation) in zip(run(convert(prog, opset), tmp_path, {"x": odds[None]}), moments, strict=True):
        assert abs(drawn.mean() - mean) < deviation / 40 and abs(drawn.std() / deviation - 1) < 0.02


def flexible(shape):
    @program(mb.TensorSpec((get_new_symbol(), 3)))
    def prog(x):
        return mb.reshape(x=x, shape=mb.reverse(x=mb.shape(x=x)))

    return convert(prog, inputs=[ct.TensorType("x", shape)])


@pytest.mark.parametrize("shape", [(ct.RangeDim(1, 4, 3), 3), ct.EnumeratedShapes([(3, 3), (2, 3)])])
def test_flexible_shapes(shape, tmp_path):
    model = flexible(shape)
    assert run(model, tmp_path, {}, "--seed", 1)[0].shape == (3, 3)
    assert np.array_equal(run(model, tmp_path, {"x": X})[0], X.reshape(3, 2))
    assert "Core ML would refuse this `x`" in complaint(model, tmp_path, {"x": np.zeros((5, 3), "float32")})


def test_default_input_and_image(tmp_path):
    @program(mb.TensorSpec((1, 3, 2, 2)), mb.TensorSpec((1,)))
    def prog(image, gain):
        return mb.mul(x=image, y=gain)

    inputs = [
        ct.ImageType("image", (1, 3, 2, 2), 0.5, [1, 2, 3]),
        ct.TensorType("gain", default_value=np.float32([-2]), shape=(1,)),
    ]
    image = np.arange(12, dtype="uint8").reshape(1, 3, 2, 2)
    (scaled,) = run(convert(prog, inputs=inputs, pass_pipeline=None), tmp_path, {"image": image})
    assert np.array_equal(scaled, (image / 2 + np.reshape([1, 2, 3], (3, 1, 1))) * -2)


def linear_model(name, weight, output, dtype=types.fp32):
    def build(x):
        return mb.linear(x=x, weight=weight.astype(types.nptype_from_builtin(dtype)), name=output)

    model = convert(program(mb.TensorSpec((2, weight.shape[1]), dtype))(build))
    spec = model.get_spec()
    ct.utils.rename_feature(spec, "x", name)
    return ct.models.MLModel(spec, weights_dir=model.weights_dir, skip_model_load=True)


FIRST, SECOND = np.arange(12.0).reshape(4, 3), np.arange(12.0).reshape(3, 4) - 5


def two_stages():
    return ct.utils.make_pipeline(linear_model("x", FIRST, "hidden"), linear_model("hidden", SECOND, "y", types.fp16))


def save_two_functions(path, scratch):
    described = ct.utils.MultiFunctionDescriptor()
    for name, weight in (("narrow", FIRST), ("wide", np.vstack([FIRST, FIRST]))):
        linear_model("x", weight, "y").save(str(scratch / f"{name}.mlpackage"))
        described.add_function(str(scratch / f"{name}.mlpackage"), "main", name)
    described.default_function_name = "wide"
    ct.utils.save_multifunction(described, str(path))


def test_pipeline(tmp_path):
    assert np.array_equal(run(two_stages(), tmp_path, {"x": X})[-1], X @ FIRST.T @ SECOND.T)


def test_several_functions(tmp_path):
    both = tmp_path / "both.mlpackage"
    save_two_functions(both, tmp_path)
    assert np.array_equal(run(both, tmp_path, {"x": X})[0], np.hstack([X @ FIRST.T] * 2))
    assert np.array_equal(
        run(both / "Data/com.apple.CoreML/model.mlmodel", tmp_path, {"x": X}, "--func", "narrow")[0], X @ FIRST.T
    )


def test_other_kinds_are_named(tmp_path):
    @mb.program([SPEC])
    def prog(x):
        return mb.relu(x=x)

    (tmp_path / "printed.txt").write_text(str(prog))
    assert "print(prog)" in call("info", tmp_path / "printed.txt").stderr
    old = ct.convert(prog, convert_to="neuralnetwork", skip_model_load=True)
    assert "is a neural network, not an ML program" in complaint(old, tmp_path, {"x": X})
