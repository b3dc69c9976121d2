#include "ops/engine/factor.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "ops/simd/kernels.h"

namespace assay {
namespace {

// A block that is transposed passes through the first-level cache in pieces of this size.
constexpr int64_t kPieceRows = 8;
constexpr int64_t kPieceColumns = 512;
constexpr int64_t kShortRun = 128;

Range piece(Range whole, int64_t done, int64_t most) {
  return {whole.first + done, std::min(most, whole.count - done)};
}

// Copies kCount floats, `step` apart, from each row. A kStep other than 0 tells the compiler what that is.
template <int64_t kCount, int64_t kStep>
void copy_from_rows(const float* from, int64_t step, std::span<const int64_t> rows, float* to, int64_t stride) {
  for (const int64_t row : rows) {
    float taken[kCount];
#pragma GCC unroll 16
    for (int64_t i = 0; i < kCount; ++i) taken[i] = from[row + i * (kStep == 0 ? step : kStep)];
#pragma GCC unroll 16
    for (int64_t i = 0; i < kCount; ++i) to[i] = taken[i];
    to += stride;
  }
}

constexpr int64_t kWidestCopy = 16;

template <size_t... kCounts>
constexpr auto copies_by_count(std::index_sequence<kCounts...> /*unused*/) {
  return std::array{
      std::array{copy_from_rows<kCounts + 1, 0>, copy_from_rows<kCounts + 1, 1>, copy_from_rows<kCounts + 1, 2>}...};
}

// The rows of a sliding window are many short runs, which cannot each afford a call. So a few columns are copied from
// many rows at a time.
void read_short_runs(const Storage& storage, int64_t base, const Offsets& rows, Range row_range, const Offsets& columns,
                     Range column_range, float* out, int64_t stride) {
  static constexpr auto kCopies = copies_by_count(std::make_index_sequence<kWidestCopy>());
  constexpr int64_t kMany = 48;
  const int64_t step = columns.stride();
  const auto* const data = reinterpret_cast<const float*>(storage.data());
  for (int64_t done = 0; done < row_range.count; done += kMany, out += kMany * stride) {
    int64_t offsets[kMany];
    const Range some = piece(row_range, done, kMany);
    rows.for_each_run(some, [&](int64_t row, int64_t offset, int64_t count) {
      for (int64_t i = 0; i < count; ++i) offsets[row + i] = base + offset + i * rows.stride();
    });
    columns.for_each_run(column_range, [&](int64_t column, int64_t offset, int64_t count) {
      for (int64_t i = 0; i < count; i += kWidestCopy) {
        const auto copy = kCopies[std::min(kWidestCopy, count - i) - 1][step == 1 || step == 2 ? step : 0];
        copy(data + offset + i * step, step, std::span(offsets, some.count), out + column + i, stride);
      }
    });
  }
}

void read_by_row(const Storage& storage, int64_t base, const Offsets& rows, Range row_range, const Offsets& columns,
                 Range column_range, Lane lane, std::byte* out, int64_t stride) {
  const bool has_short_runs = columns.stride() != 1 || std::min(columns.run(), column_range.count) <= kShortRun;
  if (lane == Lane::Float && holds_lanes(storage, lane) && has_short_runs && row_range.count >= kPieceRows)
    return read_short_runs(storage, base, rows, row_range, columns, column_range, reinterpret_cast<float*>(out),
                           stride);
  const bool halves = storage.dtype() == DType::F16 && lane == Lane::Float && storage.data() && columns.stride() == 1;
  const auto widen_half = simd().widen_half;
  rows.for_each_run(row_range, [&](int64_t first_row, int64_t row_offset, int64_t row_count) {
    for (int64_t row = first_row; row < first_row + row_count; ++row, row_offset += rows.stride()) {
      columns.for_each_run(column_range, [&](int64_t column, int64_t offset, int64_t count) {
        std::byte* const to = out + (row * stride + column) * bytes_of(lane);
        const int64_t first = base + row_offset + offset;
        if (halves) return widen_half(storage.data() + 2 * first, reinterpret_cast<float*>(to), count);
        load_lanes(storage, first, columns.stride(), count, lane, to);
      });
    }
  });
}

void write_by_row(const Storage& storage, int64_t base, const Offsets& rows, Range row_range, const Offsets& columns,
                  Range column_range, Lane lane, const std::byte* in, int64_t stride) {
  for (int64_t row = 0; row < row_range.count; ++row) {
    const int64_t start = base + rows[row_range.first + row];
    columns.for_each_run(column_range, [&](int64_t column, int64_t offset, int64_t count) {
      store_lanes(storage, start + offset, columns.stride(), count, lane,
                  in + (row * stride + column) * bytes_of(lane));
    });
  }
}

bool lies_in_rows(const Storage& storage, const Offsets& rows, const Offsets& columns, Lane lane) {
  return holds_lanes(storage, lane) && rows.is_even() && columns.is_even() && columns.stride() == 1;
}

double cycles_per_element(const Offsets& offsets, Range range) {
  return 30.0 / static_cast<double>(std::min(offsets.run(), range.count)) + (std::abs(offsets.stride()) > 1 ? 1.5 : 0);
}

}  // namespace

Offsets::Offsets(const Shape& extents, const Strides& strides) : size_(element_count(extents)) {
  size_t outer = extents.size();
  for (; outer > 0; --outer) {
    if (extents[outer - 1] <= 1) continue;
    if (run_ == 1) stride_ = strides[outer - 1];
    if (strides[outer - 1] != stride_ * run_) break;
    run_ *= extents[outer - 1];
  }
  for (size_t axis = outer; axis-- > 0;) {
    const size_t inner = starts_.size();
    for (int64_t i = 1; i < extents[axis]; ++i) {
      for (size_t j = 0; j < inner; ++j) starts_.push_back(starts_[j] + i * strides[axis]);
    }
  }
}

bool Matrices::is_better_by_column(Range row_range, Range column_range) const {
  if (holds_lanes(*storage, Lane::Float) && rows.run() < kPieceRows) return false;  // see read_short_runs
  return cycles_per_element(rows, row_range) + 0.5 < cycles_per_element(columns, column_range);
}

void Matrices::read(int64_t batch, Range row_range, Range column_range, Lane lane, std::byte* out,
                    int64_t stride) const {
  const int64_t start = base + batches[batch];
  if (!is_better_by_column(row_range, column_range)) {
    return read_by_row(*storage, start, rows, row_range, columns, column_range, lane, out, stride);
  }
  if (lies_in_rows(*storage, columns, rows, lane)) {
    const int64_t first = start + rows[row_range.first] + columns[column_range.first];
    return transpose_lanes(lane, storage->data() + first * bytes_of(lane), columns.stride(), out, stride,
                           column_range.count, row_range.count);
  }
  constexpr int64_t kStride = kPieceColumns + 16;
  alignas(64) std::byte flipped[kPieceRows * kStride * 8];
  for (int64_t column = 0; column < column_range.count; column += kPieceRows) {
    for (int64_t row = 0; row < row_range.count; row += kPieceColumns) {
      const Range few = piece(column_range, column, kPieceRows);
      const Range many = piece(row_range, row, kPieceColumns);
      read_by_row(*storage, start, columns, few, rows, many, lane, flipped, kStride);
      transpose_lanes(lane, flipped, kStride, out + (row * stride + column) * bytes_of(lane), stride, few.count,
                      many.count);
    }
  }
}

void Matrices::write(int64_t batch, Range row_range, Range column_range, Lane lane, const std::byte* in,
                     int64_t stride) const {
  const int64_t start = base + batches[batch];
  if (!is_better_by_column(row_range, column_range)) {
    return write_by_row(*storage, start, rows, row_range, columns, column_range, lane, in, stride);
  }
  if (lies_in_rows(*storage, columns, rows, lane)) {
    const int64_t first = start + rows[row_range.first] + columns[column_range.first];
    return transpose_lanes(lane, in, stride, storage->data() + first * bytes_of(lane), columns.stride(),
                           row_range.count, column_range.count);
  }
  alignas(64) std::byte flipped[kPieceRows * kPieceColumns * 8];
  for (int64_t column = 0; column < column_range.count; column += kPieceRows) {
    for (int64_t row = 0; row < row_range.count; row += kPieceColumns) {
      const Range few = piece(column_range, column, kPieceRows);
      const Range many = piece(row_range, row, kPieceColumns);
      transpose_lanes(lane, in + (row * stride + column) * bytes_of(lane), stride, flipped, many.count, many.count,
                      few.count);
      write_by_row(*storage, start, columns, few, rows, many, lane, flipped, many.count);
    }
  }
}

const std::byte* Matrices::in_place(int64_t batch, int64_t row, int64_t column, Lane lane) const {
  if (!lies_in_rows(*storage, rows, columns, lane)) return nullptr;
  return storage->data() + (base + batches[batch] + rows[row] + column) * bytes_of(lane);
}

void Matrices::prefetch(int64_t batch, Range row_range, Range column_range) const {
  if (columns.stride() != 1 || columns.run() != columns.size()) return;
  for (int64_t row = row_range.first; row < row_range.first + row_range.count; ++row) {
    storage->prefetch(base + batches[batch] + rows[row] + column_range.first, column_range.count);
  }
}

FieldDecoder::Rows::Rows(const Matrices& matrices) {
  std::vector<int64_t> all;
  for (int64_t batch = 0; batch < matrices.batches.size(); ++batch) {
    const int64_t start = matrices.base + matrices.batches[batch];
    matrices.rows.for_each_run({0, matrices.rows.size()}, [&](int64_t /*unused*/, int64_t offset, int64_t count) {
      for (int64_t i = 0; i < count; ++i) all.push_back(start + offset + i * matrices.rows.stride());
    });
  }
  std::ranges::unique_copy(all, std::back_inserter(offsets));
  std::ranges::sort(offsets);
  offsets.erase(std::unique(offsets.begin(), offsets.end()), offsets.end());
  const bool gapless = offsets.back() - offsets.front() + 1 == std::ssize(offsets);
  for (const int64_t offset : all) {
    of_position.push_back(static_cast<int32_t>(gapless ? offset - offsets.front()
                                                       : std::ranges::lower_bound(offsets, offset) - offsets.begin()));
  }
}

FieldDecoder::FieldDecoder(const BitFields& fields)
    : fields_(fields), word_rows_(fields.words), scale_rows_(fields.scales) {
  const Rows shifts(fields.shifts);
  for (const int32_t row : shifts.of_position) shifts_.push_back(static_cast<int32_t>(shifts.offsets[row]));
}

// out[row][column] is the element at rows.offsets[row] + from.columns[column]: a word as it is, or a scale as a float.
void FieldDecoder::transpose(const Matrices& from, const Rows& rows, Range columns, std::byte* out, int64_t stride) {
  // Words go through as floats, which are only moved.
  struct AsFloats final : Generator {
    explicit AsFloats(const Generator* source) : words(source) {}
    void generate(int64_t first, int64_t count, void* to) const override { words->generate(first, count, to); }
    const Generator* words;
  };
  const Storage& original = *from.storage;
  const Storage floats = original.generator()
                             ? Storage(DType::F32, original.count(), std::make_shared<AsFloats>(original.generator()))
                             : Storage(DType::F32, original.count(), Bytes(Bytes(), original.data()));
  const int64_t count = std::ssize(rows.offsets);
  for (int64_t begin = 0, end = 1; begin < count; begin = end++) {
    const int64_t step = end < count ? rows.offsets[end] - rows.offsets[begin] : 0;
    while (end < count && rows.offsets[end] - rows.offsets[end - 1] == step) ++end;
    const Matrices run = {is_float(original.dtype()) ? &original : &floats, rows.offsets[begin], Offsets(),
                          Offsets({end - begin}, {step}), from.columns};
    run.read(0, {0, end - begin}, columns, Lane::Float, out + begin * stride * 4, stride);
  }
}

void FieldDecoder::read(Cache& cache, int64_t batch, Range ks, Range columns, float* out, int64_t stride) const {
  const int64_t lanes = round_up(columns.count, kStripPadding);
  if (cache.columns.first != columns.first || cache.columns.count != columns.count) {
    const auto fill = [&](Bytes& bytes, const Matrices& from, const Rows& rows) {
      const int64_t size = std::ssize(rows.offsets) * lanes * 4;
      if (columns.count > cache.columns.count) bytes = allocate_bytes(size);
      if (lanes != columns.count) std::memset(bytes.get(), 0, size);
      transpose(from, rows, columns, bytes.get(), lanes);
    };
    fill(cache.words, fields_.words, word_rows_);
    fill(cache.scales, fields_.scales, scale_rows_);
    cache.columns = columns;
  }
  const int64_t position = batch * fields_.words.rows.size() + ks.first;
  simd().decode_fields({.words = reinterpret_cast<const uint32_t*>(cache.words.get()),
                        .scales = reinterpret_cast<const float*>(cache.scales.get()),
                        .word_rows = &word_rows_.of_position[position],
                        .shifts = &shifts_[position],
                        .scale_rows = &scale_rows_.of_position[position],
                        .mask = fields_.mask,
                        .bias = fields_.bias,
                        .round_to_half = fields_.round_to_half,
                        .stride = lanes},
                       ks.count, lanes, out, stride);
}

}  // namespace assay
