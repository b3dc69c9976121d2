#include "ops/engine/evaluator.h"

#include <algorithm>
#include <cstring>

#include "ir/error.h"

namespace assay {
namespace {

using Kind = Formula::Step::Kind;

bool holds(const Storage& storage, int64_t address) { return address >= 0 && address < storage.count(); }

// Like load_lanes, but gives zero outside the storage.
void load_run(const Storage& from, int64_t first, int64_t stride, int64_t count, Lane lane, std::byte* out) {
  int64_t begin = 0;
  int64_t end = count;
  while (begin < end && !holds(from, first + begin * stride)) ++begin;
  while (begin < end && !holds(from, first + (end - 1) * stride)) --end;
  if (end - begin != count) std::memset(out, 0, count * bytes_of(lane));
  load_lanes(from, first + begin * stride, stride, end - begin, lane, out + begin * bytes_of(lane));
}

void fill_index(const Layout& layout, const Patch& patch, int64_t* out) {
  const int64_t corner = layout.at(patch.corner);
  const int64_t lane_stride = layout.strides[patch.lane_dim];
  for (int64_t row = 0; row < patch.rows; ++row) {
    int64_t value = corner + row * layout.strides[patch.row_dim];
    for (int64_t lane = 0; lane < patch.lanes; ++lane, value += lane_stride) *out++ = value;
  }
}

void check_indices(const int64_t* indices, int64_t count, int64_t extent, int64_t* out) {
  for (int64_t i = 0; i < count; ++i) {
    if (indices[i] < 0 || indices[i] >= extent) {
      throw fault("index {} is out of bounds: the axis has extent {}", indices[i], extent).caused_by_data();
    }
    out[i] = indices[i];
  }
}

}  // namespace

Registers::Registers(const Formula& formula, std::vector<int> kept_steps)
    : of_step(formula.steps().size(), -1), kept(std::move(kept_steps)) {
  const auto& steps = formula.steps();
  const int never = static_cast<int>(steps.size());
  std::vector<int> last_use(steps.size(), -1);
  for (const int step : kept) last_use[step] = never;
  for (int i = never; i-- > 0;) {
    if (last_use[i] < 0) continue;
    for (const int arg : steps[i].args) last_use[arg] = std::max(last_use[arg], i);
  }
  std::vector<int> free;
  for (int i = 0; i < never; ++i) {
    if (last_use[i] < 0) continue;
    if (free.empty() || steps[i].kind == Kind::Constant) free.push_back(count++);  // a constant is filled only once
    of_step[i] = free.back();
    free.pop_back();
    for (const int arg : steps[i].args) {
      if (last_use[arg] != i || steps[arg].kind == Kind::Constant) continue;
      free.push_back(of_step[arg]);
      last_use[arg] = never;
    }
  }
}

Evaluator::Evaluator(const Formula& formula, const Registers& registers, Slots slots, int64_t patch_elements)
    : formula_(formula),
      registers_(registers),
      slots_(slots),
      register_bytes_((round_up(patch_elements, kStripPadding) + kStripPadding) * 8),
      memory_(allocate_bytes((registers.count + 1) * register_bytes_)) {
  for (int i = 0; i < std::ssize(formula.steps()); ++i) {
    const Formula::Step& step = formula.steps()[i];
    places_.push_back(values(i));
    if (step.kind != Kind::Constant || registers.of_step[i] < 0) continue;
    fill_lanes(lane_of(step.dtype), values(i), round_up(patch_elements, kStripPadding), step.value);
  }
}

void Evaluator::evaluate(const Patch& patch) {
  for (int i = 0; i < std::ssize(formula_.steps()); ++i) {
    if (registers_.of_step[i] < 0) continue;
    const Formula::Step& step = formula_.steps()[i];
    const auto arg = [&](size_t which) { return places_[step.args[std::min(which, step.args.size() - 1)]]; };
    switch (step.kind) {
      case Kind::Constant: break;
      case Kind::Index: fill_index(step.layout, patch, reinterpret_cast<int64_t*>(values(i))); break;
      case Kind::Load:
        places_[i] = in_place(i, patch);
        if (places_[i]) break;
        places_[i] = values(i);
        step.args.empty() ? load(step, patch, values(i)) : gather(step, patch, values(i));
        break;
      case Kind::Apply: step.op(values(i), arg(0), arg(1), arg(2), patch.count()); break;
      case Kind::Check:
        check_indices(reinterpret_cast<const int64_t*>(arg(0)), patch.count(), step.value.integer,
                      reinterpret_cast<int64_t*>(values(i)));
        break;
    }
  }
}

// Null unless the patch is one run of the storage, with room after it for a strip's padding.
const std::byte* Evaluator::in_place(int step, const Patch& patch) const {
  const Formula::Step& load = formula_.steps()[step];
  const Storage& from = *slots_[load.slot];
  const Lane lane = lane_of(load.dtype);
  const bool is_run = load.layout.strides[patch.lane_dim] == 1 &&
                      (patch.rows == 1 || load.layout.strides[patch.row_dim] == patch.lanes);
  if (!is_run || !load.args.empty() || !holds_lanes(from, lane) || std::ranges::count(registers_.kept, step) > 0)
    return nullptr;
  const int64_t first = load.layout.at(patch.corner);
  const bool fits = first >= 0 && first + round_up(patch.count(), kStripPadding) <= from.count();
  return fits ? from.data() + first * bytes_of(lane) : nullptr;
}

void Evaluator::load(const Formula::Step& step, const Patch& patch, std::byte* out) const {
  const Storage& from = *slots_[step.slot];
  const Lane lane = lane_of(step.dtype);
  const int64_t first = step.layout.at(patch.corner);
  const int64_t row_stride = step.layout.strides[patch.row_dim];
  const int64_t lane_stride = step.layout.strides[patch.lane_dim];
  const int64_t row_bytes = patch.lanes * bytes_of(lane);

  if (patch.rows == 1 || row_stride == lane_stride * patch.lanes) {
    load_run(from, first, lane_stride, patch.count(), lane, out);
  } else if (row_stride == 1 && std::abs(lane_stride) > 1 && patch.rows >= 8) {
    for (int64_t i = 0; i < patch.lanes; ++i) {
      load_run(from, first + i * lane_stride, 1, patch.rows, lane, memory_.get() + i * patch.rows * bytes_of(lane));
    }
    transpose_lanes(lane, memory_.get(), patch.rows, out, patch.lanes, patch.lanes, patch.rows);
  } else if (lane_stride == 0) {
    load_run(from, first, row_stride, patch.rows, lane, memory_.get());
    for (int64_t row = 0; row < patch.rows; ++row) {
      fill_lanes(lane, out + row * row_bytes, patch.lanes, get_lane(lane, memory_.get(), row));
    }
  } else {
    for (int64_t row = 0; row < patch.rows; ++row) {
      load_run(from, first + row * row_stride, lane_stride, patch.lanes, lane, out + row * row_bytes);
    }
  }
}

void Evaluator::gather(const Formula::Step& step, const Patch& patch, std::byte* out) const {
  const Lane lane = lane_of(step.dtype);
  const int64_t corner = step.layout.at(patch.corner);
  const int64_t lane_stride = step.layout.strides[patch.lane_dim];
  const auto* offsets = reinterpret_cast<const int64_t*>(places_[step.args[0]]);
  const Storage& from = *slots_[step.slot];
  const bool has_runs = patch.lanes >= 8 && offsets[0] == offsets[7];
  if (!has_runs && from.data() && !is_packed(from.dtype())) {
    auto* const addresses = reinterpret_cast<int64_t*>(memory_.get());
    fill_index(step.layout, patch, addresses);
    for (int64_t i = 0; i < patch.count(); ++i) addresses[i] += offsets[i];
    return gather_lanes(from, addresses, patch.count(), lane, out);
  }
  for (int64_t row = 0; row < patch.rows; ++row, offsets += patch.lanes) {
    const int64_t first = corner + row * step.layout.strides[patch.row_dim];
    for (int64_t begin = 0, end = 0; begin < patch.lanes; begin = end) {  // lanes with one offset load as a run
      while (end < patch.lanes && offsets[end] == offsets[begin]) ++end;
      load_run(from, first + offsets[begin] + begin * lane_stride, lane_stride, end - begin, lane,
               out + (row * patch.lanes + begin) * bytes_of(lane));
    }
  }
}

}  // namespace assay
