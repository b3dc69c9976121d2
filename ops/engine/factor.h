// The operands of a contraction. Each is a batch of matrices, reached through tables of offsets, which express any
// transposition, broadcast, split axis or sliding window alike.
#pragma once

#include <memory>
#include <vector>

#include "ops/engine/lanes.h"

namespace assay {

struct Range {
  int64_t first = 0;
  int64_t count = 0;
};

// The offset of each position of some axes, taken in row-major order.
class Offsets {
 public:
  Offsets() : Offsets({}, {}) {}
  Offsets(const Shape& extents, const Strides& strides);

  int64_t size() const { return size_; }
  int64_t operator[](int64_t i) const {
    return starts_.size() == 1 ? i * stride_ : starts_[i / run_] + i % run_ * stride_;
  }
  // Positions come in runs of this length, evenly spaced by `stride`.
  int64_t run() const { return run_; }
  int64_t stride() const { return stride_; }
  bool is_even() const { return run_ == size_; }
  bool is_contiguous() const { return stride_ == 1 && run_ > 1; }

  // Calls `visit(position - range.first, offset, count)` for each run in the range.
  template <class Visit>
  void for_each_run(Range range, const Visit& visit) const {
    const bool single = starts_.size() == 1;
    int64_t index = single ? 0 : range.first / run_;
    int64_t skipped = single ? range.first : range.first % run_;
    for (int64_t done = 0; done < range.count; ++index, skipped = 0) {
      const int64_t count = std::min(run_ - skipped, range.count - done);
      visit(done, starts_[index] + skipped * stride_, count);
      done += count;
    }
  }

 private:
  int64_t size_ = 1;
  int64_t run_ = 1;
  int64_t stride_ = 0;
  std::vector<int64_t> starts_ = {0};
};

// Element (b, row, column) is at base + batches[b] + rows[row] + columns[column].
struct Matrices {
  const Storage* storage = nullptr;
  int64_t base = 0;
  Offsets batches;
  Offsets rows;
  Offsets columns;

  Matrices transposed() const { return {storage, base, batches, columns, rows}; }
  // out[row * stride + column], for the given ranges.
  void read(int64_t batch, Range row_range, Range column_range, Lane lane, std::byte* out, int64_t stride) const;
  void write(int64_t batch, Range row_range, Range column_range, Lane lane, const std::byte* in, int64_t stride) const;
  // Where `read` would find the block as it wants it, with evenly spaced rows; null if it is not so.
  const std::byte* in_place(int64_t batch, int64_t row, int64_t column, Lane lane) const;
  // Asks the cache for what `read` would touch.
  void prefetch(int64_t batch, Range row_range, Range column_range) const;

 private:
  bool is_better_by_column(Range row_range, Range column_range) const;
};

// Weights that are bit fields of 32-bit words: element (b, k, column) is (field + bias) * scale.
struct BitFields {
  Matrices words;
  Matrices scales;
  Matrices shifts;  // has no storage: its offsets are the values. They do not depend on the column.
  uint32_t mask = 0;
  float bias = 0;
  bool round_to_half = false;
};

// Decodes blocks of bit fields. It transposes the words, which are few, so that lanes run across columns.
class FieldDecoder {
 public:
  explicit FieldDecoder(const BitFields& fields);

  // Holds what one thread has transposed, for the next blocks of the same columns.
  struct Cache {
    Range columns = {-1, 0};
    Bytes words;
    Bytes scales;
  };
  void read(Cache& cache, int64_t batch, Range ks, Range columns, float* out, int64_t stride) const;

 private:
  // The distinct offsets that batches and ks reach, and which of them each (batch, k) uses.
  struct Rows {
    explicit Rows(const Matrices& matrices);
    std::vector<int64_t> offsets;
    std::vector<int32_t> of_position;
  };
  static void transpose(const Matrices& from, const Rows& rows, Range columns, std::byte* out, int64_t stride);

  const BitFields& fields_;
  Rows word_rows_;
  Rows scale_rows_;
  std::vector<int32_t> shifts_;
};

}  // namespace assay
