"""One application of a MIL op, and the seeded draws that its generator makes."""

import logging
from dataclasses import dataclass, field

import numpy as np

logging.getLogger("coremltools").setLevel(logging.CRITICAL)
import coremltools as ct  # noqa: E402
from coremltools.converters.mil import Builder as mb  # noqa: E402
from coremltools.converters.mil.mil import Function, types  # noqa: E402
from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry  # noqa: E402

TARGETS = {15: ct.target.iOS15, 16: ct.target.iOS16, 17: ct.target.iOS17, 18: ct.target.iOS18}
GENERATORS = {}


def covers(*ops):
    """Registers a function from a Draw to a Case. It is called for each of the ops, in each opset that has it."""

    def register(generator):
        GENERATORS.update(dict.fromkeys(ops, generator))
        return generator

    return register


def opsets_of(op):
    return [number for number, target in TARGETS.items() if target in SSAOpRegistry.core_ops[op]]


@dataclass
class Case:
    op: str
    opset: int
    operands: dict
    inputs: tuple  # the operands that are fed when it runs; the others are constants
    expected: list = field(default_factory=list)


def widened(value):
    if isinstance(value, tuple):
        return tuple(widened(each) for each in value)
    return value.astype("float32") if getattr(value, "dtype", None) == np.float16 else value


def inferred(op, opset, operands):
    """coremltools' own answer. It is fed float32, since in float16 it also sums in float16."""
    with Function({}, opset_version=TARGETS[opset]):
        result = getattr(mb, op)(**{key: widened(value) for key, value in operands.items()})
    results = result if isinstance(result, list | tuple) else [result]
    if hasattr(results[0].op, "materialized_val_inference"):
        values = results[0].op.materialized_val_inference()
        return list(values) if isinstance(values, tuple) else [values]
    return [each.val for each in results]


class Draw:
    def __init__(self, op, opset, dtype, seed):
        self.op, self.opset, self.dtype = op, opset, np.dtype(dtype)
        self.rng = np.random.default_rng([seed, opset, self.dtype.itemsize, *op.encode()])

    def int(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def ints(self, low, high, *shape, dtype="int32"):
        return self.rng.integers(low, np.add(high, 1), shape).astype(dtype)

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def flag(self):
        return self.pick(False, True)

    def shape(self, least_rank=1, most_rank=4, least=1, most=4):
        return [self.int(least, most) for _ in range(self.int(least_rank, most_rank))]

    def axis(self, x):
        return self.int(-x.ndim, x.ndim - 1)

    def axes(self, x):
        chosen = self.rng.permutation(x.ndim)[: self.int(1, x.ndim)]
        return [int(axis) - x.ndim * self.flag() for axis in sorted(chosen)]

    def real(self, *shape, low=-3.0, high=3.0):
        return self.rng.uniform(low, high, shape).astype(self.dtype)

    def number(self, low, high):
        return self.real(low=low, high=high)[()]

    def distinct(self, *shape):
        return ((self.rng.permutation(int(np.prod(shape))).reshape(shape) - 7) / 4).astype(self.dtype)

    def any(self, *shape):
        return self.ints(-9, 9, *shape) if self.int(0, 3) == 0 else self.real(*shape)

    def packed(self, name, *shape):
        """Integers of a type that NumPy lacks, marked as coremltools expects."""
        builtin = types.string_to_builtin(name)
        limits = types.type_mapping.builtin_to_range(builtin)
        return self.ints(limits.low, limits.high, *shape).astype(types.nptype_from_builtin(builtin))

    def some(self, **optional):
        """About two in three of these operands, so that defaults get their turn."""
        return {key: value for key, value in optional.items() if self.int(0, 2) > 0}

    def case(self, inputs="x", expected=None, **operands):
        if expected is None:
            expected = inferred(self.op, self.opset, operands)
        results = expected if isinstance(expected, list | tuple) else [expected]
        results = [np.asarray(each.detach() if hasattr(each, "detach") else each) for each in results]
        return Case(self.op, self.opset, operands, tuple(inputs.split()), results)


def add_op(case, feed):
    """Adds the case to the program being built. `feed(name, array)` gives the variable of an input."""

    def operand(key, value):
        if key not in case.inputs:
            return value
        if isinstance(value, tuple):
            return tuple(feed(f"{key}{i}", part) for i, part in enumerate(value))
        return feed(key, value)

    result = getattr(mb, case.op)(**{key: operand(key, value) for key, value in case.operands.items()})
    return list(result) if isinstance(result, list | tuple) else [result]


def inputs_of(case):
    found = {}
    for key in case.inputs:
        value = case.operands[key]
        found |= {f"{key}{i}": part for i, part in enumerate(value)} if isinstance(value, tuple) else {key: value}
    return {key: np.asarray(value) for key, value in found.items()}


def spec_of(array):
    return mb.TensorSpec(array.shape or (1,), types.numpy_type_to_builtin_type(array.dtype))


def allowance(expected, dtype):
    """For each element: one rounding to `dtype`, and the float32 noise of the reference and of a sum."""
    if np.dtype(dtype).kind != "f":
        return np.zeros(expected.shape)
    size = np.abs(np.nan_to_num(expected.astype("float64"), posinf=0, neginf=0))
    return size * np.finfo(dtype).eps / 2 + np.finfo(dtype).smallest_subnormal + 2e-6 * size.max(initial=0)
