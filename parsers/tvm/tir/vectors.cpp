// Vectors, as one scalar expression for each lane.
#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/numerals.h"
#include "parsers/tvm/tir/site.h"

namespace assay::tvm {
namespace {

// A sum of multiples of opaque terms, enough to tell that `i * 4 + 4` is 4 more than `i * 4`.
struct Sum {
  uint64_t constant = 0;
  std::map<std::string, uint64_t> terms;

  void add(const Expr& expr, uint64_t factor, const std::vector<Symbol>& symbols) {
    const auto is = [&](ScalarOp op) { return expr.kind == Expr::Kind::Apply && expr.op == op; };
    if (expr.kind == Expr::Kind::Constant) {
      constant += factor * expr.value.integer;
    } else if (is(ScalarOp::Cast) && !is_float(expr.args[0]->dtype)) {
      add(*expr.args[0], factor, symbols);
    } else if (is(ScalarOp::Add) || is(ScalarOp::Sub)) {
      add(*expr.args[0], factor, symbols);
      add(*expr.args[1], is(ScalarOp::Add) ? factor : 0 - factor, symbols);
    } else if (is(ScalarOp::Mul) && expr.args[1]->kind == Expr::Kind::Constant) {
      add(*expr.args[0], factor * expr.args[1]->value.integer, symbols);
    } else {
      const std::string term = to_string(expr, symbols);
      terms[term] += factor;
      if (terms[term] == 0) terms.erase(term);
    }
  }
};

std::optional<int64_t> constant_value(const Expr& expr, const std::vector<Symbol>& symbols) {
  Sum sum;
  sum.add(expr, 1, symbols);
  return sum.terms.empty() && !is_float(expr.dtype) ? std::optional<int64_t>(sum.constant) : std::nullopt;
}

Lanes ramp(const Ex& base, const Ex& stride, int64_t count) {
  Lanes lanes = {base};
  for (int lane = 1; lane < count; ++lane) lanes.push_back(base + (stride * lane).as(base->dtype));
  return lanes;
}

Lanes joined(KernelBuilder& kernel, const std::vector<const Py*>& vectors) {
  Lanes all;
  for (const Py* vector : vectors) std::ranges::copy(kernel.read_lanes(*vector), std::back_inserter(all));
  return all;
}

ExprPtr shuffle(Site& site) {
  const Lanes all = joined(site.kernel(), site[0].elements());
  Lanes chosen;
  for (const Py* index : site[1].elements())
    chosen.push_back(all[site.kernel().read_constant(*index, 0, static_cast<int>(all.size()) - 1)]);
  return site.kernel().pick(chosen, site.py.span);
}

ExprPtr half_of_vector(Site& site) {
  site.skip_type();
  const Lanes all = site.kernel().read_lanes(site[0]);
  const auto middle = all.begin() + std::ssize(all) / 2;
  return site.kernel().pick(site.name() == "vectorlow" ? Lanes(all.begin(), middle) : Lanes(middle, all.end()),
                            site.py.span);
}

DType unsigned_like(DType dtype) { return parse_dtype(fmt::format("uint{}", bits_of(dtype))).value_or(DType::U64); }

// Lane 0 holds the lowest bits.
ExprPtr reinterpret(Site& site) {
  const bool type_first = site[0].kind == Py::Kind::String;
  const VectorType type = read_vector_type(site.py.required(type_first ? 0 : 1, "dtype"));
  const Lanes from = site.kernel().read_lanes(site[type_first ? 1 : 0]);
  const int in = bits_of(from[0]->dtype);
  const int out = bits_of(type.dtype);
  if (in * std::ssize(from) != int64_t{out} * type.lanes || std::max(in, out) % std::min(in, out) != 0) {
    throw bad_input("cannot reinterpret {}{} as {}", name_of(from[0]->dtype),
                    from.size() > 1 ? fmt::format("x{}", from.size()) : "",
                    site.py.required(type_first ? 0 : 1, "dtype").string)
        .at(site.py.span);
  }
  const auto bits = [&](int lane) { return Ex(make_reinterpret(from[lane], unsigned_like(from[0]->dtype))); };
  const DType word = unsigned_like(type.dtype);
  Lanes lanes;
  for (int lane = 0; lane < type.lanes; ++lane) {
    Ex value = in == out ? from[lane] : ExprPtr((bits(lane * out / in) >> (lane * out % in)).as(word));
    for (int part = 1; part * in < out; ++part) value = value | bits(lane * out / in + part).as(word) << (part * in);
    lanes.push_back(make_reinterpret(value, type.dtype));
  }
  return site.kernel().pick(lanes, site.py.span);
}

Lanes read_mask(KernelBuilder& kernel, const Py& mask) {
  return mask && !mask.is_name("True") ? kernel.read_lanes(mask, DType::Bool) : Lanes();
}

// A lane that the mask leaves out has no defined value.
ExprPtr masked_load(Site& site, const Lanes& elements, const Py& mask) {
  KernelBuilder& kernel = site.kernel();
  ExprPtr element = kernel.pick(elements, site.py.span);
  if (!mask) return element;
  const Pointer nothing = kernel.scratch("<a masked lane>", element->dtype, 1, "local", site.py.span);
  return select(site.scalars.read(mask), element, kernel.element(nothing, site.py.span));
}

ExprPtr masked_store(Site& site, const Lanes& elements, const Py& value, const Py& mask) {
  site.kernel().store(elements, site.kernel().read_lanes(value, elements[0]->dtype), read_mask(site.kernel(), mask));
  return nullptr;
}

// The elements that a call names as: buffer, ..., indices from `first` on, mask.
Lanes elements_before_mask(Site& site, size_t first) {
  const View& view = site.kernel().view_of(site[0]);
  std::vector<const Py*> indices;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) indices.push_back(&site[first + axis]);
  return site.kernel().read_elements(view, indices, site.py.span);
}

Lanes elements_at(Site& site, const Pointer& data, const Py& index) {
  Lanes lanes = site.kernel().read_lanes(index);
  for (ExprPtr& lane : lanes) lane = site.kernel().element(data + lane, site.py.span);
  return lanes;
}

Lanes elements_of_method(Site& site) {
  return site.kernel().read_elements(site.kernel().view_of(site.py.items[0]), site[0].elements(), site.py.span);
}

}  // namespace

std::optional<VectorType> parse_vector_type(std::string_view name) {
  if (const auto dtype = parse_dtype(name)) return VectorType{*dtype};
  const size_t cross = name.rfind('x');
  if (cross == std::string_view::npos) return std::nullopt;
  const auto dtype = parse_dtype(name.substr(0, cross));
  const auto lanes = dtype ? parse_integer(name.substr(cross + 1)) : std::nullopt;
  if (!dtype || !lanes || *lanes < 1 || *lanes > kMostLanes) return std::nullopt;
  return VectorType{*dtype, static_cast<int>(*lanes)};
}

VectorType read_vector_type(const Py& string) {
  const auto type = parse_vector_type(string.as_string());
  return type ? *type : VectorType{read_dtype(string)};
}

Lanes KernelBuilder::read_lanes(const Py& py, std::optional<DType> dtype) {
  const std::pair key(py.span.begin, py.span.end);
  if (const auto known = vectors_.find(key); known != vectors_.end()) return known->second;
  const size_t outer_lane = std::exchange(lane_, 0);
  const size_t outer_width = std::exchange(width_, 1);
  Lanes lanes;
  for (; lane_ < width_; ++lane_) lanes.push_back(dtype ? read_as(py, *dtype) : read(py));
  lane_ = outer_lane;
  width_ = outer_width;
  if (lanes.size() > 1) vectors_[key] = lanes;
  return lanes;
}

ExprPtr KernelBuilder::pick(const Lanes& lanes, const Span& span) {
  if (lanes.size() == 1) return lanes[0];
  if (lanes.empty() || lanes.size() > kMostLanes) throw bad_input("a vector has 1 to {} lanes", kMostLanes).at(span);
  if (width_ == 0) throw bad_input("expected a scalar, but this has {} lanes", lanes.size()).at(span);
  if (width_ > 1 && width_ != lanes.size())
    throw bad_input("this has {} lanes, and what it is combined with has {}", lanes.size(), width_).at(span);
  width_ = lanes.size();
  return lanes[lane_];
}

ExprPtr KernelBuilder::read_scalar(const Py& py, std::optional<DType> dtype) {
  const Lanes lanes = read_lanes(py, dtype);
  if (lanes.size() > 1) throw bad_input("expected a scalar, but this has {} lanes", lanes.size()).at(py.span);
  return lanes[0];
}

ExprPtr KernelBuilder::read_index(const Py& py) {
  ExprPtr value = read_scalar(py);
  if (!is_int(value->dtype)) throw bad_input("expected an integer, but this is {}", name_of(value->dtype)).at(py.span);
  return value;
}

int KernelBuilder::read_constant(const Py& py, int least, int most) {
  const auto value = constant_value(*read_scalar(py), kernel.symbols);
  if (!value || *value < least || *value > most)
    throw bad_input("expected a constant from {} to {}", least, most).at(py.span);
  return static_cast<int>(*value);
}

Lanes KernelBuilder::read_slice(const Py& slice) {
  if (!slice.items[1]) throw bad_input("this slice needs an end").at(slice.span);
  const Ex first = slice.items[0] ? Ex(read_index(slice.items[0])) : Ex(0);
  const int step = slice.items[2] ? read_constant(slice.items[2], -INT32_MAX, INT32_MAX) : 1;
  const auto length = constant_value(*ExprPtr(Ex(read_index(slice.items[1])) - first), kernel.symbols);
  if (!length) throw NotSupported("vectors whose length is not a constant", slice.span);
  const double count = step == 0 ? 0 : std::ceil(static_cast<double>(*length) / step);
  if (count < 1 || count > kMostLanes) throw bad_input("a vector has 1 to {} lanes", kMostLanes).at(slice.span);
  return ramp(first, step, static_cast<int64_t>(count));
}

Intrinsics vector_intrinsics() {
  return {
      {"Ramp ramp", "The vector base, base + stride, ...",
       [](Site& s) {
         return s.kernel().pick(ramp(s.scalar(0), s.scalar(1), s.constant(2, 1, kMostLanes)), s.py.span);
       }},
      {"Broadcast broadcast", "A vector with the same value in each lane",
       [](Site& s) { return s.kernel().pick(Lanes(s.constant(1, 1, kMostLanes), s.scalar(0)), s.py.span); }},
      {"Shuffle", "The chosen lanes of some vectors laid end to end", shuffle},
      {"vectorlow vectorhigh", "The lower or upper half of a vector", half_of_vector},
      {"vectorcombine", "Two vectors laid end to end",
       [](Site& s) {
         s.skip_type();
         return s.kernel().pick(joined(s.kernel(), {&s[0], &s[1]}), s.py.span);
       }},
      {"reinterpret", "The same bits under another type, with lane 0 in the lowest ones", reinterpret},
      {"get_active_lane_mask", "Lane i is whether base + i < limit",
       [](Site& s) {
         const std::string_view type = s.skip_type();
         const int lanes = parse_vector_type(type).value_or(VectorType{.lanes = 0}).lanes;
         if (lanes == 0) throw s.unsupported("on scalable vectors");
         return ExprPtr(Ex(s.kernel().pick(ramp(s.index(0), 1, lanes), s.py.span)) < s.index(1));
       }},
      {"vload", "A.vload(indices, predicate=): a load whose masked lanes are undefined",
       [](Site& s) {
         if (s.py.argument(1, "dtype")) throw s.unsupported("with a type");
         return masked_load(s, elements_of_method(s), s.py.argument(2, "predicate"));
       }},
      {"vstore", "A.vstore(indices, value, predicate=): a store of the lanes that are not masked",
       [](Site& s) {
         return masked_store(s, elements_of_method(s), s.py.required(1, "value"), s.py.argument(2, "predicate"));
       }},
      {"load", "The oldest spelling of a load, from a pointer and a flat index",
       [](Site& s) {
         return masked_load(s, elements_at(s, s.pointer(1).as({read_vector_type(s[0]).dtype}), s[2]), s.py.argument(3));
       }},
      {"store", "The oldest spelling of a store",
       [](Site& s) {
         return masked_store(s, elements_at(s, s.pointer(0).as({s.kernel().read_lanes(s[2])[0]->dtype}), s[1]), s[2],
                             s.py.argument(3));
       }},
      {"masked_load", "Like vload",
       [](Site& s) {
         s.skip_type();
         return masked_load(s, elements_before_mask(s, 1), s[1 + s.kernel().view_of(s[0]).shape.size()]);
       }},
      {"masked_store", "Like vstore",
       [](Site& s) {
         return masked_store(s, elements_before_mask(s, 2), s[1], s[2 + s.kernel().view_of(s[0]).shape.size()]);
       }},
  };
}

}  // namespace assay::tvm
