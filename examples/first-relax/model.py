# n vectors times a matrix of 4-bit weights, eight to a word, with one scale for each row.
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def decode_matmul(
        x_handle: T.handle,
        codes: T.Buffer((16, 4), "uint32"),
        scales: T.Buffer((16,), "float16"),
        y_handle: T.handle,
    ):
        n = T.int64()
        x = T.match_buffer(x_handle, (n, 32), "float16")
        y = T.match_buffer(y_handle, (n, 16), "float16")
        weight = T.sblock_alloc_buffer((16, 32), "float16")
        for j, k in T.grid(16, 32):
            with T.sblock("decode"):
                vj, vk = T.axis.remap("SS", [j, k])
                nibble: T.let[T.uint32] = T.bitwise_and(
                    T.shift_right(codes[vj, vk // 8], T.Cast("uint32", vk % 8 * 4)), T.uint32(15)
                )
                weight[vj, vk] = (T.Cast("float16", nibble) - T.float16(7)) * scales[vj]
        for i, j, k in T.grid(n, 16, 32):
            with T.sblock("matmul"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    y[vi, vj] = T.float16(0)
                y[vi, vj] = y[vi, vj] + x[vi, vk] * weight[vj, vk]

    @R.function
    def main(x: R.Tensor(("n", 32), "float16"), codes: R.Tensor((16, 4), "uint32"), scales: R.Tensor((16,), "float16")):
        n = T.int64()
        cls = Module
        with R.dataflow():
            projected = R.call_tir(cls.decode_matmul, (x, codes, scales), out_ty=R.Tensor((n, 16), "float16"))
            activated = R.nn.silu(projected)
            R.output(activated)
        return activated
