"""A NumPy port of examples/first-mil with a bug in it. It reads data/x.npy and dumps its tensors to port/."""

from pathlib import Path

import numpy as np

x = np.load("data/x.npy")
table = np.array([-1, -0.25, 0.25, 1], "float16")

squares = x * x
mean_square = squares.mean(-1, keepdims=True)
scale = 1 / (np.sqrt(mean_square) + np.float16(0.01))
normed = x * scale
logits = normed @ table[[[0, 1, 2, 3], [3, 3, 0, 0], [2, 1, 2, 1]]].T
odds = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)

Path("port").mkdir(exist_ok=True)
tensors = {"squares": squares, "mean_square": mean_square, "scale": scale, "normed": normed, "logits": logits}
for name, tensor in {**tensors, "odds": odds}.items():
    np.save(f"port/{name}.npy", tensor)
