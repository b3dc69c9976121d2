// The sorts of TVM's runtime, which kernels for CPUs call. All are stable, in both directions.
#include "parsers/tvm/tir/site.h"

namespace assay::tvm {
namespace {

// One line of a tensor along the sorted axis.
struct Line {
  Pointer first;
  Ex stride;
  Pointer operator[](const Ex& index) const { return first + index * stride; }
};

// T.tvm_stack_make_array(data, T.tvm_stack_make_shape(...), strides, axes, a value of its type, offset)
struct Array {
  Array(Site& site, size_t position) {
    const Py& call = site[position];
    if (call.builtin() != "tvm_stack_make_array" || call.required(2).kind == Py::Kind::Call)
      throw site.unsupported("on other than compact tensors");
    KernelBuilder& kernel = site.kernel();
    data = kernel.read_pointer(call.required(0)).as({kernel.read_scalar(call.required(4))->dtype}) +
           kernel.read_index(call.required(5));
    for (size_t axis = 0; const Py& size = call.required(1).argument(axis); ++axis)
      shape.emplace_back(Ex(kernel.read_index(size)).as(DType::I64));
  }

  Ex product(size_t first, size_t last) const {
    Ex count = Ex(1).as(DType::I64);
    for (size_t axis = first; axis < last; ++axis) count = count * shape[axis];
    return count;
  }

  Line line(size_t axis, const Ex& number) const {
    const Ex inner = product(axis + 1, shape.size());
    return {data + (number / inner * inner * shape[axis] + number % inner), inner};
  }

  Pointer data;
  std::vector<Ex> shape;
};

// Merges runs of 1, 2, 4, ... Returns the places of the first `count` keys, in their sorted order.
Pointer sorted_order(KernelBuilder& kernel, const Line& keys, const Ex& count, bool ascends, const Span& span) {
  const auto at = [&](const Pointer& pointer) { return Ex(kernel.element(pointer, span)); };
  const Pointer orders = kernel.scratch("<order>", DType::I64, count * 2, "local", span);
  const Ex left = at(kernel.scratch("<left>", DType::I64, 1, "local", span));
  const Ex passes = 64 - applied(ScalarOp::Clz, applied(ScalarOp::Max, count - 1, 0));
  kernel.repeat("i", count, span, [&](const Ex& i) { kernel.store(at(orders + i), i); });
  kernel.repeat("pass", passes, span, [&](const Ex& pass) {
    const Pointer from = orders + pass % 2 * count;
    const Ex width = Ex(1).as(DType::I64) << pass;
    kernel.repeat("i", count, span, [&](const Ex& i) {
      const Ex start = kernel.let(i - i % (width * 2));
      kernel.when(equal(i, start), [&] { kernel.store(left, start); });
      const Ex middle = applied(ScalarOp::Min, start + width, count);
      const Ex right = kernel.let(middle + i - left);
      const Ex a = at(keys[at(from + left)]);
      const Ex b = at(keys[at(from + right)]);
      const Ex has_right = right < applied(ScalarOp::Min, start + width * 2, count);
      const Ex takes_right = kernel.let(select(left < middle, both(has_right, ascends ? b < a : a < b), truth(true)));
      kernel.store(at(orders + ((pass + 1) % 2 * count + i)), at(from + select(takes_right, right, left)));
      kernel.store(left, left + select(takes_right, 0, 1));
    });
  });
  return orders + passes % 2 * count;
}

}  // namespace

// sort(data, values, axis, ascends); argsort(data, indices, axis, ascends);
// argsort_nms(data, counts, indices, axis, ascends); topk(data, [values], [indices], k, axis, which, ascends)
ExprPtr read_sort(Site& site, std::string_view name) {
  KernelBuilder& kernel = site.kernel();
  const Span& span = site.py.span;
  const bool is_topk = name == "topk";
  const std::string which = is_topk ? site[site.has(6) ? 5 : 4].as_string() : name == "sort" ? "values" : "indices";
  size_t next = 0;
  const auto array_if = [&](bool is_there) { return is_there ? std::optional(Array(site, next++)) : std::nullopt; };
  const Array data(site, next++);
  const std::optional<Array> counts = array_if(name == "argsort_nms");
  const std::optional<Array> values = array_if(which != "indices");
  const std::optional<Array> indices = array_if(which != "values");
  const int rank = static_cast<int>(data.shape.size());
  if ((values && std::ssize(values->shape) != rank) || (indices && std::ssize(indices->shape) != rank))
    throw bad_input("the results need as many axes as the data").at(span);
  const size_t axis = (site.constant(next + (is_topk ? 1 : 0), -rank, rank - 1) + rank) % rank;
  const bool ascends = site.constant(next + (is_topk ? 3 : 1), 0, 1) == 1;
  const Ex length = data.shape[axis];
  const Ex kept =
      is_topk ? select(site.index(next) < 1, length, applied(ScalarOp::Min, site.index(next), length)) : length;

  kernel.repeat("line", data.product(0, axis) * data.product(axis + 1, rank), span, [&](const Ex& line) {
    const Line keys = data.line(axis, line);
    const Ex count = counts ? kernel.let(Ex(kernel.element(counts->data + line, span)).as(DType::I64)) : length;
    const Pointer order = sorted_order(kernel, keys, count, ascends, span);
    kernel.repeat("i", kept, span, [&](const Ex& i) {
      const Ex place = select(i < count, kernel.element(order + i, span), i);
      if (values) kernel.store(kernel.element(values->line(axis, line)[i], span), kernel.element(keys[place], span));
      if (indices) kernel.store(kernel.element(indices->line(axis, line)[i], span), place);
    });
  });
  return nullptr;
}

}  // namespace assay::tvm
