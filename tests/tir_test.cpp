// TIR outside threads: spellings, intrinsics, vectors, control flow and aliases.
#include <cmath>

#include "parsers/tvm/tir/intrinsics.h"
#include "tests/kernels.h"

namespace assay::test {
namespace {

const std::string kFour = "x: T.Buffer((4,)), y: T.Buffer((4,))";
const Tensors kX = input({1, 2, 3, 4});

Numbers of_four(const std::string& body) { return output(prim_func(kFour, body), kX); }

// `expression` of a = x[i], which is of `dtype`, as a float64.
Numbers mapped(const std::string& expression, const Numbers& x, DType dtype = DType::F32,
               const RunOptions& options = {}) {
  return output(
      prim_func(fmt::format("x: T.Buffer(({0},), '{1}'), y: T.Buffer(({0},), 'float64')", x.size(), name_of(dtype)),
                fmt::format("for i in range({}):\n    a = x[i]\n    y[i] = {}", x.size(), expression)),
      input(x, dtype), options);
}

}  // namespace

TEST_CASE("arithmetic intrinsics") {
  CHECK(mapped("T.popcount(a)", {0, 7, -1}, DType::I16) == Numbers{0, 3, 16});
  CHECK(mapped("T.clz(a)", {0, 1, 255, -1}, DType::I32) == Numbers{32, 31, 24, 0});
  CHECK(mapped("T.ceildiv(a, 4)", {0, 1, 4, 5}, DType::I32) == Numbers{0, 1, 1, 2});
  CHECK(mapped("T.hypot(a, 4.0)", {3, -3}) == Numbers{5, 5});
  CHECK(mapped("T.copysign(2.0, a)", {-0.0, 3}) == Numbers{-2, 2});
  CHECK(mapped("T.atan2(a, -1.0)", {1})[0] == static_cast<float>(3 * M_PI / 4));
  CHECK(mapped("T.ldexp(a, -149)", {1, 0x1p100}) == Numbers{0x1p-149, 0x1p-49});
  CHECK(mapped("T.nextafter(a, 2.0)", {0, 1, 2, 4, -1}) ==
        Numbers{0x1p-149, 1 + 0x1p-23, 2, 4 - 0x1p-22, -1 + 0x1p-24});
  CHECK(mapped("T.isnan(a) + 2 * T.isinf(a) + 4 * T.isfinite(a)", {NAN, -INFINITY, 1}) == Numbers{1, 2, 4});
  CHECK(mapped("T.max(a, T.min_value('float16'))", {-INFINITY}, DType::F16) == Numbers{-65504});
  CHECK(mapped("T.q_multiply_shift(a, 1610612736, 31, -1)", {4, 12, -4}, DType::I32) == Numbers{2, 5, -1});
  CHECK(mapped("T.Let(b * b, where={b: a + 1})", {1, 2}) == Numbers{4, 9});
  CHECK(mapped("T.any(a < 1, a > 3, a == 2)", {0, 1, 2, 4}) == Numbers{1, 0, 1, 1});
  // The product is 1 + 2^-11 + 2^-24, a tie in float32, which the tiny addend must break.
  CHECK(mapped("T.fma(a, a, T.float32(1e-30))", {1 + 0x1p-12}) == Numbers{1 + 0x1p-11 + 0x1p-23});
  CHECK(mapped("a * a + T.float32(1e-30)", {1 + 0x1p-12}) == Numbers{1 + 0x1p-11});
}

TEST_CASE("narrow types round and wrap at each operation") {
  CHECK(mapped("T.Cast('bfloat16', a) + T.bfloat16(1)", {256, 258}) == Numbers{256, 260});
  CHECK(mapped("T.Cast('float8_e4m3fn', a)", {17, 19, 0.001}) == Numbers{16, 20, 0x1p-9});
  CHECK(mapped("T.Cast('e5m2_float8', a)", {9, 1e6}) == Numbers{8, INFINITY});
  CHECK(mapped("T.Cast('float4_e2m1fn', a)", {0.25, 0.75, 2.5, 5, -100}) == Numbers{0, 1, 2, 4, -6});
  CHECK(mapped("T.Cast('int4', a) + T.Cast('int4', 1)", {7, 9}, DType::I32) == Numbers{-8, -6});
}

TEST_CASE("T.round asks which way ties go only if a tie reaches a result") {
  CHECK(mapped("T.round(a)", {0.4, 1.5, -2.6}) == Numbers{0, 2, -3});
  CHECK(mapped("T.Select(a < 2, T.round(a), 9.0)", {1.5, 2.5}) == Numbers{2, 9});
  CHECK(mapped("T.round(a)", {2.5, -0.5}, DType::F32, {.assumptions = {"round=away"}}) == Numbers{3, -1});
  CHECK(mapped("T.round(a)", {2.5, -0.5}, DType::F32, {.assumptions = {"round=even"}}) == Numbers{2, 0});
  const std::string asked = failure(prim_func(kFour, "for i in range(4):\n    y[i] = T.round(x[i] / 2.0)"), kX);
  CHECK_HAS(asked, "bad input: model:4:16");
  CHECK_HAS(asked, "--assume round=even");
  CHECK(of_four("for i in range(4):\n    with T.block('old'):\n        y[i] = T.round(x[i] / 2.0)") ==
        Numbers{1, 1, 2, 2});
}

TEST_CASE("vectors") {
  CHECK(of_four("y[0:4] = x[0:4] * T.Broadcast(T.float32(2), 4) + T.Cast('float32x4', T.Ramp(0, 10, 4))") ==
        Numbers{2, 14, 26, 38});
  CHECK(of_four("for i in range(2):\n    y[i * 2:i * 2 + 2] = x[i:i + 4:2]") == Numbers{1, 3, 2, 4});
  CHECK(of_four("v: T.float32x2 = x[2:4]\ny[0:4] = T.Shuffle([x[0:2], v], [3, 0, 2, 0])") == Numbers{4, 1, 3, 1});
  CHECK(of_four("y[0:4] = T.vectorcombine('float32x4', T.vectorhigh('float32x2', x[0:4]), x[0:2])") ==
        Numbers{3, 4, 1, 2});
  CHECK(of_four("y[0:4] = x[0:4]\ny[0:4] = y[T.Ramp(3, -1, 4)]") == Numbers{4, 3, 2, 1});
  CHECK(of_four("p = T.alloc_buffer((2,), 'float32x2')\np[1] = x[0:2]\np[0] = x[2:4]\ny[0:4] = p[0:2]") ==
        Numbers{3, 4, 1, 2});
  CHECK(of_four(R"(
y[0:4] = T.Broadcast(T.float32(0), 4)
y.vstore([T.Ramp(2, 1, 4)], x.vload([T.Ramp(0, 1, 4)]), predicate=T.get_active_lane_mask("uint1x4", 2, 4)))") ==
        Numbers{0, 0, 1, 2});
  CHECK(mapped("T.reinterpret('uint32', T.Cast('float16x2', T.Shuffle([a, -a], [0, 1])))", {1}) == Numbers{0xBC003C00});
  CHECK(mapped("T.Shuffle([T.reinterpret('int8x4', a)], [2])", {0x00FE0000}, DType::I32) == Numbers{-2});
  CHECK_HAS(failure(prim_func(kFour, "y[0:4] = x[0:4] + x[0:2]"), kX),
            "this has 2 lanes, and what it is combined with has 4");
  CHECK(of_four(
            "T.store(y.data, T.ramp(0, 1, 4), T.load('float32x4', x.data, T.ramp(3, -1, 4)), T.broadcast(True, 4))") ==
        Numbers{4, 3, 2, 1});
  CHECK_HAS(failure(prim_func(kFour, "y[0:4] = x[1:5]"), kX), "load of x[4] is out of bounds");
}

TEST_CASE("while, jumps, steps and variables") {
  // The steps that the Collatz sequence takes from 1, 2, 3 and 4.
  CHECK(of_four(R"(
for i in range(4):
    n: T.int32 = T.Cast("int32", x[i])
    steps = T.local_scalar("int32")
    steps = 0
    while n != 1:
        steps += 1
        if n % 2 == 0:
            n = n // 2
            continue
        n = 3 * n + 1
    y[i] = steps)") == Numbers{0, 1, 7, 2});
  CHECK(of_four(R"(
for i in range(4):
    y[i] = 0
    for j in range(1, 100, 3):
        if j > x[i] * 2:
            break
        y[i] += j)") == Numbers{1, 5, 5, 12});
  CHECK(of_four("y[0:4] = x[0:4]\nfor i in range(4):\n    if i == 2:\n        T.ret(0)\n    y[i] = 0\ny[3] = 0") ==
        Numbers{0, 0, 3, 4});
  CHECK(of_four(R"(
k = T.int32()
with T.LetStmt(x[3]) as last:
    with T.LetStmt(2, var=k):
        half: T.let[T.float32] = last / k
        y[0:4] = T.Broadcast(half, 4))") == Numbers{2, 2, 2, 2});
  CHECK_HAS(failure(prim_func(kFour, "assert x[0] > 1, ('ValueError', ['too ', 'small'])\ny[0] = 0"), kX),
            "the assertion fails: too small");
  CHECK_HAS(failure(prim_func(kFour, "with T.Assert(x[0] > 1, 'no'):\n    y[0] = 0"), kX), "fault: model:3:10");
  CHECK_HAS(failure(prim_func(kFour, "n: T.int32\ny[0:4] = T.Broadcast(n, 4)"), kX),
            "load of n[0] finds an element that nothing wrote");
  CHECK_HAS(failure(prim_func(kFour, "break"), kX), "must be in a loop");
}

TEST_CASE("aliases share memory, under any type") {
  const std::string square = "x: T.Buffer((4,)), y: T.Buffer((2, 2))";
  for (const std::string flat : {"T.Buffer((4,), data=y.data)", "T.decl_buffer((4,), data=y.data)", "y.view(4)",
                                 "T.buffer_decl([1], dtype='float32', data=y.data)"}) {
    CHECK(output(prim_func(square, "f = " + flat + "\nfor i in range(4):\n    f[3 - i] = x[i]"), kX) ==
          Numbers{4, 3, 2, 1});
    CHECK_HAS(failure(prim_func(square, "f = " + flat + "\nf[4] = 0"), kX), "the memory of y holds 4 such elements");
  }
  CHECK(output(prim_func(square, "t = y.permute(1, 0)\nfor i in range(4):\n    t[i // 2, i % 2] = x[i]"), kX) ==
        Numbers{1, 3, 2, 4});
  const std::string punned = prim_func(kFour, R"(
with T.allocate([20], "uint8", "global") as pool:
    reals = T.decl_buffer((4,), data=pool, elem_offset=1)
    halves = T.decl_buffer((10,), "uint16", data=pool)
    reals[0:4] = x[0:4] / T.Broadcast(T.float32(3), 4)
    halves[2:4] = T.Cast("uint16x2", T.Ramp(0, 16384, 2))
    y[0:4] = reals[0:4])");
  CHECK(output(punned, kX) == Numbers{2, 2.0F / 3, 1, 4.0F / 3});
  CHECK(output(punned, kX, {.precision = Precision::F64}) == Numbers{2, 2.0 / 3, 1, 4.0 / 3});
  CHECK(output(prim_func("x: T.Buffer((2,), 'uint8'), y: T.Buffer((4,))",
                         "codes = x.view('int4')\nfor i in range(4):\n    y[i] = codes[i]"),
               input({0x2F, 0x87}, DType::U8)) == Numbers{-1, 2, 7, -8});
  CHECK(of_four("p = T.allocate_const([5, 6, 7, 8], 'int32', [4])\nc = T.Buffer((4,), 'int32', data=p)\ny[0:4] = "
                "T.Cast('float32x4', c[0:4])") == Numbers{5, 6, 7, 8});
}

TEST_CASE("a region is a window on its parent") {
  const auto with = [](const std::string& use) {
    return prim_func(
        "x: T.Buffer((3, 4)), y: T.Buffer((2,))",
        "with T.block('window'):\n    w = T.match_buffer(x[1:3, 1:3], (2, 'n'), strides=('s0', 's1'))\n    " + use);
  };
  const Tensors x = {{"x", make(DType::F32, {3, 4}, counting(12))}};
  CHECK(output(with("y[0:2] = w[1, 0:2]"), x) == Numbers{9, 10});
  CHECK(output(with("y[0] = w.elem_offset\n    y[1] = s0 * 100 + w.strides[1] * 10 + n"), x) == Numbers{5, 412});
  CHECK_HAS(failure(with("y[0:2] = w[0, 1:3]"), x), "is out of bounds");
}

TEST_CASE("the runtime's sorts are stable") {
  const auto array = [](const std::string& name, const std::string& sizes, const std::string& zero) {
    return fmt::format("T.tvm_stack_make_array({}.data, T.tvm_stack_make_shape({}), 0, 2, {}, 0)", name, sizes, zero);
  };
  const Tensors x = {{"x", make(DType::F32, {5, 2}, {3, 0, 1, 0, 3, -1, 0, 5, 1, 0})}};
  const auto call = [&](const std::string& name, int rows, const std::string& rest) {
    return output(
        prim_func(fmt::format("x: T.Buffer((5, 2)), y: T.Buffer(({}, 2))", rows),
                  fmt::format("T.call_packed('tvm.contrib.sort.{}', {}, {}, {})", name, array("x", "5, 2", "0.0"),
                              array("y", fmt::format("{}, 2", rows), "0.0"), rest)),
        x);
  };
  CHECK(call("sort", 5, "0, True") == Numbers{0, -1, 1, 0, 1, 0, 3, 0, 3, 5});
  CHECK(call("argsort", 5, "-2, False") == Numbers{0, 3, 2, 0, 1, 1, 4, 4, 3, 2});
  CHECK(call("topk", 2, "2, 0, 'indices', True") == Numbers{3, 2, 1, 0});
}

TEST_CASE("what cannot be run faithfully is refused by name") {
  CHECK_HAS(failure(prim_func(kFour, "y[0] = T.call_extern('float32', 'mine', x[0])"), kX),
            "cannot run T.call_extern of mine");
  CHECK_HAS(failure(prim_func(kFour, "b = T.alloc_buffer((4,), layout=T.TileLayout(4))"), kX),
            "cannot run buffers with layout=");
  std::string nested = "x[0]";
  for (int i = 0; i < 100; ++i) nested = "T.nextafter(" + nested + ", 1.0)";
  CHECK_HAS(failure(prim_func(kFour, "y[0] = " + nested), kX), "comes to more than 100000 operations");
}

TEST_CASE("the list of intrinsics names each one once") {
  std::vector<std::string> names;
  for (const tvm::IntrinsicSummary& each : tvm::tir_intrinsics())
    names.insert(names.end(), each.names.begin(), each.names.end());
  std::ranges::sort(names);
  CHECK(std::ranges::adjacent_find(names) == names.end());
  CHECK(std::ranges::binary_search(names, "tvm_mma_sync"));
}

}  // namespace assay::test
