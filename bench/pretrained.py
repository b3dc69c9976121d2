"""Pretrained models with inputs, for the benchmark and for the comparison with PyTorch."""

from dataclasses import dataclass
from typing import Any

import coremltools as ct
import timm
import torch
import transformers
from torch.nn.utils.fusion import fuse_conv_bn_eval


@dataclass(frozen=True)
class Pretrained:
    module: torch.nn.Module
    inputs: dict[str, torch.Tensor]

    def convert(self, precision: Any = ct.precision.FLOAT32) -> ct.models.MLModel:
        return ct.convert(
            torch.export.export(self.module, tuple(self.inputs.values())).run_decompositions({}),
            minimum_deployment_target=ct.target.iOS18,
            compute_precision=precision,
            skip_model_load=True,
        )


def noise(*shape: int) -> torch.Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def resnet18() -> Pretrained:
    """Its batch norms are folded here, as every converter would, so that the package has the module's own weights."""
    module = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    for parent in module.modules():
        children = list(parent.named_children())
        for (name, child), (next_name, following) in zip(children, children[1:], strict=False):
            if isinstance(child, torch.nn.Conv2d) and isinstance(following, torch.nn.BatchNorm2d):
                setattr(parent, name, fuse_conv_bn_eval(child, following))
                setattr(parent, next_name, torch.nn.Identity())
    picture = torch.nn.functional.interpolate(noise(1, 3, 28, 28), (224, 224), mode="bicubic")
    return Pretrained(module, {"x": picture})


class SentenceEncoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        embedded = self.model.embeddings(tokens, torch.zeros_like(tokens))
        return self.model.encoder(embedded, (1 - mask[:, None, None].to(embedded.dtype)) * -1e4)[0]


def minilm() -> Pretrained:
    tokenizer = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    text = "An oracle is right before anything else, and gives the same bits on every machine. " * 6
    encoded = tokenizer(text, padding="max_length", max_length=128, return_tensors="pt")
    inputs = {"tokens": encoded.input_ids.int(), "mask": encoded.attention_mask.int()}
    return Pretrained(SentenceEncoder().eval(), inputs)


class SpeechEncoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder

    def forward(self, spectrogram: torch.Tensor) -> torch.Tensor:
        return self.encoder(spectrogram)[0]


def whisper_tiny() -> Pretrained:
    seconds = torch.arange(30 * 16000) / 16000
    sound = torch.sin(2000 * seconds + 300 * torch.sin(5 * seconds)) * torch.sin(3 * seconds) + noise(len(seconds)) / 20
    features = transformers.WhisperFeatureExtractor()(sound.numpy(), sampling_rate=16000, return_tensors="pt")
    return Pretrained(SpeechEncoder().eval(), {"spectrogram": features.input_features})


ENCODERS = {"ResNet-18": resnet18, "all-MiniLM-L6-v2": minilm, "whisper-tiny encoder": whisper_tiny}
