"""The faults that are planted. Each takes an op's kind, its operands and its right result, and gives a wrong one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from backends import EXACT
from programs import EPSILON, Array


@dataclass(frozen=True)
class Fault:
    kinds: tuple[str, ...] | None  # of the ops that it can strike; None for any
    apply: Callable[[str, list[Array], Array], Array]


def with_part(x: Array, part: slice | int, value: Array | float) -> Array:
    changed = x.copy()
    changed[..., part] = value
    return changed


def wrong_epsilon(kind: str, operands: list[Array], _: Array) -> Array:
    x = operands[0].astype("float64")
    if kind == "rsqrt":
        return np.asarray(1 / np.sqrt(x + 10 * EPSILON))
    return np.asarray(x / np.sqrt((x * x).mean(-1, keepdims=True) + 10 * EPSILON) * operands[1])


def swapped_nibbles(words: Array) -> Array:
    return np.asarray((words & 0x0F0F0F0F) << 4 | words >> 4 & 0x0F0F0F0F)


def one_nan(y: Array) -> Array:
    changed = y.copy()
    changed.flat[y.size // 3] = np.nan
    return changed


FAULTS = {
    "dropped reduction tail": Fault(
        ("matmul", "q4", "mean"), lambda k, v, _: EXACT(k, [with_part(v[0], -1, 0), *v[1:]])
    ),
    "wrong LUT group": Fault(("lut",), lambda k, v, _: EXACT(k, [v[0], v[1][[0, 1, 2, 2]]])),
    "swapped nibbles": Fault(("q4",), lambda k, v, _: EXACT(k, [v[0], swapped_nibbles(v[1]), v[2]])),
    "wrong scale group": Fault(("q4",), lambda k, v, _: EXACT(k, [*v[:2], with_part(v[2], -1, v[2][:, 0])])),
    "wrong epsilon": Fault(("rsqrt", "rms_norm"), wrong_epsilon),
    "swapped ranks": Fault(("allgather",), lambda k, v, _: EXACT(k, v[::-1])),
    "flipped window": Fault(("conv",), lambda k, v, _: EXACT(k, [v[0], v[1][..., ::-1]])),
    "1% scale": Fault(None, lambda _, __, y: y.astype("float64") * 1.01),
    "transposed": Fault(None, lambda _, __, y: y.swapaxes(-1, -2).reshape(y.shape)),
    "shifted": Fault(None, lambda _, __, y: np.roll(y, 1, -1)),
    "one channel negated": Fault(None, lambda _, __, y: with_part(y, y.shape[-1] // 2, -y[..., y.shape[-1] // 2])),
    "tail tile unwritten": Fault(None, lambda _, __, y: with_part(y, slice(-3, None), 0)),
    "saturated": Fault(None, lambda _, __, y: y.clip(-0.7 * abs(y).max(), 0.7 * abs(y).max())),
    "flushed to zero": Fault(None, lambda _, __, y: np.where(abs(y) < np.quantile(abs(y), 0.2), 0, y)),
    "one NaN": Fault(None, lambda _, __, y: one_nan(y)),
}
