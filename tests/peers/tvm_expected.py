"""The expected result of a drawn use of an op: TVM's own on the CPU, or NumPy's or PyTorch's where TVM has none."""

import numpy as np
import torch
from tvm_support import run_tvm


def attention_by_sequence(settings, q, k, v, starts):
    is_causal, window = settings
    place = np.arange(starts[-1])
    sequence, behind = np.searchsorted(starts, place, "right"), place[:, None] - place
    seen = (sequence[:, None] == sequence) & ((behind >= 0) | (not is_causal)) & (behind < (window or starts[-1]))
    q, k, v = (torch.tensor(each).transpose(1, 2) for each in (q, k, v))
    result = torch.nn.functional.scaled_dot_product_attention(q, k, v, torch.tensor(seen), enable_gqa=True)
    return result.transpose(1, 2).numpy()


# TVM 0.27 has no lowering for these.
WITHOUT_TVM = {
    "ewise_fma": lambda _, x, y, z: x * y + z,
    "wrap_param": lambda dtype, x: x.astype(dtype),
    "nn.pixel_shuffle": lambda factor, x: torch.pixel_shuffle(torch.tensor(x), factor).numpy(),
    "nn.attention_var_len": attention_by_sequence,
}


def expected(name, draw, module):
    if name in WITHOUT_TVM:
        return [WITHOUT_TVM[name](draw.settings, *draw.inputs.values())]
    return run_tvm(module, draw.inputs)


def as_declared(name, module, results):
    """The graph declares a row for every box, and its lowering cuts off those that hold none."""
    if name != "vision.all_class_non_max_suppression":
        return results
    rows = int(module["main"].ret_ty.fields[0].shape[0])
    return [np.pad(results[0], [(0, rows - len(results[0])), (0, 0)]), results[1]]


def tolerance_for(text):
    return 1e-2 if "float16" in text else 2e-5
