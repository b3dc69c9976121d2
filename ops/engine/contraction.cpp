#include "ops/engine/contraction.h"

#include <algorithm>
#include <cstring>

#include "ops/engine/parallel.h"

namespace assay {
namespace {

constexpr int64_t kFirstLevelBytes = 16 << 10;    // for a block of the right operand that is used once or twice
constexpr int64_t kSecondLevelBytes = 192 << 10;  // for one that many rows use, and for the sums
constexpr int64_t kMostSharedBytes = 32 << 20;    // for an operand that is converted once for all threads
constexpr int64_t kMostBlockRows = 192;
constexpr int64_t kMostRowDepth = 16 << 10;
constexpr int64_t kRowTileColumns = 7 * kStripPadding;  // an odd multiple spreads its streams over the cache's sets
constexpr int64_t kRowPadding = 16;                     // keeps rows of a power of two out of each other's cache sets

Lane lane_for(Step step) {
  if (step == Step::Integer) return Lane::Integer;
  return step == Step::Fused64 || step == Step::Separate64 ? Lane::Double : Lane::Float;
}

void integer_tile(const Tile& tile, int64_t rows, int64_t lanes) {
  for (int64_t row = 0; row < rows; ++row) {
    uint64_t* const sums = static_cast<uint64_t*>(tile.sums) + row * tile.sums_stride;
    for (int64_t k = 0; k < tile.depth; ++k) {
      const uint64_t left = static_cast<const uint64_t*>(tile.left)[row * tile.left_stride + k];
      const uint64_t* right = static_cast<const uint64_t*>(tile.right) + k * tile.right_stride;
      for (int64_t lane = 0; lane < lanes; ++lane) sums[lane] += left * right[lane];
    }
  }
}

// Cycles for one batch, roughly, with the vector lanes across the columns of `right` and `out`.
double estimate(const Matrices& left, const Matrices& right, const Matrices& out, Lane lane) {
  const int64_t width = simd().vector_bytes / bytes_of(lane);
  const auto size = [](const Offsets& a, const Offsets& b) { return static_cast<double>(a.size() * b.size()); };
  const auto moving = [&](const Matrices& m) {
    return size(m.rows, m.columns) * (m.columns.is_contiguous() ? 0.2 : 0.7);
  };
  const auto vectors = static_cast<double>(std::max<int64_t>(ceil_div(out.columns.size(), width), 2));
  return size(left.rows, left.columns) * vectors / 2 + (left.in_place(0, 0, 0, lane) ? 0 : moving(left)) +
         moving(right) + moving(out);
}

// Splits `total` into equal blocks of at most about `most`, each a multiple of `unit`.
int64_t even_block(int64_t total, int64_t most, int64_t unit) {
  return round_up(ceil_div(total, ceil_div(total, std::max(most, unit))), unit);
}

// Memory that stays with one thread, and so in its cache, from one contraction to the next.
class KeptBytes {
 public:
  Bytes at_least(int64_t size) {
    if (size > size_) std::tie(bytes_, size_) = std::pair(allocate_bytes(size), size);
    return bytes_;
  }

 private:
  Bytes bytes_;
  int64_t size_ = -1;
};

// A task is a block of rows by a block of columns, for one batch. Its sums stay in a scratch block while k advances
// a block at a time, so blocking never changes the order of a sum.
class Driver {
 public:
  explicit Driver(const Contraction& job)
      : job_(job),
        right_(std::get_if<Matrices>(&job.right)),
        lane_(lane_for(job.step)),
        bytes_(bytes_of(lane_)),
        width_(simd().vector_bytes / bytes_),
        batches_(job.out.batches.size()),
        rows_(job.out.rows.size()),
        columns_(job.out.columns.size()),
        depth_(job.left.columns.size()) {
    if (!right_ && depth_ > 0) decoder_.emplace(std::get<BitFields>(job.right));
    choose_blocks();
  }

  void run() {
    const int64_t row_blocks = ceil_div(rows_, block_rows_);
    const int64_t column_blocks = ceil_div(columns_, block_columns_);
    if (shares_right_) convert_right();
    if (column_blocks > 1 && !job_.left.in_place(0, 0, 0, lane_) &&
        batches_ * rows_ * depth_ * bytes_ <= kMostSharedBytes / 8)
      convert_left();
    const double cycles = static_cast<double>(batches_ * (rows_ + 8)) * static_cast<double>(columns_) *
                          static_cast<double>(depth_ + 8) / static_cast<double>(2 * width_);
    // Batches of bit fields share words, so a thread runs all of them on the same columns.
    const int64_t together = decoder_ ? batches_ : 1;
    parallel_for(batches_ / together * column_blocks * row_blocks, cycles, [&](int64_t first, int64_t last) {
      Scratch scratch = make_scratch();
      for (int64_t task = first; task < last; ++task) {
        const Range rows = block(task % row_blocks, block_rows_, rows_);
        const Range columns = block(task / row_blocks % column_blocks, block_columns_, columns_);
        const int64_t batch = task / row_blocks / column_blocks;
        for (int64_t i = 0; i < together; ++i) run_block(scratch, batch + i, rows, columns);
      }
    });
  }

 private:
  struct Scratch {
    Bytes left;
    Bytes right;
    Bytes sums;
    Bytes decoded;  // bit fields in float32, on their way to float64
    FieldDecoder::Cache fields;
  };

  static Range block(int64_t number, int64_t size, int64_t total) {
    return {number * size, std::min(size, total - number * size)};
  }

  void choose_blocks() {
    // A few rows leave registers free for more columns, which hide the latency of a step.
    tile_rows_ = even_block(rows_, kMostTileRows, 1);
    tile_vectors_ = static_cast<int>(
        std::min<uint64_t>(8, std::bit_floor<uint64_t>(kMostTileRows * simd().tile_vectors / tile_rows_)));
    panel_ = tile_vectors_ * width_;
    if (rows_ == 1 && right_ && job_.step == Step::Fused && right_->storage->data() && right_->rows.is_even() &&
        right_->rows.stride() == 1 && right_->columns.is_even() && depth_ % kStripPadding == 0) {
      row_tile_ = simd().row_tile(right_->storage->dtype());
    }
    const int64_t wanted_tasks =
        thread_count() == 1 ? 1 : ceil_div(int64_t{4} * thread_count(), decoder_ ? 1 : batches_);
    const int64_t depth = std::max<int64_t>(depth_, 1);

    if (decoder_ || rows_ <= 2 * kMostTileRows) {
      // Reading the right operand is the cost, so its blocks follow its layout and stay in the nearest cache.
      const bool by_row = right_ && right_->columns.is_contiguous();
      block_columns_ = by_row ? even_block(columns_, std::min<int64_t>(1024, ceil_div(columns_, wanted_tasks)), panel_)
                              : std::max<int64_t>(panel_, 32);
      if (row_tile_) block_columns_ = kRowTileColumns;
      const int64_t room = right_ && !by_row ? kSecondLevelBytes : kFirstLevelBytes;
      block_depth_ = row_tile_ ? even_block(depth, kMostRowDepth, kStripPadding)
                               : even_block(depth, std::max<int64_t>(8, room / bytes_ / block_columns_), 8);
      block_rows_ = even_block(rows_, kSecondLevelBytes / bytes_ / block_columns_, tile_rows_);
      return;
    }
    block_columns_ = even_block(columns_, depth <= 128 ? 512 : 128, panel_);
    block_depth_ = even_block(depth, std::min<int64_t>(1024, kSecondLevelBytes / bytes_ / block_columns_), 32);
    const int64_t row_tasks =
        std::max(ceil_div(wanted_tasks, ceil_div(columns_, block_columns_)),
                 ceil_div(rows_, std::min(kMostBlockRows, kSecondLevelBytes / 2 / bytes_ / block_columns_)));
    block_rows_ = round_up(ceil_div(rows_, row_tasks > 1 ? round_up(row_tasks, thread_count()) : 1), tile_rows_);
    shares_right_ = block_rows_ < rows_ && batches_ * round_up(columns_, panel_) * depth * bytes_ <= kMostSharedBytes;
  }

  int64_t block_stride() const { return block_columns_ + (block_columns_ > 64 ? kRowPadding : 0); }

  Scratch make_scratch() const {
    thread_local std::array<KeptBytes, 4> kept;
    Scratch scratch{.left = kept[0].at_least(tile_rows_ * (block_depth_ + kRowPadding) * bytes_),
                    .sums = kept[1].at_least(block_rows_ * block_stride() * bytes_)};
    if (!shares_right_ && !(row_tile_ && columns_ % kStripPadding == 0))
      scratch.right = kept[2].at_least(block_depth_ * block_stride() * bytes_);
    if (decoder_ && lane_ != Lane::Float) scratch.decoded = kept[3].at_least(block_depth_ * block_stride() * 4);
    return scratch;
  }

  // Lanes past the last column are computed and dropped. They are zeroed since stray subnormals would be slow.
  void clear_padding(std::byte* block, int64_t rows, int64_t columns, int64_t stride) const {
    const int64_t padding = std::min(round_up(columns, panel_), stride) - columns;
    for (int64_t row = 0; row < rows && padding > 0; ++row) {
      std::memset(block + (row * stride + columns) * bytes_, 0, padding * bytes_);
    }
  }

  // Into panels, each [depth][panel_].
  void convert_right() {
    const int64_t panels = ceil_div(columns_, panel_);
    const int64_t slabs = ceil_div(depth_, block_depth_);
    shared_right_ = allocate_bytes(batches_ * panels * depth_ * panel_ * bytes_);
    parallel_for(batches_ * slabs * panels, static_cast<double>(batches_ * columns_ * depth_),
                 [&](int64_t first, int64_t last) {
                   for (int64_t task = first; task < last; ++task) {
                     const int64_t batch = task / panels / slabs;
                     const Range ks = block(task / panels % slabs, block_depth_, depth_);
                     const Range columns = block(task % panels, panel_, columns_);
                     std::byte* const to = shared_panel(batch, columns.first, ks.first);
                     right_->read(batch, ks, columns, lane_, to, panel_);
                     clear_padding(to, ks.count, columns.count, panel_);
                   }
                 });
  }

  std::byte* shared_panel(int64_t batch, int64_t column, int64_t k) const {
    return shared_right_.get() + ((batch * round_up(columns_, panel_) + column) * depth_ + k * panel_) * bytes_;
  }

  void convert_left() {
    const int64_t stride = depth_ + kRowPadding;
    const int64_t slabs = ceil_div(rows_, 16);
    shared_left_ = allocate_bytes(batches_ * rows_ * stride * bytes_);
    parallel_for(batches_ * slabs, static_cast<double>(batches_ * rows_ * depth_), [&](int64_t first, int64_t last) {
      for (int64_t task = first; task < last; ++task) {
        const Range rows = block(task % slabs, 16, rows_);
        std::byte* const to = shared_left_.get() + (task / slabs * rows_ + rows.first) * stride * bytes_;
        if (depth_ > 0) job_.left.read(task / slabs, rows, {0, depth_}, lane_, to, stride);
      }
    });
  }

  void decode_right(Scratch& scratch, int64_t batch, Range ks, Range columns) const {
    std::byte* const floats = (lane_ == Lane::Float ? scratch.right : scratch.decoded).get();
    decoder_->read(scratch.fields, batch, ks, columns, reinterpret_cast<float*>(floats), block_stride());
    if (lane_ == Lane::Float) return;
    simd().strip(ScalarOp::Cast, DType::F32, DType::F64)(scratch.right.get(), floats, floats,
                                                         ks.count * block_stride());
  }

  void run_block(Scratch& scratch, int64_t batch, Range rows, Range columns) const {
    const int64_t stride = block_stride();
    if (job_.initial) {
      job_.initial->read(batch, rows, columns, lane_, scratch.sums.get(), stride);
      clear_padding(scratch.sums.get(), rows.count, columns.count, stride);
    } else {
      std::memset(scratch.sums.get(), 0, rows.count * stride * bytes_);
    }
    for (int64_t k = 0; k < depth_; k += block_depth_) {
      const Range ks = {k, std::min(block_depth_, depth_ - k)};
      if (row_tile_ && columns.count % kStripPadding == 0) {
        run_row(scratch, batch, ks, columns);
        continue;
      }
      if (decoder_) {
        decode_right(scratch, batch, ks, columns);
      } else if (!shares_right_) {
        right_->read(batch, ks, columns, lane_, scratch.right.get(), stride);
      }
      if (!shares_right_) clear_padding(scratch.right.get(), ks.count, columns.count, stride);
      for (int64_t row = 0; row < rows.count; row += tile_rows_) {
        const Range few = {rows.first + row, std::min(tile_rows_, rows.count - row)};
        run_rows(scratch, batch, few, ks, columns, scratch.sums.get() + row * stride * bytes_);
      }
    }
    job_.out.write(batch, rows, columns, lane_, scratch.sums.get(), stride);
  }

  void run_row(Scratch& scratch, int64_t batch, Range ks, Range columns) const {
    job_.left.read(batch, {0, 1}, ks, lane_, scratch.left.get(), 0);
    const int64_t first = right_->base + right_->batches[batch] + right_->columns[columns.first] + ks.first;
    row_tile_({.left = scratch.left.get(),
               .right = right_->storage->data() + bytes_for(right_->storage->dtype(), first),
               .sums = scratch.sums.get(),
               .right_stride = right_->columns.stride(),
               .sums_stride = columns.count,
               .depth = ks.count});
  }

  void run_rows(Scratch& scratch, int64_t batch, Range rows, Range ks, Range columns, std::byte* sums) const {
    Tile tile{.left = scratch.left.get(),
              .left_stride = block_depth_ + kRowPadding,
              .right_stride = shares_right_ ? panel_ : block_stride(),
              .sums_stride = block_stride(),
              .depth = ks.count};
    if (shared_left_) {
      tile.left_stride = depth_ + kRowPadding;
      tile.left = shared_left_.get() + ((batch * rows_ + rows.first) * tile.left_stride + ks.first) * bytes_;
    } else if (const std::byte* in_place = job_.left.in_place(batch, rows.first, ks.first, lane_)) {
      tile.left = in_place;
      tile.left_stride = job_.left.rows.stride();
    } else {
      job_.left.read(batch, rows, ks, lane_, scratch.left.get(), tile.left_stride);
      const int64_t next = rows.first + rows.count;
      job_.left.prefetch(batch, {next, std::min(tile_rows_, rows_ - next)}, ks);
    }
    const TileKernel whole = simd().tile(job_.step, static_cast<int>(rows.count), tile_vectors_);
    for (int64_t column = 0; column < columns.count; column += panel_) {
      tile.right =
          shares_right_ ? shared_panel(batch, columns.first + column, ks.first) : scratch.right.get() + column * bytes_;
      tile.sums = sums + column * bytes_;
      const int64_t lanes = std::min(panel_, columns.count - column);
      const auto vectors = static_cast<int>(std::bit_ceil<uint64_t>(ceil_div(lanes, width_)));
      if (lane_ == Lane::Integer) {
        integer_tile(tile, rows.count, lanes);
      } else {
        (vectors == tile_vectors_ ? whole : simd().tile(job_.step, static_cast<int>(rows.count), vectors))(tile);
      }
    }
  }

  const Contraction& job_;
  const Matrices* right_;  // null for bit fields
  std::optional<FieldDecoder> decoder_;
  Lane lane_;
  int64_t bytes_;
  int64_t width_;  // lanes in a vector
  int64_t batches_, rows_, columns_, depth_;
  int64_t tile_rows_ = 0;
  int tile_vectors_ = 0;
  int64_t panel_ = 0;  // columns in a tile
  int64_t block_rows_ = 0, block_columns_ = 0, block_depth_ = 0;
  bool shares_right_ = false;
  TileKernel row_tile_ = nullptr;
  Bytes shared_left_;
  Bytes shared_right_;
};

}  // namespace

void contract(Contraction job) {
  if (job.out.batches.size() == 0 || job.out.rows.size() == 0 || job.out.columns.size() == 0) return;
  if (const auto* right = std::get_if<Matrices>(&job.right)) {
    // Products commute, so the transposed problem has the same bits.
    Contraction flipped{job.step, right->transposed(), job.left.transposed(), std::nullopt, job.out.transposed()};
    if (job.initial) flipped.initial = job.initial->transposed();
    const Lane lane = lane_for(job.step);
    if (estimate(flipped.left, std::get<Matrices>(flipped.right), flipped.out, lane) <
        estimate(job.left, *right, job.out, lane)) {
      job = std::move(flipped);
    }
  }
  Driver(job).run();
}

Step step_for_exact_products() { return simd().has_fma ? Step::Fused : Step::Separate; }

}  // namespace assay
