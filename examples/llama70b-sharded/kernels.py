# The kernels and packed functions that the dump of MLC-LLM's two-device Llama-2-70B decode (September 2023) lacks.
#
#   assay run DUMP --link kernels.py --ranks 2 --seed 1 --dim n=16 -o golden
#
# The meanings are those of mlc_llm/relax_model/llama.py and TVM's legalization rules at that date. n is the length of
# the KV cache, new token included. Steps that TVM generates are rounded to float16 one by one, as there.
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tir as T


@I.ir_module
class Module:
    # ---- Library calls. cuBLAS may have summed in float16, in an order of its own; these sum in float32.

    @R.function
    def fused_relax_matmul2_cublas(x: R.Tensor((1, 1, "k"), "float16"), qkv: R.Tensor(("k", "m"), "float16")):
        return R.matmul(x, qkv)

    @R.function
    def fused_relax_matmul3_cublas(x: R.Tensor((1, 1, "k"), "float16"), gate_up: R.Tensor(("k", "m"), "float16")):
        return R.matmul(x, gate_up)

    # Where the transposition is fused in, its operand comes first.
    @R.function
    def fused_relax_permute_dims_relax_matmul_cublas(
        keys: R.Tensor((1, 64, "n", 128), "float16"), query: R.Tensor((1, 64, 1, 128), "float16")
    ):
        return R.matmul(query, R.permute_dims(keys, [0, 1, 3, 2]))

    @R.function
    def fused_relax_permute_dims_relax_matmul1_cublas(
        output: R.Tensor(("m", "k"), "float16"), x: R.Tensor((1, 1, "k"), "float16")
    ):
        return R.matmul(x, R.permute_dims(output))

    @R.function
    def fused_relax_permute_dims_relax_matmul2_cublas(
        down: R.Tensor(("m", "k"), "float16"), x: R.Tensor((1, 1, "k"), "float16")
    ):
        return R.matmul(x, R.permute_dims(down))

    @R.function
    def fused_relax_permute_dims_relax_matmul3_cublas(
        head: R.Tensor(("m", "k"), "float16"), x: R.Tensor((1, 1, "k"), "float16")
    ):
        return R.matmul(x, R.permute_dims(head))

    # CUTLASS had this epsilon built in, although Llama-2's own is 1e-5.
    @R.function
    def fused_rms_norm1_cutlass(x: R.Tensor((1, 1, 8192), "float16"), gain: R.Tensor((8192,), "float16")):
        return R.nn.rms_norm(x, gain, axes=[-1], epsilon=1e-6)

    # ---- Attention

    # Each head's first half is paired with its second half, at position n - 1.
    @T.prim_func
    def rotary_embedding2(
        x: T.Buffer((1, 1, 64, 128), "float16"),
        cos: T.Buffer((2048, 128), "float16"),
        sin: T.Buffer((2048, 128), "float16"),
        out: T.Buffer((1, 1, 64, 128), "float16"),
        n: T.int64,
    ):
        for h, j in T.grid(64, 128):
            partner = T.if_then_else(j >= 64, x[0, 0, h, j - 64], x[0, 0, h, j + 64] * T.float16(-1))
            out[0, 0, h, j] = cos[n - 1, j] * x[0, 0, h, j] + sin[n - 1, j] * partner

    @T.prim_func
    def rotary_embedding3(
        x: T.Buffer((1, 1, 8, 128), "float16"),
        cos: T.Buffer((2048, 128), "float16"),
        sin: T.Buffer((2048, 128), "float16"),
        out: T.Buffer((1, 1, 8, 128), "float16"),
        n: T.int64,
    ):
        for h, j in T.grid(8, 128):
            partner = T.if_then_else(j >= 64, x[0, 0, h, j - 64], x[0, 0, h, j + 64] * T.float16(-1))
            out[0, 0, h, j] = cos[n - 1, j] * x[0, 0, h, j] + sin[n - 1, j] * partner

    # Each KV head serves eight consecutive query heads.
    @R.function
    def fused_repeat_transpose3(cached: R.Tensor((1, "n", 8, 128), "float16")):
        return R.permute_dims(R.repeat(cached, 8, axis=2), [0, 2, 1, 3])

    # The mask is applied with min, so the largest float16 hides nothing.
    @R.function
    def full() -> R.Tensor((1, 1, 1, "n"), "float16"):
        n = T.int64()
        return R.full(R.shape([1, 1, 1, n]), R.const(65504, "float16"))

    # TVM turns the division by float16(sqrt(128)) into a product with its reciprocal.
    @R.function
    def fused_divide2_maximum1_minimum1_cast3(
        scores: R.Tensor((1, 64, 1, "n"), "float16"), mask: R.Tensor((1, 1, 1, "n"), "float16")
    ):
        scaled = R.multiply(scores, R.const(0.08837890625, "float16"))
        return R.astype(R.minimum(R.maximum(scaled, R.const(-65504, "float16")), mask), "float32")

    @R.function
    def fused_softmax2_cast4(scores: R.Tensor((1, 64, 1, "n"), "float32")):
        return R.astype(R.nn.softmax(scores, axis=-1), "float16")

    # TVM generated this product itself, with a float16 accumulator. Its schedule's order is unknown.
    @T.prim_func
    def matmul1(odds_handle: T.handle, values_handle: T.handle, out: T.Buffer((1, 64, 1, 128), "float16")):
        n = T.int64()
        odds = T.match_buffer(odds_handle, (1, 64, 1, n), "float16")
        values = T.match_buffer(values_handle, (1, 64, n, 128), "float16")
        for h, d, t in T.grid(64, 128, n):
            with T.block("matmul"):
                vh, vd, vt = T.axis.remap("SSR", [h, d, t])
                with T.init():
                    out[0, vh, 0, vd] = T.float16(0)
                out[0, vh, 0, vd] = out[0, vh, 0, vd] + odds[0, vh, 0, vt] * values[0, vh, vt, vd]

    # ---- The rest of a layer

    @R.function
    def take1(table: R.Tensor((32000, 8192), "float16"), ids: R.Tensor((1,), "int32")):
        return R.take(table, ids, axis=0)

    @R.function
    def split2(qkv: R.Tensor((1, 1, 10240), "float16")):
        return R.split(qkv, [8192, 9216], axis=2)

    @R.function
    def add1(x: R.Tensor((1, 1, 8192), "float16"), y: R.Tensor((1, 1, 8192), "float16")):
        return R.add(x, y)

    @R.function
    def fused_split3_silu1_multiply1(gate_up: R.Tensor((1, 1, 57344), "float16")):
        halves = R.split(gate_up, 2, axis=2)
        return R.multiply(R.multiply(halves[0], R.sigmoid(halves[0])), halves[1])

    @R.function
    def cast2(logits: R.Tensor((1, 1, 32000), "float16")):
        return R.astype(logits, "float32")

    # ---- Copies. With one token, the transpositions move only axes of size 1, and the last position is the only one.

    @R.function
    def reshape5(cached: R.Tensor(("n", 8, 128), "float16")):
        return R.expand_dims(cached, 0)

    @R.function
    def reshape9(ids: R.Tensor((1, 1), "int32")):
        return R.reshape(ids, R.shape([1]))

    @R.function
    def reshape10(x: R.Tensor((1, 8192), "float16")):
        return R.reshape(x, R.shape([1, 1, 8192]))

    @R.function
    def fused_reshape11(query: R.Tensor((1, 1, 8192), "float16")):
        return R.reshape(query, R.shape([1, 1, 64, 128]))

    @R.function
    def fused_reshape12(key: R.Tensor((1, 1, 1024), "float16")):
        return R.reshape(key, R.shape([1, 1, 8, 128]))

    @R.function
    def fused_reshape12_squeeze1(value: R.Tensor((1, 1, 1024), "float16")):
        return R.reshape(value, R.shape([1, 8, 128]))

    @R.function
    def squeeze1(key: R.Tensor((1, 1, 8, 128), "float16")):
        return R.squeeze(key, [0])

    @R.function
    def transpose8(query: R.Tensor((1, 1, 64, 128), "float16")):
        return R.permute_dims(query, [0, 2, 1, 3])

    @R.function
    def fused_transpose9_reshape13(heads: R.Tensor((1, 64, 1, 128), "float16")):
        return R.reshape(R.permute_dims(heads, [0, 2, 1, 3]), R.shape([1, 1, 8192]))

    @R.function
    def slice1(x: R.Tensor((1, 1, 8192), "float16")):
        return x
