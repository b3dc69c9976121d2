"""Pretrained models, converted by coremltools, against PyTorch."""

import copy
import functools

import coremltools.optimize.coreml as cto
import generate
import numpy as np
import pytest
import torch
from mil_case import ct
from mil_support import run
from pretrained import ENCODERS
from transformers import AutoTokenizer

PROMPT = "The history of the printing press begins"
TOKENS = 20
COMPRESSIONS = {
    "int8": (cto.linear_quantize_weights, cto.OpLinearQuantizerConfig(mode="linear")),
    "lut4": (
        cto.palettize_weights,
        cto.OpPalettizerConfig("uniform", 4, granularity="per_grouped_channel", group_size=1),
    ),
}


class Encoder:
    def __init__(self, pretrained):
        self.module, self.inputs, self.convert = pretrained.module, pretrained.inputs, pretrained.convert

    def ours(self, model, folder):
        return run(model, folder, self.inputs)[0]

    def theirs(self, module):
        dtype = next(module.parameters()).dtype
        return module(*(x.to(dtype) if x.is_floating_point() else x for x in self.inputs.values())).float().numpy()


class Decoder:
    """PyTorch is fed the tokens that assay chose, so that the logits stay comparable after a near-tie."""

    def __init__(self):
        self.module = generate.CachedGpt2().eval()
        self.prompt = AutoTokenizer.from_pretrained(generate.NAME).encode(PROMPT)
        self.convert = functools.partial(generate.convert, self.module)

    def ours(self, model, folder):
        outputs = run(model, folder, {}, "--plan", generate.write_plan(folder, self.prompt, TOKENS))
        self.chosen = [token.item() for token in outputs[1::2]]
        return np.stack(outputs[::2])

    def theirs(self, module):
        logits, total = [], 0
        for tokens in [self.prompt, *([token] for token in self.chosen[:-1])]:
            total += len(tokens)
            mask = generate.causal_mask(len(tokens), total).to(next(module.parameters()).dtype)
            logits.append(module(torch.tensor([tokens]), mask)[0])
        return torch.stack(logits).float().numpy()


@pytest.fixture(scope="module", params=[*ENCODERS, "distilgpt2"])
def subject(request):
    with torch.no_grad():
        subject = Encoder(ENCODERS[request.param]()) if request.param in ENCODERS else Decoder()
        subject.float32 = subject.convert()
        yield subject


def gap(got, want):
    """Relative, in the Euclidean norm. `pytest -s` shows it, with the worst element as a part of the largest."""
    relative = np.linalg.norm(got - want) / np.linalg.norm(want)
    print(f"gap {relative:.1e}, worst {np.abs(got - want).max() / np.abs(want).max():.1e}")
    return relative


def test_float32(subject, tmp_path):
    assert gap(subject.ours(subject.float32, tmp_path), subject.theirs(subject.module)) < 1e-4
    if isinstance(subject, Decoder):
        text = subject.module.model.generate(torch.tensor([subject.prompt]), do_sample=False, max_new_tokens=TOKENS)
        assert subject.chosen == text[0, -TOKENS:].tolist()


def test_float16_errs_like_pytorch_in_float16(subject, tmp_path):
    ours = subject.ours(subject.convert(ct.precision.FLOAT16), tmp_path)
    exact = subject.theirs(subject.module)
    assert gap(ours, exact) < 3 * gap(subject.theirs(copy.deepcopy(subject.module).half()), exact)


def with_weights_of(model, module):
    """A copy of the module in which each matrix that `model` compresses has the values that coremltools expands."""
    program = ct.converters.mil.frontend.milproto.load.load(model.get_spec(), 9, model.weights_dir)
    expanded = [op for op in program.functions["main"].operations if op.op_type.startswith("constexpr")]
    assert expanded
    changed = copy.deepcopy(module)
    for op in expanded:
        weight = torch.tensor(op.materialized_val_inference())
        forms = [form for own in changed.parameters() for form in ([own, own.T] if own.ndim == 2 else [own])]
        same_shape = [form for form in forms if form.shape == weight.shape]
        min(same_shape, key=lambda form, weight=weight: (form - weight).norm()).copy_(weight)
    return changed


@pytest.mark.parametrize("form", COMPRESSIONS)
def test_compressed_weights_give_what_pytorch_gives_with_them(subject, form, tmp_path):
    compress, config = COMPRESSIONS[form]
    model = compress(
        subject.float32, cto.OptimizationConfig(op_type_configs=dict.fromkeys(["linear", "conv", "gather"], config))
    )
    assert gap(subject.ours(model, tmp_path), subject.theirs(with_weights_of(model, subject.module))) < 1e-4
