"""Converts distilgpt2 to a Core ML package whose KV cache is state, and generates text with assay. No Mac is needed.

pip install torch transformers coremltools
python examples/coreml-gpt2/generate.py "The meaning of life is" work/
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"
CONTEXT = 128


class CachedGpt2(torch.nn.Module):
    """Takes new tokens and a mask that is as wide as the text so far. Gives the logits and the likeliest token."""

    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(NAME)
        self.heads = self.model.config.n_head
        self.caches = [f"{kind}{layer}" for layer in range(self.model.config.n_layer) for kind in "kv"]
        for name in self.caches:
            shape = (1, self.heads, CONTEXT, self.model.config.n_embd // self.heads)
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float16))  # Core ML keeps state in float16

    def remember(self, name: str, rows: torch.Tensor, start: int, end: int) -> torch.Tensor:
        cache = getattr(self, name)
        cache[:, :, start:end] = rows.half()
        return cache[:, :, :end].to(rows.dtype)

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        body, end = self.model.transformer, mask.shape[-1]
        start = end - tokens.shape[-1]
        x = body.wte(tokens) + body.wpe.weight[start:end]
        for layer, block in enumerate(body.h):
            projected = block.attn.c_attn(block.ln_1(x)).reshape(1, -1, 3 * self.heads, x.shape[-1] // self.heads)
            query, key, value = projected.transpose(1, 2).split(self.heads, 1)
            key, value = self.remember(f"k{layer}", key, start, end), self.remember(f"v{layer}", value, start, end)
            attended = torch.nn.functional.scaled_dot_product_attention(query, key, value, mask)
            x = x + block.attn.c_proj(attended.transpose(1, 2).flatten(2))
            x = x + block.mlp(block.ln_2(x))
        logits = self.model.lm_head(body.ln_f(x[:, -1:]))
        return logits, logits.argmax(-1)


def causal_mask(new: int, total: int) -> torch.Tensor:
    return torch.full((new, total), -torch.inf).triu(total - new + 1)


def convert(module: CachedGpt2, precision: Any = ct.precision.FLOAT32) -> ct.models.MLModel:
    new, total = torch.export.Dim.DYNAMIC(min=1, max=CONTEXT), torch.export.Dim.DYNAMIC(min=1, max=CONTEXT)
    example = (torch.zeros(1, 2, dtype=torch.int32), causal_mask(2, 5))
    exported = torch.export.export(module.eval(), example, dynamic_shapes=({1: new}, {0: new, 1: total}))
    sizes = (ct.RangeDim(1, CONTEXT), ct.RangeDim(1, CONTEXT))  # or they would start at 2
    return ct.convert(
        exported.run_decompositions({}),
        inputs=[ct.TensorType("tokens", (1, sizes[0]), np.int32), ct.TensorType("mask", sizes, np.float32)],
        outputs=[ct.TensorType("logits"), ct.TensorType("next_token")],
        minimum_deployment_target=ct.target.iOS18,
        compute_precision=precision,
        skip_model_load=True,
    )


def write_plan(folder: Path, prompt: list[int], count: int) -> Path:
    """The first step reads the prompt. Each later one reads result 1 of the step before it."""
    np.save(folder / "prompt.npy", np.array([prompt], "int32"))
    steps = []
    for step in range(count):
        np.save(folder / f"mask{step}.npy", causal_mask(1 if step else len(prompt), len(prompt) + step))
        tokens = f"$token{step - 1}.1" if step else "prompt.npy"
        steps.append({"name": f"token{step}", "args": {"tokens": tokens, "mask": f"mask{step}.npy"}})
    (folder / "plan.json").write_text(json.dumps({"steps": steps}, indent=1))
    return folder / "plan.json"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prompt")
    parser.add_argument("folder", type=Path, help="for the package, the plan and the results")
    parser.add_argument("--tokens", type=int, default=20)
    parser.add_argument("--assay", default="build/assay")
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    package, golden = options.folder / "distilgpt2.mlpackage", options.folder / "golden"
    if not package.exists():
        convert(CachedGpt2()).save(str(package))

    tokenizer = AutoTokenizer.from_pretrained(NAME)
    plan = write_plan(options.folder, tokenizer.encode(options.prompt), options.tokens)
    subprocess.run([options.assay, "run", package, "--plan", plan, "-o", golden], check=True)
    outputs = json.loads((golden / "manifest.json").read_text())["outputs"]
    tokens = [np.load(golden / output["file"]).item() for output in outputs if output["name"] == "next_token"]
    print(options.prompt + tokenizer.decode(tokens))


if __name__ == "__main__":
    main()
