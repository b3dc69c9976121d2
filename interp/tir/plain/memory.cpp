#include "interp/tir/plain/memory.h"

#include <cstdlib>
#include <cstring>
#include <numeric>
#include <set>
#include <utility>

#include "ir/error.h"
#include "ops/numeric/rounding.h"

namespace assay::tir::plain {
namespace {

constexpr int64_t kPage = 8;               // cells of a sparse memory
constexpr int64_t kMostToClear = 1 << 20;  // cells; above it, fresh pages are cheaper
constexpr std::array<int, kMostThreads> kOneCopy{};

// The type in which values of `dtype` are quickest to keep.
DType scratch_type(DType dtype) { return is_float(dtype) && dtype != DType::F64 ? DType::F32 : unpacked(dtype); }

DType word_of(int bits) {
  return bits <= 8 ? DType::U8 : bits <= 16 ? DType::U16 : bits <= 32 ? DType::U32 : DType::U64;
}

}  // namespace

std::shared_ptr<void> zeroed(int64_t count, int64_t size) {
  std::shared_ptr<void> bytes(std::calloc(count + 1, size), std::free);
  if (!bytes) throw bad_input("out of memory: a buffer needs {} MiB", (count >> 20) * size);
  return bytes;
}

Holder holder_of(const Buffer& buffer) {
  const std::string& scope = buffer.scope;
  if (scope.starts_with("wmma.") || scope.starts_with("metal.")) return Holder::Warp;
  return scope == "warp" ? Holder::Row : scope.starts_with("shared") ? Holder::Block : Holder::Thread;
}

std::vector<Layout> layouts_of(const Launch& launch) {
  const Kernel& kernel = launch.kernel;
  std::vector<std::set<int>> views(kernel.buffers.size());
  for_each_stmt(kernel.body, [&](const Stmt& stmt) {
    if (writes(stmt)) views[kernel.owner_of(stmt.id)].insert(stmt.id);
    for_each_expr(stmt, [&](const Expr& expr) {
      if (expr.kind == Expr::Kind::Load) views[kernel.owner_of(expr.id)].insert(expr.id);
    });
  });
  std::vector<Layout> layouts;
  for (int id = 0; id < std::ssize(views); ++id) {
    const bool is_parameter = kernel.buffers[id].is_parameter;
    const Buffer& first = kernel.buffers[is_parameter || views[id].empty() ? id : *views[id].begin()];
    Layout layout{is_parameter ? unpacked(first.dtype) : scratch_type(first.dtype), bits_of(first.declared)};
    if (launch.given[id] && !launch.is_result[id]) layout.held = unpacked(launch.given[id].storage().dtype());
    for (const int view : views[id]) {
      layout.is_mixed |= kernel.buffers[view].declared != first.declared;
      layout.cell_bits = std::gcd(layout.cell_bits, bits_of(kernel.buffers[view].declared));
    }
    if (layout.is_mixed) layout.held = word_of(layout.cell_bits);
    layouts.push_back(layout);
  }
  return layouts;
}

// The arrays behind a memory. A sparse one hands out pages in the order in which they are first written.
class Memory::Cells {
 public:
  Cells(const Layout& layout, int64_t count, bool is_sparse, bool has_data)
      : bytes_(has_data ? bytes_for(layout.held, 1) : 0), is_mixed_(layout.is_mixed), is_sparse_(is_sparse) {
    reserve(is_sparse ? 64 * kPage : count);
  }

  bool is_sparse() const { return is_sparse_; }
  std::byte* data() const { return static_cast<std::byte*>(data_.get()); }
  Poison* marks() const { return static_cast<Poison*>(marks_.get()); }
  // Under --precision f64, the unrounded value of the element that starts at each cell of a mixed memory.
  double* wide() const { return static_cast<double*>(wide_.get()); }

  // Forgets what was written, if that is cheaper than starting anew.
  bool clear(int64_t count, bool is_sparse) {
    if (is_sparse != is_sparse_ || (!is_sparse && (count != capacity_ || count > kMostToClear))) return false;
    std::fill_n(marks(), is_sparse ? pages_ * kPage : count, 0);
    std::ranges::fill(table_, Entry());
    pages_ = 1;
    return true;
  }

  // Page 0 is never written.
  int64_t find(int64_t key) const { return table_[probe(key)].page * kPage; }

  int64_t add(int64_t key) {
    if (const int64_t place = find(key); place != 0) return place;
    if (pages_ * kPage == capacity_) reserve(2 * capacity_);
    table_[probe(key)] = {key, pages_};
    return pages_++ * kPage;
  }

 private:
  struct Entry {
    int64_t key = 0;
    int64_t page = 0;
  };

  size_t probe(int64_t key) const {
    size_t at = static_cast<uint64_t>(key) * 0x9E3779B97F4A7C15 >> 32 & (table_.size() - 1);
    while (table_[at].page != 0 && table_[at].key != key) at = (at + 1) & (table_.size() - 1);
    return at;
  }

  void reserve(int64_t count) {
    const auto grow = [&](std::shared_ptr<void>& array, int64_t size) {
      std::shared_ptr<void> larger = zeroed(count, size);
      if (array) std::memcpy(larger.get(), array.get(), capacity_ * size);
      array = std::move(larger);
    };
    if (bytes_ > 0) grow(data_, bytes_);
    grow(marks_, sizeof(Poison));
    if (is_mixed_) grow(wide_, sizeof(double));
    capacity_ = count;
    if (!is_sparse_) return;
    for (const Entry& entry : std::exchange(table_, std::vector<Entry>(2 * count / kPage))) {
      if (entry.page != 0) table_[probe(entry.key)] = entry;
    }
  }

  int64_t bytes_;
  bool is_mixed_;
  bool is_sparse_;
  int64_t capacity_ = 0;
  int64_t pages_ = 1;
  std::shared_ptr<void> data_, marks_, wide_;
  std::vector<Entry> table_;
};

void Memory::point_at_cells() {
  data = cells_->data();
  marks = cells_->marks();
}

void Memory::allocate(const Layout& how, int64_t cells, int copy_count, const int* copy_by_thread, bool is_sparse) {
  layout = how;
  count = cells;
  copies = copy_count;
  was_changed = false;
  copy_of = copy_by_thread ? copy_by_thread : kOneCopy.data();
  is_direct = !is_sparse && !layout.is_mixed;
  if (cells_.use_count() != 1 || !cells_->clear(count * copies, is_sparse))
    cells_ = std::make_shared<Cells>(layout, count * copies, is_sparse, true);
  point_at_cells();
}

void Memory::attach(const Layout& how, const Buffer& buffer, Tensor tensor, bool is_given, bool is_result) {
  tensor_ = std::move(tensor);
  if (how.is_mixed) {
    allocate(how, tensor_.count() * bits_of(buffer.declared) / how.cell_bits, 1, nullptr, false);
    for (int64_t i = 0, size = is_given ? tensor_.count() : 0; i < size; ++i)
      write(buffer, i, 0, {load_element(tensor_.storage().dtype(), tensor_.data<std::byte>(), i)});
    return;
  }
  layout = how;
  count = tensor_.count();
  copy_of = kOneCopy.data();
  is_direct = true;
  data = tensor_.data<std::byte>();
  if (!is_result) return;
  cells_ = std::make_shared<Cells>(layout, count, false, false);
  marks = cells_->marks();
  if (is_given) std::fill_n(marks, count, 1);
}

Poison Memory::finish(const Buffer& buffer, int64_t element) {
  if (!layout.is_mixed) return marks[element];
  Scalar value = {};
  const Poison mark = read(buffer, element, 0, value);
  store_element(tensor_.storage().dtype(), tensor_.data<std::byte>(), element, value);
  return mark;
}

int64_t Memory::place_of(int64_t cell, int thread) const {
  if (is_direct || !cells_->is_sparse()) return cell * copies + copy_of[thread];
  return cells_->find(cell / kPage * copies + copy_of[thread]) + cell % kPage;
}

int64_t Memory::make_place(int64_t cell, int thread) {
  if (is_direct || !cells_->is_sparse()) return place_of(cell, thread);
  const int64_t page = cells_->add(cell / kPage * copies + copy_of[thread]);
  point_at_cells();
  return page + cell % kPage;
}

Poison Memory::read(const Buffer& view, int64_t element, int thread, Scalar& value) const {
  const int parts = cells_in(view);
  const int64_t first = place_of(element * parts, thread);
  value = load_element(layout.held, data, first);
  Poison mark = marks ? marks[first] : 1;
  if (!layout.is_mixed) return mark;
  auto bits = static_cast<uint64_t>(value.integer);
  for (int part = 1; part < parts; ++part) {
    const int64_t place = place_of(element * parts + part, thread);
    bits |= static_cast<uint64_t>(load_element(layout.held, data, place).integer) << (part * layout.cell_bits);
    if (mark == 1) mark = marks[place];
  }
  value = decode(view.declared, bits);
  if (view.dtype != view.declared && encode(view.declared, scalar_of(view.declared, cells_->wide()[first])) == bits)
    value.real = cells_->wide()[first];
  return mark;
}

void Memory::write(const Buffer& view, int64_t element, int thread, const Datum& datum) {
  const int parts = cells_in(view);
  const uint64_t bits = layout.is_mixed ? encode(view.declared, cast(datum.value, view.dtype, view.declared)) : 0;
  for (int part = 0; part < parts; ++part) {
    const int64_t place = make_place(element * parts + part, thread);
    const uint64_t cell = bits >> (part * layout.cell_bits) & ~uint64_t{0} >> (64 - layout.cell_bits);
    store_element(layout.held, data, place,
                  layout.is_mixed ? Scalar::of_integer(static_cast<int64_t>(cell)) : datum.value);
    was_changed |= marks[place] != 0;
    marks[place] = datum.poison + 1;
    if (layout.is_mixed && part == 0 && view.dtype != view.declared) cells_->wide()[place] = datum.value.real;
  }
}

}  // namespace assay::tir::plain
