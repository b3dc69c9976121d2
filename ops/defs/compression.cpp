// Ops that look weights up in tables.
#include "ops/defs/compression.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "ops/simd/kernels.h"

namespace assay {
namespace {

constexpr std::array kCodeTypes = {DType::U1, DType::U2, DType::U3, DType::U4, DType::U6, DType::U8};

// Element p of the result is tables[the group of p][codes[p]].
class Palette final : public Generator {
 public:
  // `codes` is bytes that hold codes of `bits` bits; if that is 8, it may be of a packed type, with a code in each
  // element.
  Palette(Tensor codes, int bits, Tensor tables, const Shape& shape, const Shape& groups)
      : codes_(std::move(codes)),
        bits_(bits),
        tables_(std::move(tables)),
        groups_(shape, groups),
        entries_(tables_.count() / element_count(groups)),
        has_one_table_(element_count(groups) == 1) {}

  void prepare() override {
    tables_ = dense(tables_);
    codes_.storage().force();
    if (!codes_.is_row_major() || codes_.offset() != 0) codes_ = copied(codes_, Precision::Declared);
    if (is_packed(codes_.storage().dtype())) bits_ = bits_of(codes_.storage().dtype());
  }

  void generate(int64_t first, int64_t count, void* out) const override {
    const int64_t bytes = bytes_for(tables_.storage().dtype(), 1);
    const auto each = bytes == 1   ? look_up_each<1>
                      : bytes == 2 ? look_up_each<2>
                      : bytes == 4 ? look_up_each<4>
                                   : look_up_each<8>;
    for (int64_t done = 0, size = 0; done < count; done += size) {
      const int64_t at = first + done;
      size = std::min({count - done, kChunk, groups_.run_from(at)});
      alignas(64) uint8_t scratch[kChunk + 8];
      each(table_at(at), read_codes(at, size, scratch), bits_, at * bits_ % 8,
           static_cast<std::byte*>(out) + done * bytes, size);
    }
  }

  int64_t generate_floats(int64_t first, int64_t count, float* out) const override {
    int64_t done = 0;
    while (done < count && tables_.storage().dtype() == DType::F16 && (first + done) * bits_ % 8 == 0) {
      const int64_t at = first + done;
      const int64_t size = std::min({count - done, kChunk, has_one_table_ ? count : groups_.run_from(at)});
      alignas(64) uint8_t scratch[kChunk + 8];
      const int64_t made = simd().look_up_halves(table_at(at), bits_, read_codes(at, size, scratch), out + done, size);
      done += made;
      if (made < size) break;
    }
    return done;
  }

  void prefetch(int64_t first, int64_t count) const override {
    const int64_t ratio =
        is_packed(codes_.storage().dtype()) ? 8 : bits_;  // eighths of an element of the storage for each code
    codes_.storage().prefetch(first * ratio / 8, count * ratio / 8);
    if (!has_one_table_) tables_.storage().prefetch(tables_.offset() + groups_.block_of(first) * entries_, entries_);
  }

 private:
  static constexpr int64_t kChunk = 1024;

  template <size_t kBytes>
  static void look_up_each(const std::byte* table, const uint8_t* packed, int bits, int64_t skipped, std::byte* out,
                           int64_t count) {
    uint32_t waiting = *packed++ >> skipped;
    for (int64_t i = 0, held = 8 - skipped; i < count; ++i, waiting >>= bits, held -= bits) {
      if (held < bits) {
        waiting |= uint32_t{*packed++} << held;
        held += 8;
      }
      std::memcpy(out + i * kBytes, table + (waiting & ((1U << bits) - 1)) * kBytes, kBytes);
    }
  }

  const std::byte* table_at(int64_t position) const {
    return tables_.data<std::byte>() +
           (has_one_table_ ? 0 : bytes_for(tables_.storage().dtype(), groups_.block_of(position) * entries_));
  }

  // The bytes that hold these codes.
  const uint8_t* read_codes(int64_t first, int64_t count, uint8_t* scratch) const {
    const Storage& storage = codes_.storage();
    const int64_t start = first * bits_ / 8;
    return reinterpret_cast<const uint8_t*>(
        storage.generator() ? storage.read(start, ceil_div((first + count) * bits_, 8) - start, scratch)
                            : storage.data() + start);
  }

  Tensor codes_;
  int bits_;
  Tensor tables_;
  Blocks groups_;
  int64_t entries_;
  bool has_one_table_;
};

Tensor expand(const Tensor& codes, int bits, const Tensor& tables, const Shape& shape, const Shape& groups) {
  auto palette = std::make_shared<Palette>(codes, bits, tables, shape, groups);
  return {{tables.dtype(), shape},
          std::make_shared<Storage>(unpacked(tables.storage().dtype()), element_count(shape), palette)};
}

// ios16: one table, and codes packed into a flat array of bytes.
Tensor expand_packed(const Tensor& bytes, const Tensor& table, const Shape& shape) {
  const int bits = std::countr_zero(static_cast<uint64_t>(table.count()));
  if (table.rank() != 1 || table.count() != int64_t{1} << (bits % 9) || bits == 0 || bits == 5 || bits == 7) {
    throw bad_input("`lut` must be a list of 2, 4, 16, 64 or 256 values, not {}", to_string(table.type()));
  }
  const TensorType wanted = {DType::U8, {ceil_div(element_count(shape) * bits, 8)}};
  if (bytes.type() != wanted) {
    throw bad_input("{}-bit codes for {} take {}, but `indices` is {}", bits, to_string(shape), to_string(wanted),
                    to_string(bytes.type()));
  }
  return expand(bytes, bits, table, shape, {});
}

Value lut_to_dense(const Call& call) {
  const Tensor& codes = call.tensor("indices");
  return call.has("shape") ? expand_packed(codes, call.tensor("lut"), call.integers("shape")) : look_up(call, codes);
}

// In the ios16 form, the size of the indices gives the width of a code, and that gives the size of the table.
std::vector<TensorType> lut_types(const Call& call, std::string_view name, const Clue& clue) {
  if (!call.has("shape")) return {};
  const int64_t count = element_count(call.integers("shape"));
  std::vector<TensorType> types;
  for (const int64_t bits : {1, 2, 4, 6, 8}) {
    const TensorType bytes = {DType::U8, {ceil_div(count * bits, 8)}};
    const int64_t entries = int64_t{1} << bits;
    if (name == "indices" && (!call.has("lut") || call.tensor("lut").count() == entries)) types.push_back(bytes);
    if (name != "lut" || !call.has("indices") || call.tensor("indices").shape() != bytes.shape) continue;
    types.push_back({clue.dtype.value_or(DType::F16), {entries}});
    if (!clue.dtype) types.push_back({DType::F32, {entries}});
  }
  return types;
}

}  // namespace

// The tables are [groups on each axis..., entries, vector size].
Tensor look_up(const Call& call, const Tensor& codes) {
  const Tensor& tables = call.tensor("lut");
  const size_t rank = codes.rank();
  bool fits = std::ranges::count(kCodeTypes, codes.dtype()) > 0 && tables.rank() == rank + 2 &&
              tables.size(-2) == int64_t{1} << bits_of(codes.dtype()) && tables.count() > 0;
  for (size_t axis = 0; fits && axis < rank; ++axis) fits = codes.shape()[axis] % tables.shape()[axis] == 0;
  if (!fits) throw bad_input("`lut` {} does not fit `indices` {}", to_string(tables.type()), to_string(codes.type()));

  const Shape groups(tables.shape().begin(), tables.shape().end() - 2);
  const int64_t components = tables.size(-1);
  if (components == 1) return expand(codes, 8, tables, codes.shape(), groups);
  std::vector<Tensor> parts;
  for (int64_t i = 0; i < components; ++i)
    parts.push_back(expand(codes, 8, tables.sliced(rank + 1, i, 1), codes.shape(), groups));
  return concatenate(parts, normalize_axis(call.integer("vector_axis"), rank), true, call.precision());
}

Blocks::Blocks(Shape shape, Shape counts) : shape_(std::move(shape)), counts_(std::move(counts)) {
  while (!counts_.empty() && counts_.back() == 1) counts_.pop_back();
  const auto split = std::ssize(counts_);
  run_ = element_count(Shape(shape_.begin() + split, shape_.end()));
  if (split > 0) run_ *= shape_[split - 1] / counts_.back();
}

int64_t Blocks::block_of(int64_t position) const {
  if (counts_.size() <= 1) return position / run_;
  int64_t block = position / run_ % counts_.back();
  int64_t weight = counts_.back();
  position /= run_ * counts_.back();
  for (size_t axis = counts_.size() - 1; axis-- > 0; weight *= counts_[axis]) {
    block += position % shape_[axis] / (shape_[axis] / counts_[axis]) * weight;
    position /= shape_[axis];
  }
  return block;
}

std::vector<Op> compression_ops() {
  return {
      {{"mil constexpr_lut_to_dense(indices, lut, shape?, vector_axis?)"},
       "Weights looked up in tables: one table and packed indices (ios16), or a table for each block (ios18)",
       lut_to_dense,
       Op::kCarries,
       lut_types},
  };
}

}  // namespace assay
