"""Pretrained models, imported by TVM and printed at each stage, agree with PyTorch."""

from functools import cache

import pytest
import timm
import torch
import transformers
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program
from tvm_support import STAGES, assert_close, at_stage, run_assay


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x, use_cache=False).logits


def resnet():
    image = torch.randn(1, 3, 64, 64, generator=torch.Generator().manual_seed(1))
    return timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True), image


def gpt():
    name = "distilbert/distilgpt2"
    tokens = transformers.AutoTokenizer.from_pretrained(name)("The quick brown fox jumps over", return_tensors="pt")
    return Logits(
        transformers.AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager")
    ), tokens.input_ids


@cache
def imported(load):
    model, x = load()
    with torch.no_grad():
        expected = model.eval()(x).numpy()
        module = from_exported_program(torch.export.export(model, (x,)), keep_params_as_input=True)
    module, weights = relax.frontend.detach_params(module)
    values = [x.numpy(), *[weight.numpy() for weight in weights["main"]]]
    return module, {each.name: value for each, value in zip(module["main"].params, values, strict=True)}, expected


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("load", [resnet, gpt])
def test_agrees_with_pytorch(load, stage, tmp_path):
    module, inputs, expected = imported(load)
    [(_, logits)] = run_assay(tmp_path, at_stage(module, stage).script(show_meta=True), inputs)
    assert_close(logits, expected, 1e-4)
