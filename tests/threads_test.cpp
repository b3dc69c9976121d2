// GPU semantics: launches, barriers, shuffles, reductions, and the races that `check` finds in them.
#include <cmath>

#include "ops/engine/parallel.h"
#include "tests/kernels.h"

namespace assay::test {
namespace {

// A block of `count` threads, each named `tx`, with an element of x and of y each.
std::string launched(int count, const std::string& body) {
  return prim_func(
      fmt::format("x: T.Buffer(({0},)), y: T.Buffer(({0},))", count),
      fmt::format("tx = T.launch_thread('threadIdx.x', {})\n{}", count, body.substr(body.starts_with('\n') ? 1 : 0)));
}

Numbers by_thread(int count, const std::string& body) { return output(launched(count, body), input(counting(count))); }

Numbers expected(int count, const std::function<double(int)>& value) {
  Numbers values;
  for (int i = 0; i < count; ++i) values.push_back(value(i));
  return values;
}

Scratch::Exit checked(const std::string& program) {
  const Scratch scratch;
  scratch.write("model.py", program);
  return scratch.assay("check model.py");
}

const std::string kExchange = R"(
s = T.alloc_shared((64,))
s[tx] = x[tx]
T.tvm_storage_sync("shared")
own = T.alloc_local((1,))
own[0] = s[63 - tx]
T.tvm_storage_sync("shared")  # again
s[tx] = own[0] * 2
T.tvm_storage_sync("shared")
y[tx] = s[(tx + 1) % 64] + own[0])";

}  // namespace

TEST_CASE("threads advance together, with barriers or before there are any") {
  const Numbers exchanged = expected(64, [](int i) { return 2 * (63 - (i + 1) % 64) + 63 - i; });
  CHECK(by_thread(64, kExchange) == exchanged);
  const std::string bare = replaced(kExchange, "T.tvm_storage_sync(\"shared\")", "pass");
  CHECK(by_thread(64, bare) == exchanged);
  CHECK(checked(launched(64, kExchange)).status == 0);
  CHECK(checked(launched(64, bare)).status == 0);
}

TEST_CASE("loops on one axis are one thread, and scoped buffers belong to a thread or a block") {
  const std::string program = prim_func("x: T.Buffer((8,)), y: T.Buffer((8,))", R"(
own = T.alloc_buffer((1,), scope="local")
for bx in T.thread_binding(2, thread="blockIdx.x"):
    for tx in T.thread_binding(4, thread="threadIdx.x"):
        with T.block(""):
            s = T.alloc_buffer((1000000,), scope="shared")
            own[0] = tx
            for again in T.thread_binding(4, thread="threadIdx.x"):
                s[999 * again] = x[bx * 4 + again] + own[0]
            y[bx * 4 + tx] = s[999 * (3 - tx)])");
  CHECK(output(program, input(counting(8))) == Numbers{6, 4, 2, 0, 10, 8, 6, 4});
  CHECK_HAS(failure(replaced(program, "own[0] = tx", "if bx == 0: own[0] = tx"), input(counting(8))),
            "where bx = 1, tx = ");
}

TEST_CASE("threads may part and join") {
  CHECK(by_thread(6, R"(
y[tx] = 0
if tx == 5:
    T.thread_return()
for i in range(tx + 1):
    if i == 1:
        continue
    n: T.int32 = 0
    while True:
        n = n + 1
        if n > i:
            break
    y[tx] = y[tx] + n
y[tx] = y[tx] + 100)") == Numbers{101, 101, 104, 108, 113, 0});
  CHECK_HAS(
      failure(launched(4, "if tx < 2:\n    T.tvm_storage_sync('shared')\nT.tvm_storage_sync('shared')\ny[tx] = 0"),
              input(counting(4))),
      "after missing one that others of its block reached");
}

TEST_CASE("warp shuffles") {
  const auto shuffled = [](const std::string& kind, int operand, int width) {
    return by_thread(64, fmt::format("y[tx] = T.tvm_warp_shuffle{}(T.tvm_warp_activemask(), x[tx], {}, {}, 32)", kind,
                                     operand, width));
  };
  CHECK(shuffled("", 35, 32) == expected(64, [](int i) { return i / 32 * 32 + 3; }));
  CHECK(shuffled("_up", 3, 16) == expected(64, [](int i) { return i % 16 < 3 ? i : i - 3; }));
  CHECK(shuffled("_down", 4, 32) == expected(64, [](int i) { return i % 32 < 28 ? i + 4 : i; }));
  CHECK(shuffled("_xor", 5, 32) == expected(64, [](int i) { return i ^ 5; }));
  CHECK(by_thread(4, "y[tx] = 0\nif tx % 2 == 1:\n    y[tx] = T.tvm_warp_activemask()") == Numbers{0, 10, 0, 10});
  CHECK_HAS(failure(launched(4, "y[tx] = T.tvm_warp_shuffle_down(0, x[tx], 1, 32, 32)"), input(counting(4))),
            "<the value of thread>[4]");
}

TEST_CASE("allreduce combines the named threads") {
  const std::string program = prim_func("x: T.Buffer((210,)), y: T.Buffer((210,))", R"(
ty = T.launch_thread("threadIdx.y", 3)
tx = T.launch_thread("threadIdx.x", 70)
total = T.alloc_local((1,))
most = T.alloc_local((1,), "int32")
with T.attr(T.comm_reducer(lambda a, b, c, d: (a + c, T.max(b, d)), [T.float32(0), -1]), "reduce_scope", 0):
    T.tvm_thread_allreduce(T.uint32(2), x[ty * 70 + tx], tx + ty, tx < 69, total[0], most[0], AXES)
y[ty * 70 + tx] = total[0] * 100 + most[0])");
  const auto over = [&](const std::string& axes) {
    return output(replaced(program, "AXES", axes), input(counting(210)));
  };
  CHECK(over("tx") == expected(210, [](int i) { return (i / 70 * 70 * 69 + 68 * 69 / 2) * 100 + 68 + i / 70; }));
  CHECK(over("ty") == expected(210, [](int i) { return i % 70 == 69 ? -1 : (i % 70 * 3 + 210) * 100 + i % 70 + 2; }));
  CHECK(over("tx, ty") == Numbers(210, (209 * 105 - 69 - 139 - 209) * 100 + 70));
}

TEST_CASE("a reduce axis on threads is one sum, and atomics take turns") {
  const std::string program = prim_func("x: T.Buffer((8,)), y: T.Buffer((1,))", R"(
for ty in T.thread_binding(3, thread="threadIdx.y"):
    T.tvm_storage_sync("shared")
    for k, _ in T.grid(2, 1):
        for tx in T.thread_binding(4, thread="threadIdx.x"):
            with T.block("sum"):
                r = T.axis.reduce(8, k * 4 + tx)
                T.where(ty == 0)
                with T.init():
                    y[0] = 100
                y[0] = y[0] + x[r])");
  CHECK(output(program, input(counting(8))) == Numbers{128});
  CHECK(by_thread(4,
                  "s = T.alloc_shared((1,))\ns[0] = 10\ny[tx] = T.call_extern('float32', 'atomicAdd', "
                  "T.address_of(s[0]), x[tx])") == Numbers{10, 10, 11, 13});
}

TEST_CASE("a host function launches the kernels that it calls") {
  const std::string device = replaced(prim_func("p: T.handle('float32'), q: T.handle('float32'), k: T.int32", R"(
T.func_attr({"tirx.kernel_launch_params": ["threadIdx.x"]})
a = T.decl_buffer((4,), data=p)
b = T.decl_buffer((4,), data=q)
tx = T.launch_thread("threadIdx.x", 4)
b[tx] = a[3 - tx] + k
return 0)"),
                                      "main", "turn");
  const std::string host = prim_func("x: T.Buffer((4,)), y: T.Buffer((4,))", R"(
t = T.alloc_buffer((4,))
T.call_ffi_kernel("turn", x.data, t.data, 10, 4)
T.call_packed("turn", t.data, y.data, 100, 4))");
  CHECK(output(device + host, input(counting(4))) == counting(4, 110));
  CHECK_HAS(failure(device + replaced(host, "100, 4", "100, 3"), input(counting(4))), "nothing writes y[3]");

  const Scratch scratch;
  scratch.write("model.py", device + replaced(host, "main", "host") + R"(
@R.function
def caller(x: R.Tensor((4,), "float32")):
    y = R.call_tir(Module.host, (x,), out_ty=R.Tensor((4,), "float32"))
    return y
)");
  const Scratch::Exit cut = scratch.assay("cut model.py --func caller --seed 1 --at y -o part");
  REQUIRE_MESSAGE(cut.status == 0, cut.output);
  CHECK_HAS(read_text(scratch / "part/model.py"), "def turn(");
}

TEST_CASE("blocks give the same bits on any number of cores, even where they meet") {
  const std::string program = prim_func("y: T.Buffer((64, 32))", R"(
bx = T.launch_thread("blockIdx.x", 64)
tx = T.launch_thread("threadIdx.x", 32)
y[bx, tx] = START
for i in range(500):
    y[bx, tx] = y[bx, tx] + 1)");
  const int threads = thread_count();
  set_thread_count(4);
  CHECK(output(replaced(program, "START", "bx")) == expected(2048, [](int i) { return i / 32 + 500; }));
  CHECK(output(replaced(program, "START", "T.Select(bx > 0, y[bx - 1, tx], 0.0)"),
               {{"y", make(DType::F32, {64, 32}, Numbers(2048))}}) ==
        expected(2048, [](int i) { return (i / 32 + 1) * 500; }));
  set_thread_count(threads);
}

TEST_CASE("a scatter that synthetic indices leave incomplete is not the program's fault") {
  const std::string program = prim_func("x: T.Buffer((1,), 'int32'), y: T.Buffer((4,))", "y[x[0]] = 1");
  CHECK_HAS(failure(program, {}, {.seed = 1}), "bad input: ");
  CHECK_HAS(failure(program, input({0}, DType::I32)), "fault: ");
}

TEST_CASE("--first-block leaves the rest of the grid undone") {
  const std::string program = prim_func("x: T.Buffer((4,)), y: T.Buffer((4,))", R"(
for bx in T.thread_binding(2, thread="blockIdx.x"):
    for tx in T.thread_binding(2, thread="threadIdx.x"):
        y[bx * 2 + tx] = x[bx * 2 + tx])");
  for (const std::string& text : {program, program + "    T.tvm_storage_sync('shared')\n"}) {
    const Numbers y = numbers(run(text, input(counting(4, 7)), {.tiers = tir::Tiers::FirstBlock}).outputs[0]);
    CHECK((y[0] == 7 && y[1] == 8 && std::isnan(y[2]) && std::isnan(y[3])));
  }
}

TEST_CASE("a cooperative fetch is repeated if its buffer has changed") {
  const std::string program = prim_func("x: T.Buffer((2,)), y: T.Buffer((2,))", R"(
s = T.alloc_buffer((2,), scope="shared")
for tx in T.thread_binding(2, thread="threadIdx.x"):
    for again in T.thread_binding(2, thread="threadIdx.x"):
        s[again] = x[again]
    y[tx] = s[1 - tx]
    s[tx] = 0)");
  CHECK(output(program, input({5, 6})) == Numbers{6, 5});
}

TEST_CASE("check finds races and overflow under GPU semantics") {
  const Scratch::Exit early =
      checked(launched(64, replaced(kExchange, "T.tvm_storage_sync(\"shared\")  # again", "pass")));
  CHECK(early.status == 0);
  CHECK_HAS(early.output, "has a race on s[0] unless ThreadSync is still to run");
  const Scratch::Exit unordered =
      checked(launched(64, replaced(kExchange, "T.tvm_storage_sync(\"shared\")\nown", "own")));
  CHECK(unordered.status == 1);
  CHECK_HAS(unordered.output, "two threads of main race on s[63]");
  CHECK_HAS(unordered.output, "no barrier stands between the two");
  CHECK_HAS(checked(launched(4, "s = T.alloc_shared((1,))\ns[0] = x[tx]\ny[tx] = s[0]")).output, "race on s[0]");
  CHECK_HAS(checked(launched(4, "bx = T.launch_thread('blockIdx.x', 2)\ny[tx] = bx")).output, "race on y[0]");
  CHECK_HAS(checked(launched(4, "y[tx] = tx * 1073741824")).output, "threadIdx = (2, 0, 0)");
}

}  // namespace assay::test
