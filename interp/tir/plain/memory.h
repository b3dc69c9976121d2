// The memory of a buffer, with a mark on each cell that says whether it has been written, and with what.
#pragma once

#include <atomic>

#include "interp/tir/launch.h"

namespace assay::tir::plain {

// A load that is out of range, or finds an element that nothing wrote, gives poison, and whatever is computed from
// poison is poison. It is a fault only if it reaches a result or steers the program. Poison is just the number of the
// bad load, so that it is cheap; to report one, the kernel runs again and stops at that load.
using Poison = uint32_t;                            // 0 for a good value
inline constexpr Poison kSkipped = UINT32_MAX - 1;  // left to a block that was not run
inline constexpr Poison kLastPoison = kSkipped - 1;

struct Datum {
  Scalar value = {};
  Poison poison = 0;
};

inline Poison either(Poison a, Poison b) { return a != 0 ? a : b; }

// Within a launch, who has a copy of a buffer.
enum class Holder : uint8_t { Block, Thread, Warp, Row };  // a row is the part of a warp that shares threadIdx.y
Holder holder_of(const Buffer& buffer);

// A cell is an element, unless the buffer is seen under several types. Then it is the bits of the narrowest one.
struct Layout {
  DType held = DType::F32;
  int cell_bits = 32;  // of the memory that the text describes
  bool is_mixed = false;
};

// By buffer; only those of owners mean anything.
std::vector<Layout> layouts_of(const Launch& launch);

// Copies share their cells.
class Memory {
 public:
  // Each thread uses the copy that `copy_by_thread` gives it. A sparse memory takes room only for what is written.
  void allocate(const Layout& how, int64_t cells, int copy_count, const int* copy_by_thread, bool is_sparse);
  // For a parameter: `tensor` has its contents if `is_given`, and receives them at `finish` if `is_result`.
  void attach(const Layout& how, const Buffer& buffer, Tensor tensor, bool is_given, bool is_result);
  // The mark of a parameter's element, after bringing the tensor up to date with it.
  Poison finish(const Buffer& buffer, int64_t element);
  const Tensor& tensor() const { return tensor_; }

  int cells_in(const Buffer& view) const { return layout.is_mixed ? bits_of(view.declared) / layout.cell_bits : 1; }
  int64_t elements(const Buffer& view) const { return layout.is_mixed ? count / cells_in(view) : count; }
  // Returns the element's mark.
  Poison read(const Buffer& view, int64_t element, int thread, Scalar& value) const;
  void write(const Buffer& view, int64_t element, int thread, const Datum& datum);

  // If `is_direct`, a cell is at `cell * copies + copy_of[thread]` of these arrays.
  Layout layout;
  bool is_direct = false;
  int64_t count = 0;  // of cells in one copy
  int64_t copies = 1;
  const int* copy_of = nullptr;
  std::byte* data = nullptr;
  Poison* marks = nullptr;  // 0 if unwritten, else 1 + its poison. Null if the memory is only read.
  // Outside launches: whether a cell that had one value may have been given another.
  bool was_changed = false;
  // While several workers run: which of them has used each cell.
  std::atomic<uint32_t>* claims = nullptr;

 private:
  class Cells;

  int64_t place_of(int64_t cell, int thread) const;
  int64_t make_place(int64_t cell, int thread);
  void point_at_cells();

  std::shared_ptr<Cells> cells_;
  Tensor tensor_;
};

// Zeroed memory, which costs nothing until it is touched.
std::shared_ptr<void> zeroed(int64_t count, int64_t size);

}  // namespace assay::tir::plain
