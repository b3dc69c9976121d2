// Copies and products of whole tiles, which a warp does as one. The operands are, for each tile, its first element, its
// row stride and its column stride.
#include <algorithm>
#include <utility>

#include "interp/tir/plain/machine.h"
#include "ops/numeric/rounding.h"

namespace assay::tir::plain {
namespace {

class TileAccess {
 public:
  TileAccess(Machine& machine, const Instruction& in, size_t which, int thread)
      : machine_(machine),
        in_(in),
        tile_(in.stmt->tiles[which]),
        thread_(thread),
        memory_(machine.memory[machine.kernel.owner_of(tile_.first->id)]) {
    for (size_t i = 0; i < steps_.size(); ++i)
      steps_.at(i) =
          Machine::steering(machine[in.details->operands[3 * which + i]][thread], in, "decides the place of a tile");
  }

  // In row-major order.
  void read(std::vector<Datum>& data) const {
    data.resize(static_cast<size_t>(tile_.rows) * tile_.columns);
    bool is_written = true;
    const auto read_cell = [&, out = data.data()](int64_t i, const auto& cell, Poison mark) {
      out[i].value.real = cell;
      out[i].poison = mark - 1;
      is_written &= mark != 0;
    };
    if (for_each_cell(read_cell) && is_written) return;
    for_each_element([&](int64_t i, int64_t element) { data[i] = machine_.load(in_, *tile_.first, element, thread_); });
  }

  void write(const std::vector<Datum>& data) const {
    memory_.was_changed = true;
    const auto write_cell = [in = data.data()]<class Cell>(int64_t i, Cell& cell, Poison& mark) {
      cell =
          std::isnan(in[i].value.real) ? std::numeric_limits<Cell>::quiet_NaN() : static_cast<Cell>(in[i].value.real);
      mark = in[i].poison + 1;
    };
    if (for_each_cell(write_cell)) return;
    for_each_element([&](int64_t i, int64_t element) { machine_.store(in_, element, thread_, data[i]); });
  }

 private:
  template <class Visit>
  void for_each_element(const Visit& visit) const {
    const auto [first, down, across] = steps_;
    for (int64_t row = 0, i = 0, columns = tile_.columns; row < tile_.rows; ++row) {
      for (int64_t column = 0; column < columns; ++column)
        visit(i++, static_cast<int64_t>(first + row * down + column * across));
    }
  }

  // The shortcut, for a tile of plain floats that is all in range. False for any other.
  template <class Visit>
  [[gnu::flatten]] bool for_each_cell(const Visit& visit) const {
    const auto count = static_cast<uint64_t>(memory_.count);
    if (!memory_.is_direct || !memory_.marks || memory_.claims || machine_.watcher ||
        std::ranges::max(steps_) >= count ||
        steps_[0] + (tile_.rows - 1) * steps_[1] + (tile_.columns - 1) * steps_[2] >= count) {
      return false;
    }
    const auto visit_all = [&, copies = memory_.copies, copy = memory_.copy_of[thread_],
                            marks = memory_.marks](auto* cells) {
      for_each_element([&](int64_t i, int64_t element) {
        visit(i, cells[element * copies + copy], marks[element * copies + copy]);
      });
      return true;
    };
    if (memory_.layout.held == DType::F32) return visit_all(reinterpret_cast<float*>(memory_.data));
    return memory_.layout.held == DType::F64 && visit_all(reinterpret_cast<double*>(memory_.data));
  }

  Machine& machine_;
  const Instruction& in_;
  const BufferTile& tile_;
  int thread_;
  Memory& memory_;
  std::array<uint64_t, 3> steps_{};
};

// c += a @ b, by ascending k, in `Sum`. A product of two 16-bit floats is exact in float32.
template <class Sum>
[[gnu::flatten]] void accumulate(const Stmt& stmt, std::vector<Datum>& c, const std::vector<Datum>& a,
                                 const std::vector<Datum>& b) {
  constexpr bool kIsReal = std::is_floating_point_v<Sum>;
  constexpr int64_t kRun = 8;  // of columns, which the compiler can keep in vector registers
  const auto number = [](const Datum& datum) {
    return kIsReal ? static_cast<Sum>(datum.value.real) : static_cast<Sum>(datum.value.integer);
  };
  const int64_t depth = stmt.tiles[2].columns;
  const int64_t columns = stmt.tiles[0].columns;
  const DType dtype = stmt.tiles[0].first->dtype;
  thread_local std::vector<std::array<Sum, kRun>> right;
  right.resize(depth);
  for (int64_t first = 0; first < columns; first += kRun) {
    const int64_t count = std::min(kRun, columns - first);
    std::array<Poison, kRun> column_poison{};
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = 0; j < count; ++j) {
        right[k][j] = number(b[k * columns + first + j]);
        column_poison[j] = either(column_poison[j], b[k * columns + first + j].poison);
      }
    }
    for (int64_t row = 0; row < stmt.tiles[0].rows; ++row) {
      Datum* const out = &c[row * columns + first];
      std::array<Sum, kRun> sums{};
      Poison row_poison = 0;
      for (int64_t j = 0; j < count; ++j) sums[j] = number(out[j]);
      for (int64_t k = 0; k < depth; ++k) {
        const Sum left = number(a[row * depth + k]);
        row_poison = either(row_poison, a[row * depth + k].poison);
        for (int64_t j = 0; j < kRun; ++j) sums[j] += left * right[k][j];
      }
      for (int64_t j = 0; j < count; ++j) {
        out[j] = {kIsReal ? Scalar::of_real(dtype == DType::F16 ? round_to(DType::F16, static_cast<double>(sums[j]))
                                                                : round_to(dtype, static_cast<double>(sums[j])))
                          : Scalar::of_integer(wrap_to(dtype, static_cast<int64_t>(sums[j]))),
                  either(out[j].poison, either(row_poison, column_poison[j]))};
      }
    }
  }
}

}  // namespace

void run_tiles(Machine& machine, const Instruction& in) {
  thread_local std::array<std::vector<Datum>, 3> sources;
  const DType dtype = in.stmt->tiles[0].first->dtype;
  int last_warp = -1;
  for (const int thread : machine.active) {
    if (std::exchange(last_warp, thread / machine.block.warp_size) == thread / machine.block.warp_size) continue;
    for (size_t i = 1; i < in.stmt->tiles.size(); ++i) TileAccess(machine, in, i, thread).read(sources.at(i - 1));
    if (in.stmt->tiles.size() > 2) {
      (dtype == DType::F64 ? accumulate<double>
       : is_float(dtype)   ? accumulate<float>
                           : accumulate<uint64_t>)(*in.stmt, sources[0], sources[1], sources[2]);
    }
    TileAccess(machine, in, 0, thread).write(sources[0]);
  }
}

}  // namespace assay::tir::plain
