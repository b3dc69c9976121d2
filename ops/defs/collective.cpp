// Ops in which the ranks exchange tensors. Each gets the operand `x` of every rank, and gives its own rank's result.
// They follow TVM's legalize_ops/ccl.py and runtime/disco/builtin.h.
#include <algorithm>

#include "ops/defs/families.h"

namespace assay {
namespace {

void require_ranks(const Call& call, int64_t needed, const std::string& why) {
  if (needed == call.context().ranks) return;
  Error error =
      bad_input("{}, but the run has {} rank{}", why, call.context().ranks, call.context().ranks == 1 ? "" : "s");
  throw needed > 0 ? error.note(fmt::format("add --ranks {}", needed)) : error;
}

void require_workers(const Call& call) {
  require_ranks(call, call.integer("workers"),
                fmt::format("{} is for {} workers", call.node().callee, call.integer("workers")));
}

// The lowered forms only see buffers, so the ratio of their sizes is the number of ranks.
void require_ratio(const Call& call, const Shape& whole, const Shape& part) {
  const int64_t count = element_count(part);
  if (count == 0 && element_count(whole) == 0) return;
  require_ranks(
      call, count > 0 && element_count(whole) % count == 0 ? element_count(whole) / count : 0,
      fmt::format("{} has parts of {} and a whole of {}", call.node().callee, to_string(part), to_string(whole)));
}

const Shape& destination_of(const Call& call) {
  if (!call.destination()) throw bad_input("{} must be called through R.call_dps_packed", call.node().callee);
  return call.destination()->shape;
}

Tensor flat(const Tensor& tensor) { return reshaped(tensor, {tensor.count()}); }

Value gather_flat(const Call& call) {
  std::vector<Tensor> parts = call.tensors("x");
  require_ratio(call, destination_of(call), parts[0].shape());
  std::ranges::transform(parts, parts.begin(), flat);
  return reshaped(concatenate(parts, 0, false, call.precision()), destination_of(call));
}

Value all_gather(const Call& call) {
  require_workers(call);
  const std::vector<Tensor> parts = call.tensors("x");
  return concatenate(parts, normalize_axis(0, parts[0].rank()), false, call.precision());
}

// In rank order. Floats are combined in float64 and rounded once.
Value all_reduce(const Call& call) {
  constexpr std::array<std::string_view, 5> kNames = {"sum", "prod", "min", "max", "avg"};
  constexpr std::array kOps = {ScalarOp::Add, ScalarOp::Mul, ScalarOp::MinOrNan, ScalarOp::MaxOrNan, ScalarOp::Add};
  const auto* name = call.value("kind").get<std::string>();
  const auto kind =
      static_cast<size_t>(name ? std::ranges::find(kNames, *name) - kNames.begin() : call.integer("kind"));
  if (kind >= kNames.size())
    throw bad_input("allreduce knows sum, prod, min, max and avg, but not {}", describe(call.value("kind")));
  const std::vector<Tensor> parts = call.tensors("x");
  const DType dtype = parts[0].dtype();
  const auto wide = [&](const Tensor& part) { return call.term(part).as(is_float(dtype) ? DType::F64 : dtype); };
  Term total = wide(parts[0]);
  for (size_t rank = 1; rank < parts.size(); ++rank) total = Term::apply(kOps[kind], {total, wide(parts[rank])});
  return (kNames[kind] == "avg" ? total / static_cast<double>(parts.size()) : total).as(dtype).tensor();
}

Tensor own_part(const Call& call, const Tensor& whole, size_t axis) {
  const int64_t size = whole.shape()[axis] / call.context().ranks;
  if (size * call.context().ranks != whole.shape()[axis]) {
    throw bad_input("axis {} of {} does not divide among {} ranks", axis, to_string(whole.shape()),
                    call.context().ranks);
  }
  return whole.sliced(axis, call.context().rank * size, size);
}

Value scatter(const Call& call) {
  require_workers(call);
  const Tensor whole = call.tensors("x")[0];
  return own_part(call, whole, normalize_axis(call.integer("axis"), whole.rank()));
}

Value scatter_flat(const Call& call) {
  const Tensor whole = call.tensors("x")[0];
  require_ratio(call, whole.shape(), destination_of(call));
  return reshaped(own_part(call, flat(whole), 0), destination_of(call));
}

}  // namespace

std::vector<Op> collective_ops() {
  return {
      {{"relax ccl.allgather(x, num_workers:workers, in_group?)"},
       "Every rank's x, joined on axis 0 in rank order",
       all_gather,
       Op::kCollective},
      {{"packed tvm.nccl.allgather(x)", "packed runtime.disco.allgather(x, in_group?, out?)"},
       "Every rank's elements, one rank after another",
       gather_flat,
       Op::kCollective},
      {{"relax ccl.allreduce(x, op_type:kind='sum', in_group?)",
        "packed runtime.disco.allreduce(x, kind, in_group?, out?)"},
       "The sum, product, minimum, maximum or average of every rank's x",
       all_reduce,
       Op::kCollective},
      {{"relax ccl.broadcast_from_worker0(x)", "packed runtime.disco.broadcast_from_worker0(x, in_group?, out?)"},
       "Rank 0's x",
       [](const Call& call) { return call.tensors("x")[0]; },
       Op::kCollective},
      {{"relax ccl.scatter_from_worker0(x, num_workers:workers, axis=0)"},
       "This rank's part of rank 0's x along an axis",
       scatter,
       Op::kCollective},
      {{"packed runtime.disco.scatter_from_worker0(x, in_group?, out?)"},
       "This rank's run of the elements of rank 0's x",
       scatter_flat,
       Op::kCollective},
      {{"packed runtime.disco.worker_id()"},
       "This rank, as a shape",
       [](const Call& call) { return ShapeValue{{call.context().rank}}; }},
      {{"packed runtime.disco.worker_rank()"},
       "This rank",
       [](const Call& call) { return int64_t{call.context().rank}; }},
      {{"packed tvm.save_and_copy_tensor(x)"},
       "x itself, marked for --dump-taps",
       [](const Call& call) { return call.tensor("x"); },
       Op::kCarries | Op::kTap},
  };
}

}  // namespace assay
