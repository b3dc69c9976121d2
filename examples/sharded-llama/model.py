# One Llama layer over five tokens, whole and sharded. Width 32, four heads of 8, 64 hidden units, 40 words.
#
#   assay run model.py --func whole --seed 1 -o whole
#   assay run model.py --func sharded --ranks 2 --dim heads=2 --seed 1 -o halves
#   assay run model.py --func sharded --ranks 4 --dim heads=1 --seed 1 -o quarters
#
# A rank holds `heads` of the heads and the same share of the hidden units and the words: rows of qkv, gate, up and
# words, and columns of output and down. Under --seed the shards are made up on their own, so only real shards of one
# set of weights give the results of `whole`.
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def rotate(x_handle: T.handle, y_handle: T.handle):
        heads = T.int64()
        x = T.match_buffer(x_handle, (heads, 5, 8))
        y = T.match_buffer(y_handle, (heads, 5, 8))
        for h, t, j in T.grid(heads, 5, 8):
            angle: T.let[T.float32] = T.Cast("float32", t) * T.pow(T.float32(0.1), T.Cast("float32", j % 4))
            partner: T.let[T.float32] = T.if_then_else(j < 4, -x[h, t, j + 4], x[h, t, j - 4])
            y[h, t, j] = T.cos(angle) * x[h, t, j] + T.sin(angle) * partner

    @T.prim_func(private=True, s_tir=True)
    def causal_mask(mask: T.Buffer((5, 5))):
        for query, key in T.grid(5, 5):
            mask[query, key] = T.Select(key <= query, T.float32(0), T.float32("-inf"))

    @R.function
    def attention(
        x: R.Tensor((5, 32), "float32"),
        gain: R.Tensor((32,), "float32"),
        qkv: R.Tensor(("heads", 24, 32), "float32"),
        output: R.Tensor((32, "heads * 8"), "float32"),
    ):
        heads = T.int64()
        cls = Module
        parts = R.split(R.matmul(R.nn.rms_norm(x, gain), R.permute_dims(qkv, [0, 2, 1])), 3, axis=2)
        queries = R.call_tir(cls.rotate, (parts[0],), out_ty=R.Tensor((heads, 5, 8), "float32"))
        keys = R.call_tir(cls.rotate, (parts[1],), out_ty=R.Tensor((heads, 5, 8), "float32"))
        scores = R.multiply(R.matmul(queries, R.permute_dims(keys, [0, 2, 1])), R.const(0.35355339, "float32"))
        mask = R.call_tir(cls.causal_mask, (), out_ty=R.Tensor((5, 5), "float32"))
        attended = R.permute_dims(R.matmul(R.nn.softmax(R.add(scores, mask)), parts[2]), [1, 0, 2])
        return R.matmul(R.reshape(attended, R.shape([5, heads * 8])), R.permute_dims(output))

    @R.function
    def feed_forward(
        x: R.Tensor((5, 32), "float32"),
        gain: R.Tensor((32,), "float32"),
        gate: R.Tensor(("hidden", 32), "float32"),
        up: R.Tensor(("hidden", 32), "float32"),
        down: R.Tensor((32, "hidden"), "float32"),
    ):
        normed = R.nn.rms_norm(x, gain)
        hidden = R.multiply(R.nn.silu(R.matmul(normed, R.permute_dims(gate))), R.matmul(normed, R.permute_dims(up)))
        return R.matmul(hidden, R.permute_dims(down))

    @R.function
    def whole(
        x: R.Tensor((5, 32), "float32"),
        gain: R.Tensor((32,), "float32"),
        qkv: R.Tensor((4, 24, 32), "float32"),
        output: R.Tensor((32, 32), "float32"),
        gate: R.Tensor((64, 32), "float32"),
        up: R.Tensor((64, 32), "float32"),
        down: R.Tensor((32, 64), "float32"),
        words: R.Tensor((40, 32), "float32"),
    ):
        cls = Module
        attended = R.add(x, cls.attention(x, gain, qkv, output))
        mixed = R.add(attended, cls.feed_forward(attended, gain, gate, up, down))
        logits = R.matmul(words, R.permute_dims(R.nn.rms_norm(mixed, gain)))
        return logits

    @R.function
    def sharded(
        x: R.Tensor((5, 32), "float32"),
        gain: R.Tensor((32,), "float32"),
        qkv: R.Tensor(("heads", 24, 32), "float32"),
        output: R.Tensor((32, "heads * 8"), "float32"),
        gate: R.Tensor(("heads * 16", 32), "float32"),
        up: R.Tensor(("heads * 16", 32), "float32"),
        down: R.Tensor((32, "heads * 16"), "float32"),
        words: R.Tensor(("heads * 10", 32), "float32"),
    ):
        cls = Module
        attended = R.add(x, R.ccl.allreduce(cls.attention(x, gain, qkv, output), op_type="sum"))
        mixed = R.add(attended, R.ccl.allreduce(cls.feed_forward(attended, gain, gate, up, down), op_type="sum"))
        own_logits = R.matmul(words, R.permute_dims(R.nn.rms_norm(mixed, gain)))
        logits = R.call_dps_packed("runtime.disco.allgather", (own_logits,), out_ty=R.Tensor((40, 5), "float32"))
        return logits
