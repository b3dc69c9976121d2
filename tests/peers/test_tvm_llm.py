"""Small language models in MLC-LLM's style prefill and decode as they do on TVM's own runtime."""

import json

import numpy as np
import pytest
import tvm
from tvm import relax, tirx
from tvm.relax.frontend import nn
from tvm.relax.frontend.nn.llm.kv_cache import PagedKVCache, RopeMode, TIRPagedKVCache
from tvm.script import tirx as T
from tvm_support import CPU, assay, assert_close, legalized, planned, run_assay, save, virtual_machine

LAYERS, HEADS, KV_HEADS, SIZE, VOCABULARY, WINDOW = (
    2,
    4,
    2,
    16,
    50,
    7,
)
HIDDEN = HEADS * SIZE
CAPACITIES = {
    "max_batch_size": 4,
    "max_total_seq_len": 256,
    "prefill_chunk_size": 64,
    "page_size": 16,
    "support_sliding_window": 0,
}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
VARIANTS = {
    "llama": {},
    "llama3": {"rope_scaling": LLAMA3},
    "gptj": {"rope_scaling": {"rope_type": "gptj"}, "rotary_dim": SIZE // 2},
    "inline": {"rope_mode": RopeMode.INLINE},
    "positions": {"rope_mode": RopeMode.NONE},
    "sliding": {"attn_kind": ["mha_sliding", "mha"]},
    "half": {"dtype": "float16"},
}
# The sequences of each step, and how many tokens each adds. A prompt comes in two chunks, and crosses a page.
STEPS = [
    ("prefill", [0], [5]),
    ("prefill", [0], [4]),
    ("decode", [0], [1]),
    ("prefill", [1, 0], [3, 6]),
    ("decode", [0, 1], [1, 1]),
]
# Only decoding passes the window: TVM's prefill for the CPU reads an unwritten maximum if it masks the first row.
SLIDING_STEPS = [("prefill", [0], [3])] * 2 + [("decode", [0], [1])] * 5


class Layer(nn.Module):
    def __init__(self):
        self.norm = nn.RMSNorm(HIDDEN, -1, 1e-5, bias=False)
        self.qkv = nn.Linear(HIDDEN, (HEADS + 2 * KV_HEADS) * SIZE, bias=False)
        self.out = nn.Linear(HIDDEN, HIDDEN, bias=False)
        self.gate_up = nn.Linear(HIDDEN, 2 * HIDDEN, bias=False)

    def forward(self, x, cache, number):
        batch, length, _ = x.shape
        qkv = self.qkv(self.norm(x)).reshape(batch, length, HEADS + 2 * KV_HEADS, SIZE)
        x += self.out(cache.attention_with_fused_qkv(number, qkv, HEADS, SIZE**-0.5).reshape(batch, length, HIDDEN))
        gate, up = nn.split(self.gate_up(x), 2, axis=-1)
        return x + nn.silu(gate) * up


class Model(nn.Module):
    def __init__(self, variant):
        self.variant = variant
        self.embedding = nn.Embedding(VOCABULARY, HIDDEN)
        self.positions = nn.Embedding(64, HIDDEN)
        self.layers = nn.ModuleList([Layer() for _ in range(LAYERS)])
        self.head = nn.Linear(HIDDEN, VOCABULARY, bias=False)

    def prefill(self, tokens: nn.Tensor, cache: PagedKVCache):
        x = self.embedding(tokens)
        if self.variant.get("rope_mode") == RopeMode.NONE:
            x += self.positions(cache.get_query_positions(x.shape[0] * x.shape[1])).reshape(*x.shape)
        for number, layer in enumerate(self.layers):
            x = layer(x, cache, number)
        return self.head(x), cache

    def decode(self, tokens: nn.Tensor, cache: PagedKVCache):
        return self.prefill(tokens, cache)

    def create_cache(self, max_batch_size, max_total_seq_len, prefill_chunk_size, page_size, support_sliding_window):
        settings = {
            "attn_kind": "mha",
            "rope_mode": RopeMode.NORMAL,
            "rope_scaling": {},
            "rotary_dim": SIZE,
            "dtype": "float32",
        }
        return TIRPagedKVCache(
            max_batch_size=max_batch_size,
            max_total_seq_len=max_total_seq_len,
            prefill_chunk_size=prefill_chunk_size,
            page_size=page_size,
            support_sliding_window=support_sliding_window,
            layer_partition=relax.ShapeExpr([0, LAYERS]),
            num_hidden_layers=LAYERS,
            num_attention_heads=HEADS,
            num_key_value_heads=KV_HEADS,
            qk_head_dim=SIZE,
            v_head_dim=SIZE,
            mla_original_qk_head_dim=0,
            mla_original_v_head_dim=0,
            rope_scale=1,
            rope_theta=10000,
            rope_ext_factors=relax.prim_value(0),
            enable_disaggregation=False,
            target=CPU,
            layer_sliding_window_size=WINDOW,
            **settings | self.variant,
        )


def export(model, state_type, creator):
    def method(shape):
        return {
            "tokens": nn.spec.Tensor(shape, "int32"),
            "cache": nn.spec.Object(object_type=state_type),
            "$": {"param_mode": "packed", "effect_mode": "none"},
        }

    creator = creator | {"$": {"param_mode": "none", "effect_mode": "none"}}
    spec = {"prefill": method([1, "length"]), "decode": method(["batch", 1]), "create_cache": creator}
    module, parameters = model.export_tvm(spec=spec)
    random = np.random.default_rng(1)
    weights = [
        (random.standard_normal([int(size) for size in each.shape]) / np.sqrt(int(each.shape[-1]))).astype(each.dtype)
        for _, each in parameters
    ]
    return module, weights


def compare(folder, module, weights, capacities, steps, tolerance):
    """Runs the steps on TVM, with the host's calls, and on assay at three stages."""
    random = np.random.default_rng(2)
    builtin = {
        name: tvm.get_global_func(f"vm.builtin.kv_state_{name}")
        for name in ("add_sequence", "begin_forward", "end_forward")
    }
    machine = virtual_machine(module)
    cache = machine["create_cache"](*[tvm.runtime.ShapeTuple([size]) for size in capacities.values()])
    arguments = {f"{name}_1": [size] for name, size in capacities.items()}  # the plain name is that of the size
    plan = [{"name": "cache", "func": "create_cache", "args": arguments}]
    for sequence in {each for _, sequences, _ in steps for each in sequences}:
        builtin["add_sequence"](cache, sequence)
    expected = []
    for number, (function, sequences, lengths) in enumerate(steps):
        shape = (1, sum(lengths)) if function == "prefill" else (len(lengths), 1)
        tokens = random.integers(VOCABULARY, size=shape, dtype=np.int32)
        save(folder, {f"tokens{number}": tokens})
        builtin["begin_forward"](cache, tvm.runtime.ShapeTuple(sequences), tvm.runtime.ShapeTuple(lengths))
        logits, _ = machine[function](tvm.runtime.tensor(tokens), cache, [tvm.runtime.tensor(w) for w in weights])
        builtin["end_forward"](cache)
        expected.append(logits.numpy())
        plan.append({"func": function, "args": {"tokens": f"tokens{number}.npy", "cache": "$cache"}})
        if function == "prefill" and len(sequences) > 1:
            plan[-1] |= {"sequences": sequences, "lengths": lengths}
    (folder / "plan.json").write_text(json.dumps({"steps": plan}))

    inputs = {f"packed_params.{number}": weight for number, weight in enumerate(weights)}
    stages = {"graph": module, "legalized": legalized(module), "planned": planned(legalized(module))}
    for stage, staged in stages.items():
        outputs = run_assay(folder / stage, staged.script(show_meta=True), inputs, "--plan", folder / "plan.json")
        for (_, ours), theirs in zip(outputs, expected, strict=True):
            assert_close(ours, theirs, tolerance)
        theirs = folder / stage / "tvm"
        for number, ((name, _), logits) in enumerate(zip(outputs, expected, strict=True)):
            save(theirs / f"step{number + 1}", {name: logits})
        assay("diff", folder / stage / "golden", theirs)
        # With no plan, the state comes from the function that creates it.
        alone = run_assay(
            folder / f"{stage}-alone",
            staged.script(show_meta=True),
            inputs | {"tokens": np.load(folder / "tokens0.npy")},
            "--func",
            "prefill",
        )
        assert_close(alone[0][1], expected[0], tolerance)


@pytest.mark.parametrize("variant", VARIANTS)
def test_paged_cache(variant, tmp_path):
    model = Model(VARIANTS[variant])
    model.to(VARIANTS[variant].get("dtype", "float32"))
    module, weights = export(model, PagedKVCache, dict.fromkeys(CAPACITIES, int))
    steps = SLIDING_STEPS if variant == "sliding" else STEPS
    compare(tmp_path, module, weights, CAPACITIES, steps, 2e-2 if variant == "half" else 1e-4)


HISTORY = 3


@T.prim_func(s_tir=True)
def get_state(storage: T.handle, slots: T.handle, history: T.handle, out: T.handle):
    capacity, batch = T.int64(), T.int64()
    states = T.match_buffer(storage, (capacity, HISTORY, HIDDEN))
    slot = T.match_buffer(slots, (batch,), "int32")
    step = T.match_buffer(history, (batch,), "int32")
    rows = T.match_buffer(out, (batch, HIDDEN))
    for i, j in T.grid(batch, HIDDEN):
        rows[i, j] = states[slot[i], step[i], j]


@T.prim_func(s_tir=True)
def set_state(storage: T.handle, slots: T.handle, history: T.handle, new: T.handle):
    capacity, batch = T.int64(), T.int64()
    states = T.match_buffer(storage, (capacity, HISTORY, HIDDEN))
    slot = T.match_buffer(slots, (batch,), "int32")
    step = T.match_buffer(history, (batch,), "int32")
    rows = T.match_buffer(new, (batch, HIDDEN))
    for i, j in T.grid(batch, HIDDEN):
        states[slot[i], (step[i] + 1) % HISTORY, j] = rows[i, j]


class Recurrent(nn.Module):
    def __init__(self):
        self.embedding = nn.Embedding(VOCABULARY, HIDDEN)
        self.layers = nn.ModuleList([nn.Linear(HIDDEN, HIDDEN) for _ in range(LAYERS)])

    def prefill(self, tokens: nn.Tensor, cache: nn.Object):
        emit = relax.BlockBuilder.current().emit
        x = nn.sum(self.embedding(tokens), axis=1)
        state = cache._expr
        for number, layer in enumerate(self.layers):
            where = [relax.prim_value(number), relax.prim_value(0)]
            old = emit(relax.call_dps_packed("vm.builtin.rnn_state_get", [state, *where], x._expr.ty))
            x = nn.tanh(layer(x) + nn.Tensor(_expr=old))
            state = emit(
                relax.call_pure_packed("vm.builtin.rnn_state_set", state, *where, x._expr, ty_args=relax.AnyType())
            )
        return x, nn.Object(_expr=state, _name="state")

    def decode(self, tokens: nn.Tensor, cache: nn.Object):
        return self.prefill(tokens, cache)

    def create_cache(self, max_batch_size: tirx.Var):
        add = relax.BlockBuilder.current().add_func
        call = relax.call_pure_packed(
            "vm.builtin.rnn_state_create",
            *map(relax.prim_value, (LAYERS, max_batch_size, HISTORY)),
            [add(get_state.without_attr("global_symbol"), "get_state")],
            [add(set_state.without_attr("global_symbol"), "set_state")],
            [relax.const(np.linspace(-1, 1, HIDDEN, dtype=np.float32))],
            ty_args=relax.AnyType(),
        )
        return nn.Object(_expr=call, _name="state")


def test_rnn_state(tmp_path):
    module, weights = export(Recurrent(), nn.Object, {"max_batch_size": int})
    steps = [("prefill", [0], [5]), ("decode", [0], [1]), ("decode", [0, 1], [1, 1]), ("decode", [0, 1], [1, 1])]
    compare(tmp_path, module, weights, {"max_batch_size": 4}, steps, 1e-5)
