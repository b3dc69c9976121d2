// The intrinsics by which threads meet. Each is spelled out as stores to scratch memory that the block shares, and
// loads from it. So a value from a thread that took no part is one that nothing wrote.
#include <algorithm>

#include "parsers/tvm/tir/site.h"

namespace assay::tvm {
namespace {

ExprPtr barrier(Site& site) {
  const std::string scope = site.name() == "cuda.warp_sync" ? "warp" : site.py.argument(0).string;
  if (scope == "global") throw site.unsupported("across blocks");
  site.kernel().kernel.is_per_thread = true;
  site.kernel().emit({.kind = Stmt::Kind::Barrier, .label = scope, .span = site.py.span});
  return nullptr;
}

// (mask, value, operand, width, warp size). A thread whose source lies outside its group of `width` keeps its value.
ExprPtr shuffle(Site& site) {
  KernelBuilder& kernel = site.kernel();
  const Span& span = site.py.span;
  site.skip_type();
  const Ex value = site.value(1);
  const Ex operand = site.index(2).as(DType::I32);
  const Ex width = site.index(3).as(DType::I32);
  const Ex self = kernel.thread_number(span);
  const Ex place = self % width;
  Ex source = self - place + operand % width;
  if (site.name().ends_with("up")) source = select(operand <= place, self - operand, self);
  if (site.name().ends_with("down")) source = select(place + operand < width, self + operand, self);
  if (site.name().ends_with("xor")) {
    const Ex partner = applied(ScalarOp::BitXor, self, operand % site.index(4).as(DType::I32));
    source = select(partner < self - place + width, partner, self);
  }
  const Pointer values =
      kernel.scratch("<the value of thread>", value->dtype, kernel.thread_count(span), "shared", span);
  kernel.store(kernel.element(values + self, span), value);
  return kernel.element(values + source, span);
}

ExprPtr active_mask(Site& site) {
  KernelBuilder& kernel = site.kernel();
  const Span& span = site.py.span;
  const Ex self = kernel.thread_number(span);
  const Pointer masks = kernel.scratch("<mask>", DType::U32, kernel.thread_count(span), "shared", span);
  const ExprPtr mask = kernel.element(masks + self / kWarpSize, span);
  kernel.store(mask, 0);
  kernel.in_turn(span, [&] { kernel.store(mask, Ex(mask) | Ex(1).as(DType::U32) << self % kWarpSize); });
  return mask;
}

// (count, values..., predicate, destinations..., thread variables...)
class Allreduce {
 public:
  explicit Allreduce(Site& site) : site_(site), kernel_(site.kernel()), span_(site.py.span) {
    site.skip_type();
    count_ = site.constant(0, 1, 64);
    if (!kernel_.reducer) throw bad_input("this needs a T.attr(..., \"reduce_scope\", ...) around it").at(span_);
    combiner_ = &kernel_.reducer->required(0);
    identities_ = kernel_.reducer->required(1).elements();
    if (combiner_->kind != Py::Kind::Lambda || combiner_->items.size() != 2 * count_ + 1 ||
        combiner_->items.back().elements().size() != count_ || identities_.size() != count_) {
      throw bad_input("this does not combine {} values", count_).at(kernel_.reducer->span);
    }
  }

  void emit() {
    kernel_.is_before_barriers = true;
    number_threads();
    for (size_t i = 0; i < count_; ++i) {
      const Ex value = site_.scalar(1 + i);
      const Ex identity = kernel_.read_scalar(*identities_[i], value->dtype);
      partials_.push_back(
          kernel_.scratch("<the value of thread>", value->dtype, kernel_.thread_count(span_), "shared", span_) +
          group_ * size_);
      kernel_.store(partial(i, rank_), select(site_.scalar(1 + count_), value, identity));
    }
    // The order of TVM's lowering for CUDA: a tree within each 32 threads, and then a tree over those.
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) combine(rank_ % kWarpSize < distance, distance);
    for (int distance = kMostThreads / 2; distance >= kWarpSize; distance /= 2)
      combine(both(rank_ < distance, equal(rank_ % kWarpSize, 0)), distance);
    for (size_t i = 0; i < count_; ++i) kernel_.store(destination(site_[2 + count_ + i]), partial(i, 0));
  }

 private:
  void number_threads() {
    std::array<bool, 3> is_reduced{};
    for (size_t i = 2 + 2 * count_; site_.has(i); ++i) {
      const Ex thread = site_.index(i);
      if (thread->kind == Expr::Kind::Constant) continue;  // what is left of a loop of extent 1
      const auto tag = kernel_.thread_tags.find(thread->kind == Expr::Kind::Variable ? thread->id : -1);
      if (tag == kernel_.thread_tags.end() || !tag->second.starts_with("threadIdx."))
        throw bad_input("expected a variable that is bound to threadIdx").at(site_[i].span);
      is_reduced.at(tag->second.back() - 'x') = true;
    }
    for (int axis = 3; axis-- > 0;) {
      Ex& number = is_reduced.at(axis) ? rank_ : group_;
      number = number * kernel_.thread_extent(axis, span_) + kernel_.thread_index(axis, span_);
      if (is_reduced.at(axis)) size_ = size_ * kernel_.thread_extent(axis, span_);
    }
  }

  ExprPtr partial(size_t value, const Ex& rank) { return kernel_.element(partials_[value] + rank, span_); }

  ExprPtr destination(const Py& py) {
    if (py.builtin() == "Cast") return destination(py.required(1));
    const bool is_element = py.kind == Py::Kind::Subscript || kernel_.find<View>(py.text);
    return is_element ? kernel_.read_elements(py)[0] : kernel_.element(kernel_.read_pointer(py), span_);
  }

  void combine(const Ex& takes_part, int distance) {
    kernel_.when(both(rank_ + distance < size_, takes_part), [&] {
      for (size_t i = 0; i < 2 * count_; ++i)
        kernel_.define(combiner_->items[i],
                       Lanes{kernel_.let(partial(i % count_, i < count_ ? rank_ : rank_ + distance))});
      const std::vector<const Py*> results = combiner_->items.back().elements();
      for (size_t i = 0; i < count_; ++i) kernel_.store(partial(i, rank_), kernel_.read_scalar(*results[i]));
    });
  }

  Site& site_;
  KernelBuilder& kernel_;
  Span span_;
  size_t count_ = 0;
  const Py* combiner_ = nullptr;
  std::vector<const Py*> identities_;
  std::vector<Pointer> partials_;  // of this thread's group
  Ex rank_ = 0;                    // among the threads whose values are combined
  Ex size_ = 1;
  Ex group_ = 0;
};

}  // namespace

Intrinsics thread_intrinsics() {
  return {
      {"tvm_storage_sync cuda.cta_sync cuda.warp_sync", "The threads of a block, or of a warp, meet", barrier},
      {"tvm_warp_shuffle tvm_warp_shuffle_up tvm_warp_shuffle_down tvm_warp_shuffle_xor",
       "The value of another thread of the warp, as CUDA's __shfl_sync and its kin choose it", shuffle},
      {"tvm_warp_activemask", "A bit for each thread of the warp that is here", active_mask},
      {"tvm_thread_allreduce", "Combines values across threads, in a tree, and gives each thread the result",
       [](Site& s) {
         Allreduce(s).emit();
         return ExprPtr();
       }},
  };
}

}  // namespace assay::tvm
