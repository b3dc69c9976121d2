// Matrix instructions, each against plain loops.
#include "tests/kernels.h"

namespace assay::test {
namespace {

// y = a @ b, with `a` of m by k and `b` given transposed, as n by k.
void check_product(int m, int n, int k, DType operands, DType sums, const std::string& body) {
  Random random(m + n + k);
  Numbers a, b, y(static_cast<size_t>(m) * n);
  for (int i = 0; i < m * k; ++i) a.push_back(static_cast<double>(random.between(-7, 7)));
  for (int i = 0; i < n * k; ++i) b.push_back(static_cast<double>(random.between(-7, 7)));
  for (int i = 0; i < m * n * k; ++i) y[i / k] += a[i / k / n * k + i % k] * b[i / k % n * k + i % k];
  const std::string program = prim_func(
      fmt::format("a: T.Buffer(({0}, {2}), '{3}'), b: T.Buffer(({1}, {2}), '{3}'), y: T.Buffer(({0}, {1}), '{4}')", m,
                  n, k, name_of(operands), name_of(sums)),
      body);
  const Tensors inputs = {{"a", make(operands, {m, k}, a)}, {"b", make(operands, {n, k}, b)}};
  CHECK(output(program, inputs) == y);
  CHECK(output(program, inputs, {.precision = Precision::F64}) == y);
}

const std::string kWmma = R"(
fa = T.alloc_buffer((8, 32), "float16", scope="wmma.matrix_a")
fb = T.alloc_buffer((32, 32), "float16", scope="wmma.matrix_b")
fc = T.alloc_buffer((256,), "float16", scope="wmma.accumulator")
for ty in T.thread_binding(2, thread="threadIdx.y"):
    for tx in range(1):
        T.tvm_fill_fragment(fc.data, 8, 32, 16, 0, T.float32(0))
        for k in range(2):
            T.tvm_load_matrix_sync(fa.data, 8, 32, 16, k, T.address_of(a[ty * 8, k * 16]), 32, "row_major")
            T.tvm_load_matrix_sync(fb.data, 8, 32, 16, k, T.tvm_access_ptr(T.type_annotation("float16"), b.data, k * 16, 1024, 1), 32, "col_major")
            T.tvm_mma_sync(fc.data, 0, fa.data, k, fb.data, k, fc.data, 0)
        T.tvm_store_matrix_sync(fc.data, 8, 32, 16, 0, T.address_of(y[ty * 8, 0]), 32, "row_major"))";

}  // namespace

TEST_CASE("wmma runs once for each warp") {
  check_product(16, 32, 32, DType::F16, DType::F16, kWmma);
  check_product(16, 32, 32, DType::F16, DType::F16,
                replaced(kWmma, "range(1)", "T.thread_binding(32, thread='threadIdx.x')"));
}

TEST_CASE("a matrix instruction sums in float32 and rounds once") {
  // In float16, 2048 + 1 is 2048. The first instruction adds fifteen ones, to 2064, and the second sixteen.
  Numbers a(16 * 32, 1);
  a[0] = 2048;
  const Tensors inputs = {{"a", make(DType::F16, {16, 32}, a)}, {"b", make(DType::F16, {32, 32}, Numbers(1024, 1))}};
  CHECK(
      output(prim_func(
                 "a: T.Buffer((16, 32), 'float16'), b: T.Buffer((32, 32), 'float16'), y: T.Buffer((16, 32), 'float16')",
                 kWmma),
             inputs)[0] == 2080);
}

TEST_CASE("simdgroup matrices") {
  check_product(8, 8, 8, DType::F32, DType::F32, R"(
f = T.alloc_buffer((192,), scope="metal.simdgroup")
T.make_filled_simdgroup_matrix(f.data, 2, T.float32(0), 8, 8)
T.simdgroup_load(f.data, 0, a.data, 8, 8, 8, T.bool(False))
T.metal.simdgroup_load(f.data, 1, b.data, 8, 8, 8, T.bool(True))
T.simdgroup_multiply_accumulate(f.data, 2, f.data, 0, f.data, 1, f.data, 2)
T.simdgroup_store(f.data, 2, y.data, 8, 8, 8, T.bool(False)))");
}

TEST_CASE("dp4a") {
  const std::string body = R"(
for i, j in T.grid(2, 3):
    y[i, j] = T.call_pure_extern("__dp4a", a[i, 0:4], b[j, 0:4], T.dp4a(a[i, 4:8], b[j, 4:8]), dtype="int32"))";
  check_product(2, 3, 8, DType::I8, DType::I32, body);
}

TEST_CASE("ldmatrix, mma and cp.async on the registers of a warp") {
  // K elements make 32 bytes, and H half of that.
  const std::string body = R"(
tx = T.launch_thread("threadIdx.x", 32)
s = T.alloc_shared((16 * K,), "TYPE")
ra = T.alloc_local((H,), "TYPE")
rb = T.alloc_local((H,), "TYPE")
rc = T.alloc_local((8,), "SUM")
T.ptx_cp_async("TYPE", s.data, tx * H, a.data, tx * H, 16)
T.ptx_commit_group()
T.ptx_wait_group(0)
T.mma_fill("SUM", 8, rc.data, 0)
T.ptx_ldmatrix("TYPE", False, 4, ".b16", ra.data, 0, s.data, tx % 16 * K + tx // 16 * H)
T.ptx_ldmatrix("TYPE", False, 4, ".b16", rb.data, 0, b.data, (tx // 16 * 8 + tx % 8) * K + tx % 16 // 8 * H)
for j in range(2):
    T.ptx_mma("SUM", "SHAPE", "row", "col", "TYPE", "TYPE", "SUM", ra.data, 0, rb.data, j * H // 2, rc.data, j * 4, False)
T.mma_store("SUM", 16, 16, y.data, rc.data, 0, 16))";
  for (const auto& [operands, sums, k] : {std::tuple(DType::F16, DType::F32, 16),
                                          {DType::BF16, DType::F32, 16},
                                          {DType::I8, DType::I32, 32},
                                          {DType::F8E4M3, DType::F32, 32},
                                          {DType::I4, DType::I32, 64}}) {
    std::string text = fmt::format("K = {}\nH = K // 2{}", k, replaced(body, "SHAPE", fmt::format("m16n8k{}", k)));
    text = replaced(text, "TYPE", std::string(name_of(operands)));
    text = replaced(text, "SUM", std::string(name_of(sums)));
    check_product(16, 16, k, operands, sums, text);
  }
}

TEST_CASE("a transposing ldmatrix gives each lane a pair from a column") {
  const Numbers y = output(prim_func("x: T.Buffer((64,), 'float16'), y: T.Buffer((64,), 'float16')", R"(
tx = T.launch_thread("threadIdx.x", 32)
T.ptx_legacy.ldmatrix(True, 1, ".b16", y.data, tx * 2, x.data, tx * 8))"),
                           input(counting(64), DType::F16));
  for (int i = 0; i < 64; ++i) CHECK(y[i] == i % 8 * 8 + i / 8);
}

}  // namespace assay::test
