#include "ops/engine/sweep.h"

#include <algorithm>
#include <cstring>

#include "ops/engine/parallel.h"
#include "ops/numeric/arithmetic.h"

namespace assay {
namespace {

// Rough costs in cycles, which only choose between patch shapes.
constexpr double kCyclesPerRun = 40;
constexpr double kCyclesPerStridedElement = 1.5;
constexpr int64_t kTransposingSide = 32;

// The least and the greatest value that `layout` takes on the patch.
std::pair<int64_t, int64_t> range_on(const Layout& layout, const Patch& patch) {
  const int64_t corner = layout.at(patch.corner);
  const int64_t down = layout.strides[patch.row_dim] * (patch.rows - 1);
  const int64_t across = layout.strides[patch.lane_dim] * (patch.lanes - 1);
  return {corner + std::min<int64_t>(down, 0) + std::min<int64_t>(across, 0),
          corner + std::max<int64_t>(down, 0) + std::max<int64_t>(across, 0)};
}

}  // namespace

Scalar identity_of(ScalarOp op, DType dtype) {
  if (op == ScalarOp::MaxOrNan) return lowest_value(dtype);
  if (op == ScalarOp::MinOrNan) return highest_value(dtype);
  return scalar_of(dtype, op == ScalarOp::Mul ? 1 : 0);
}

template <class Visit>
void Sweep::for_each_layout(const Visit& visit) {
  for (Formula::Step& step : formula_.steps_) {
    if (step.kind == Formula::Step::Kind::Index || step.kind == Formula::Step::Kind::Load) visit(step.layout);
  }
  for (Layout& bound : assignment_.bounds) visit(bound);
  visit(assignment_.layout);
}

Sweep::Sweep(Formula formula, Assignment assignment)
    : formula_(std::move(formula)),
      assignment_(std::move(assignment)),
      spatial_dims_(formula_.extents().size() - assignment_.ordered_dims) {
  std::vector<int> kept = {assignment_.value};
  if (assignment_.condition >= 0) kept.push_back(assignment_.condition);
  registers_ = Registers(formula_, kept);
  merge_dims();
  shape_patches();
}

// Joins neighbours that every layout walks as one, and puts two dimensions of extent 1 in front, so that there is
// always one for the rows of a patch and one for its lanes.
void Sweep::merge_dims() {
  Shape& extents = formula_.extents_;
  const auto erase = [&](size_t dim) {
    extents.erase(extents.begin() + static_cast<int64_t>(dim));
    for_each_layout([&](Layout& layout) { layout.strides.erase(layout.strides.begin() + static_cast<int64_t>(dim)); });
    if (dim < spatial_dims_) --spatial_dims_;
  };
  for (size_t dim = extents.size(); dim-- > 0;) {
    bool joins = dim + 1 < extents.size() && dim + 1 != spatial_dims_;
    for_each_layout([&](const Layout& layout) {
      joins = joins && layout.strides[dim] == layout.strides[dim + 1] * extents[dim + 1];
    });
    if (joins) extents[dim + 1] *= extents[dim];
    if (joins || extents[dim] == 1) erase(dim);
  }
  extents.insert(extents.begin(), 2, 1);
  for_each_layout([](Layout& layout) { layout.strides.insert(layout.strides.begin(), 2, 0); });
  spatial_dims_ += 2;
}

void Sweep::shape_patches() {
  const Shape& extents = formula_.extents();
  Patch& patch = full_patch_;
  patch.corner.assign(extents.size(), 0);

  double least = std::numeric_limits<double>::infinity();
  for (size_t dim = 1; dim < extents.size(); ++dim) {
    if (dim >= spatial_dims_ && !(assignment_.reduction && dim + 1 == extents.size())) continue;
    double cycles = 0;
    for_each_layout([&](const Layout& layout) {
      cycles += kCyclesPerRun / static_cast<double>(std::clamp<int64_t>(extents[dim], 1, kPatchElements));
      if (layout.strides[dim] != 0 && layout.strides[dim] != 1) cycles += kCyclesPerStridedElement;
    });
    if (cycles <= least) std::tie(least, patch.lane_dim) = std::pair(cycles, dim);
  }

  const int64_t lane_extent = std::max<int64_t>(extents[patch.lane_dim], 1);
  bool transposes = false;
  for (size_t dim = 0; dim < spatial_dims_ && !transposes; ++dim) {
    if (dim == patch.lane_dim) continue;
    for_each_layout([&](const Layout& layout) {
      transposes |= extents[dim] >= 8 && layout.strides[dim] == 1 && std::abs(layout.strides[patch.lane_dim]) > 1;
    });
    if (transposes || extents[dim] >= std::min(extents[patch.row_dim], kPatchElements / 4 / lane_extent)) {
      patch.row_dim = dim;
    }
  }

  const int64_t row_extent = std::max<int64_t>(extents[patch.row_dim], 1);
  const bool across = assignment_.reduction && patch.lane_dim < spatial_dims_;
  const int64_t room = across ? kPatchElements / 4 : kPatchElements;  // each element has 16 partial results
  patch.lanes = std::min(lane_extent, transposes ? room / std::min(row_extent, kTransposingSide) : room);
  patch.rows = std::min(row_extent, room / patch.lanes);
}

int64_t Sweep::step_of(size_t dim) const {
  return dim == full_patch_.lane_dim ? full_patch_.lanes : dim == full_patch_.row_dim ? full_patch_.rows : 1;
}

int64_t Sweep::patch_count(size_t first_dim, size_t last_dim) const {
  int64_t count = 1;
  for (size_t dim = first_dim; dim < last_dim; ++dim) count *= ceil_div(formula_.extents()[dim], step_of(dim));
  return count;
}

// Moves `patch` to the `number`th place, in row-major order, among the dimensions [first_dim, last_dim).
void Sweep::place(Patch& patch, int64_t number, size_t first_dim, size_t last_dim) const {
  const Shape& extents = formula_.extents();
  for (size_t dim = last_dim; dim-- > std::max<size_t>(first_dim, 2);) {
    const int64_t places = ceil_div(extents[dim], step_of(dim));
    patch.corner[dim] = number % places * step_of(dim);
    number /= places;
  }
  patch.rows = std::min(full_patch_.rows, extents[patch.row_dim] - patch.corner[patch.row_dim]);
  patch.lanes = std::min(full_patch_.lanes, extents[patch.lane_dim] - patch.corner[patch.lane_dim]);
}

void Sweep::run(Slots slots) const {
  const double cycles =
      static_cast<double>(element_count(formula_.extents())) * 0.3 * static_cast<double>(formula_.steps().size() + 1);
  parallel_for(patch_count(0, spatial_dims_), cycles, [&](int64_t first, int64_t last) {
    if (!assignment_.reduction) return assign(slots, first, last);
    if (full_patch_.lane_dim < spatial_dims_) return reduce_across_lanes(slots, first, last);
    reduce_along_lanes(slots, first, last);
  });
}

void Sweep::assign(Slots slots, int64_t first, int64_t last) const {
  Evaluator evaluator(formula_, registers_, slots, full_patch_.count());
  const size_t rank = formula_.extents().size();
  const int64_t turns = patch_count(spatial_dims_, rank);
  Patch patch = full_patch_;
  std::vector<int64_t> mask;
  for (int64_t number = first; number < last; ++number) {
    place(patch, number, 0, spatial_dims_);
    for (int64_t turn = 0; turn < turns; ++turn) {
      if (rank > spatial_dims_) place(patch, turn, spatial_dims_, rank);
      const auto any_bound = [&](auto test) { return std::ranges::any_of(assignment_.bounds, test); };
      if (any_bound([&](const Layout& bound) { return range_on(bound, patch).second < 0; })) continue;
      const bool masked = assignment_.condition >= 0 ||
                          any_bound([&](const Layout& bound) { return range_on(bound, patch).first < 0; });
      if (!masked && try_copy(slots, patch)) continue;

      evaluator.evaluate(patch);
      if (masked) {
        mask.assign(patch.count(), 1);
        if (assignment_.condition >= 0)
          std::memcpy(mask.data(), evaluator.values(assignment_.condition), mask.size() * 8);
        for (const Layout& bound : assignment_.bounds) {
          const int64_t corner = bound.at(patch.corner);
          for (int64_t row = 0; row < patch.rows; ++row) {
            for (int64_t lane = 0; lane < patch.lanes; ++lane) {
              mask[row * patch.lanes + lane] &=
                  corner + row * bound.strides[patch.row_dim] + lane * bound.strides[patch.lane_dim] >= 0;
            }
          }
        }
      }
      store(*slots[assignment_.slot], patch, evaluator.values(assignment_.value), masked ? mask.data() : nullptr);
    }
  }
}

// A value that is only loaded, from contiguous rows of the same type, needs no conversion.
bool Sweep::try_copy(Slots slots, const Patch& patch) const {
  const Formula::Step& step = formula_.steps()[assignment_.value];
  if (step.kind != Formula::Step::Kind::Load || !step.args.empty()) return false;
  const Storage& from = *slots[step.slot];
  const Storage& to = *slots[assignment_.slot];
  const Layout& target = assignment_.layout;
  const auto [lowest, highest] = range_on(step.layout, patch);
  if (from.dtype() != to.dtype() || &from == &to || step.layout.strides[patch.lane_dim] != 1 ||
      target.strides[patch.lane_dim] != 1 || lowest < 0 || highest >= from.count()) {
    return false;
  }
  const int64_t source_corner = step.layout.at(patch.corner);
  const int64_t target_corner = target.at(patch.corner);
  for (int64_t row = 0; row < patch.rows; ++row) {
    std::byte* const out = to.data() + bytes_for(to.dtype(), target_corner + row * target.strides[patch.row_dim]);
    const std::byte* in = from.read(source_corner + row * step.layout.strides[patch.row_dim], patch.lanes, out);
    if (in != out) std::memcpy(out, in, bytes_for(to.dtype(), patch.lanes));
  }
  return true;
}

void Sweep::store(const Storage& to, const Patch& patch, const std::byte* values, const int64_t* conditions) const {
  const Lane lane = lane_of(formula_.dtype(assignment_.value));
  const int64_t corner = assignment_.layout.at(patch.corner);
  const int64_t row_stride = assignment_.layout.strides[patch.row_dim];
  const int64_t lane_stride = assignment_.layout.strides[patch.lane_dim];
  if (!conditions && row_stride == lane_stride * patch.lanes) {
    return store_lanes(to, corner, lane_stride, patch.count(), lane, values);
  }
  for (int64_t row = 0; row < patch.rows; ++row) {
    const int64_t start = row * patch.lanes;
    for (int64_t begin = 0, end = 0; begin < patch.lanes; begin = end + 1) {
      end = conditions ? std::find(conditions + start + begin, conditions + start + patch.lanes, 0) - conditions - start
                       : patch.lanes;
      if (end == begin) continue;
      store_lanes(to, corner + row * row_stride + begin * lane_stride, lane_stride, end - begin, lane,
                  values + (start + begin) * bytes_of(lane));
    }
  }
}

// Each row of a patch is one result.
void Sweep::reduce_along_lanes(Slots slots, int64_t first, int64_t last) const {
  const ScalarOp op = assignment_.reduction.value_or(ScalarOp::Add);
  const DType dtype = formula_.dtype(assignment_.value);
  const bool has_kernel = dtype == DType::F64 && op != ScalarOp::Mul;
  const bool is_sum = dtype == DType::F64 && op == ScalarOp::Add;
  const auto join = [&](Scalar& partial, Scalar value) {
    partial = is_sum ? Scalar::of_real(partial.real + value.real) : apply(op, dtype, dtype, partial, value);
  };
  Evaluator evaluator(formula_, registers_, slots, full_patch_.count());
  const size_t rank = formula_.extents().size();
  const int64_t turns = patch_count(spatial_dims_, rank);
  Patch patch = full_patch_;
  std::vector<Scalar> partials;
  for (int64_t number = first; number < last; ++number) {
    place(patch, number, 0, spatial_dims_);
    partials.assign(patch.rows * kPartials, identity_of(op, dtype));
    for (int64_t turn = 0, seen = 0; turn < turns; ++turn, seen += patch.lanes) {
      place(patch, turn, spatial_dims_, rank);
      evaluator.evaluate(patch);
      for (int64_t row = 0; row < patch.rows; ++row) {
        const Scalar* values = reinterpret_cast<const Scalar*>(evaluator.values(assignment_.value)) + row * patch.lanes;
        Scalar* const own = &partials[row * kPartials];
        for (int64_t i = 0; i < patch.lanes;) {
          const int64_t whole =
              has_kernel && (seen + i) % kPartials == 0 ? (patch.lanes - i) / kPartials * kPartials : 0;
          if (whole > 0) simd().fold(op, &own->real, &values[i].real, whole);
          if (whole == 0) join(own[(seen + i) % kPartials], values[i]);
          i += std::max<int64_t>(whole, 1);
        }
      }
    }
    for (int64_t row = 0; row < patch.rows; ++row) {
      Scalar* const own = &partials[row * kPartials];
      for (int64_t half = kPartials / 2; half > 0; half /= 2) {
        for (int64_t i = 0; i < half; ++i) join(own[i], own[i + half]);
      }
      const int64_t address = assignment_.layout.at(patch.corner) + row * assignment_.layout.strides[patch.row_dim];
      store_lanes(*slots[assignment_.slot], address, 1, 1, lane_of(dtype), own);
    }
  }
}

// Each element of a patch is one result.
void Sweep::reduce_across_lanes(Slots slots, int64_t first, int64_t last) const {
  const ScalarOp op = assignment_.reduction.value_or(ScalarOp::Add);
  const DType dtype = formula_.dtype(assignment_.value);
  const StripOp join(op, dtype, dtype);
  Evaluator evaluator(formula_, registers_, slots, full_patch_.count());
  const size_t rank = formula_.extents().size();
  const int64_t turns = patch_count(spatial_dims_, rank);
  const int64_t used = std::clamp<int64_t>(turns, 1, kPartials);  // the others would stay the identity
  const int64_t width = round_up(full_patch_.count(), kStripPadding);
  Patch patch = full_patch_;
  std::vector<Scalar> partials;
  for (int64_t number = first; number < last; ++number) {
    place(patch, number, 0, spatial_dims_);
    partials.assign(used * width, identity_of(op, dtype));
    const auto join_into = [&](int64_t partial, const void* values) {
      join(&partials[partial * width], &partials[partial * width], values, nullptr, patch.count());
    };
    for (int64_t turn = 0; turn < turns; ++turn) {
      place(patch, turn, spatial_dims_, rank);
      evaluator.evaluate(patch);
      join_into(turn % kPartials, evaluator.values(assignment_.value));
    }
    for (int64_t half = kPartials / 2; half > 0; half /= 2) {
      for (int64_t i = 0; i < half && i + half < used; ++i) join_into(i, &partials[(i + half) * width]);
    }
    store(*slots[assignment_.slot], patch, reinterpret_cast<const std::byte*>(partials.data()), nullptr);
  }
}

}  // namespace assay
