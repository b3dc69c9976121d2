// Matrix products. Each result starts from its bias and adds its products in ascending order, with fused
// multiply-adds in float32, and is rounded once.
#include "ops/engine/product.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "ops/defs/families.h"

namespace assay {
namespace {

// An axis is named by a letter, or by a negative number if it is a batch axis.
using Labels = std::vector<int>;

Labels labelled(size_t rank, std::string_view letters) {
  Labels labels;
  for (size_t axis = 0; axis + letters.size() < rank; ++axis)
    labels.push_back(static_cast<int>(axis + letters.size() - rank));
  labels.insert(labels.end(), letters.begin(), letters.end());
  return labels;
}

// Sums a * b over the labels that `out` lacks. Axes of the result may broadcast.
Tensor einsum(const Tensor& a, const Labels& a_labels, const Tensor& b, const Labels& b_labels, Labels out,
              DType result, Precision precision, const Tensor& bias = {}) {
  const size_t kept = out.size();
  Shape box(kept, 1);
  const auto strides_of = [&](const Tensor& operand, const Labels& labels) {
    if (labels.size() != operand.rank())
      throw bad_input("an operand of rank {} must have rank {}", operand.rank(), labels.size());
    std::map<size_t, int64_t> strides;
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      const int64_t size = operand.shape()[axis];
      const size_t dim = std::ranges::find(out, labels[axis]) - out.begin();
      if (dim == out.size()) {
        out.push_back(labels[axis]);
        box.push_back(size);
      }
      if (dim < kept && box[dim] == 1) box[dim] = size;
      if (size != box[dim] && (size != 1 || dim >= kept)) {
        throw bad_input("cannot multiply {} by {}: {} meets {}", to_string(a.shape()), to_string(b.shape()), box[dim],
                        size);
      }
      if (size != 1) strides[dim] += operand.strides()[axis];
    }
    return strides;
  };
  const auto view = [&](const Tensor& operand, const std::map<size_t, int64_t>& by_dim) {
    Strides strides(box.size(), 0);
    for (const auto& [dim, stride] : by_dim) strides[dim] = stride;
    return operand.view(box, strides, operand.offset());
  };
  const auto a_strides = strides_of(a, a_labels);
  const auto b_strides = strides_of(b, b_labels);
  note_product(a, b, static_cast<double>(element_count(Shape(box.begin() + static_cast<int64_t>(kept), box.end()))));
  return sum_of_products(view(a, a_strides), view(b, b_strides), box.size() - kept, bias, result, precision);
}

// Integers that meet floats count as floats.
Tensor like_result(const Call& call, const Tensor& x, DType result) {
  return x && is_float(result) && !is_float(x.dtype()) ? call.term(x).as(DType::F32).tensor() : x;
}

Value matmul(const Call& call) {
  const auto operand = [&](const std::string& name) {
    const Tensor& given = call.tensor(name);
    return call.has("transpose_" + name) && call.flag("transpose_" + name) ? transposed_matrices(given) : given;
  };
  const DType own = call.tensor("x").dtype();
  // From ios17, either operand may be a constant of another type.
  const DType result = call.dtype("out_dtype", own == call.tensor("y").dtype() ? own : call.dtype("declared", own));
  return matrix_product(like_result(call, operand("x"), result), like_result(call, operand("y"), result), result,
                        call.precision());
}

Value linear(const Call& call) {
  const Tensor& x = call.tensor("x");
  const Tensor& weight = call.tensor("weight");
  return einsum(x, labelled(x.rank(), "k"), like_result(call, weight, x.dtype()), labelled(2, "jk"),
                labelled(x.rank(), "j"), x.dtype(), call.precision(),
                like_result(call, bias_of(call, weight.size(0)), x.dtype()));
}

std::vector<TensorType> linear_types(const Call& call, std::string_view name, const Clue& clue) {
  if (!call.has("x")) return {};
  const Tensor& x = call.tensor("x");
  const DType dtype = clue.dtype.value_or(x.dtype());
  if (name == "bias" && call.has("weight")) return {{dtype, {call.tensor("weight").size(0)}}};
  std::vector<TensorType> types;
  const int64_t row = std::max<int64_t>(bytes_for(dtype, x.size(-1)), 1);
  for (int64_t rows = ceil_div(clue.least_bytes, row); name == "weight" && rows * row <= clue.most_bytes.value_or(-1);
       ++rows) {
    types.push_back({dtype, {rows, x.size(-1)}});
  }
  return types;
}

Value einsum_by_equation(const Call& call) {
  const std::vector<Tensor> operands = call.tensors("values");
  std::string equation = call.text("equation");
  std::erase(equation, ' ');
  const size_t comma = equation.find(',');
  const size_t arrow = equation.find("->");
  if (operands.size() != 2 || arrow == std::string::npos || comma > arrow) {
    throw bad_input("einsum takes two operands and an equation such as \"ik,kj->ij\"");
  }
  const auto labels = [&](size_t begin, size_t end) {
    const std::string letters = equation.substr(begin, end - begin);
    if (!std::ranges::all_of(letters, [](char c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; })) {
      throw bad_input("\"{}\" in the equation is not a run of letters", letters);
    }
    return labelled(0, letters);
  };
  for (size_t i = arrow + 2; i < equation.size(); ++i) {
    if (equation.find(equation[i]) > arrow || equation.rfind(equation[i]) != i) {
      throw bad_input("`{}` must be in an operand, and in the result only once", equation[i]);
    }
  }
  return einsum(operands[0], labels(0, comma), operands[1], labels(comma + 1, arrow),
                labels(arrow + 2, equation.size()), operands[0].dtype(), call.precision());
}

}  // namespace

Tensor transposed_matrices(const Tensor& x) {
  if (x.rank() < 2) return x;
  Axes order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  return x.permuted(order);
}

Tensor matrix_product(const Tensor& x, const Tensor& y, DType result, Precision precision) {
  const std::string kept = std::string(x.rank() > 1 ? "i" : "") + (y.rank() > 1 ? "j" : "");
  const size_t batch = std::max<size_t>({x.rank(), y.rank(), 2}) - 2;
  return einsum(x, labelled(x.rank(), x.rank() == 1 ? "k" : "ik"), y, labelled(y.rank(), y.rank() == 1 ? "k" : "kj"),
                labelled(batch + kept.size(), kept), result, precision);
}

std::vector<Op> product_ops() {
  std::vector<Op> ops = {
      {{"mil matmul(x, y, transpose_x=false, transpose_y=false, ->:declared?)", "relax matmul(x1:x, x2:y, out_dtype?)"},
       "The matrix product, with NumPy's rules for vectors and batches",
       matmul},
      {{"mil linear(x, weight, bias?)"}, "x times the transpose of weight, plus bias", linear, 0, linear_types},
      {{"mil einsum(values, equation)"},
       "Sums the products of two tensors over the letters that the result lacks",
       einsum_by_equation},
  };
  return with_trait(Op::kSums, std::move(ops));
}

}  // namespace assay
