// The PTX instructions in which each thread of a warp holds a part of a matrix in its own registers. The layouts are
// those of the PTX manual, where a lane's group is lane / 4 and its place in the group is lane % 4.
#include <algorithm>

#include "parsers/tvm/tir/site.h"

namespace assay::tvm {
namespace {

constexpr const char* kWarpScope = "wmma.staging";  // one copy for each warp

Ex lane_of(Site& site) { return site.kernel().thread_number(site.py.span) % kWarpSize; }

// to[place(i)] = from[source(i)], for each i below `count`.
void copy(Site& site, int count, const std::function<Pointer(int)>& to, const std::function<Pointer(int)>& from) {
  KernelBuilder& kernel = site.kernel();
  for (int i = 0; i < count; ++i)
    kernel.store(kernel.element(to(i), site.py.span), kernel.element(from(i), site.py.span));
}

// The pointer at `position` with the offset after it, to single elements of `dtype` or of its own type.
Pointer registers(Site& site, size_t position, std::optional<DType> dtype = {}) {
  Pointer pointer = site.offset_pointer(position);
  if (site.kernel().kernel.buffers[pointer.buffer].scope.starts_with("m16n8k8"))
    throw site.unsupported("on m16n8k8 buffers before TransformMmaBufferLayout");
  pointer = pointer.as({dtype.value_or(pointer.type.dtype)});
  pointer.offset = site.kernel().let(pointer.offset);
  return pointer;
}

// The offset at `position` is that of the warp, so in a buffer of the whole warp, each lane has yet to find its row.
Pointer own_sums(Site& site, size_t position, int count) {
  const Pointer sums = registers(site, position);
  return site.kernel().kernel.buffers[sums.buffer].scope == "warp" ? sums + lane_of(site) * count : sums;
}

DType operand_type(Site& site, size_t position) {
  static const std::map<std::string_view, DType> short_names = {
      {"e4m3", DType::F8E4M3}, {"e5m2", DType::F8E5M2}, {"f16", DType::F16}, {"f32", DType::F32}, {"f64", DType::F64},
      {"s4", DType::I4},       {"u4", DType::U4},       {"s8", DType::I8},   {"u8", DType::U8},   {"s32", DType::I32}};
  std::string_view name = site[position].as_string();
  if (name.starts_with('.')) name.remove_prefix(1);
  const auto dtype = short_names.contains(name) ? short_names.at(name) : parse_dtype(name);
  if (!dtype) throw site.unsupported("on " + std::string(name));
  return *dtype;
}

// (shape, "row", "col", three types, a, offset, b, offset, c, offset, saturate)
ExprPtr mma(Site& site) {
  site.skip_type();
  const DType a_type = operand_type(site, 3);
  const DType b_type = operand_type(site, 4);
  const DType c_type = operand_type(site, 5);
  const int pack = std::max(32 / bits_of(a_type), 1);  // elements in a register
  const std::string& shape = site[0].as_string();
  const int m = shape.starts_with("m16") ? 16 : 8;
  const int k = shape == fmt::format("m{}n8k{}", m, 4 * pack) ? 4 * pack : 8 * pack;
  if (shape != fmt::format("m{}n8k{}", m, k) || (m == 8 && k != 4 * pack) || a_type == DType::F32 ||
      bits_of(a_type) < 4 || bits_of(a_type) != bits_of(b_type) || is_float(a_type) != is_float(b_type) ||
      is_float(a_type) != is_float(c_type) || site[1].as_string() != "row" || site[2].as_string() != "col") {
    throw site.unsupported(fmt::format("{} {}.{} on {}", shape, site[1].string, site[2].string, name_of(a_type)));
  }
  if (site.constant(12, 0, 1) == 1) throw site.unsupported("with saturation");

  KernelBuilder& kernel = site.kernel();
  const Span& span = site.py.span;
  const Ex group = lane_of(site) / 4;
  const Ex place = lane_of(site) % 4;
  const Pointer a = kernel.scratch("<matrix A>", a_type, m * k, kWarpScope, span);
  const Pointer b = kernel.scratch("<matrix B>", b_type, k * 8, kWarpScope, span);
  const Pointer c = kernel.scratch("<matrix C>", c_type, m * 8, kWarpScope, span);
  const auto in_a = [&](int i) {
    return a + ((group + i / pack % 2 * 8) * k + place * pack + (i % pack + i / pack / 2 * 4 * pack));
  };
  const auto in_b = [&](int i) { return b + ((place * pack + (i % pack + i / pack * 4 * pack)) * 8 + group); };
  const auto in_c = [&](int i) { return c + ((group + i / 2 * 8) * 8 + place * 2 + i % 2); };
  const auto own = [&](size_t position, DType dtype) {
    return [first = registers(site, position, dtype)](int i) { return first + i; };
  };
  const auto tile = [&](const Pointer& first, int rows, int columns) {
    return BufferTile{kernel.element(first, span), Ex(columns), Ex(1), rows, columns};
  };
  const auto sums = own(10, c_type);
  copy(site, m * k / kWarpSize, in_a, own(6, a_type));
  copy(site, k * 8 / kWarpSize, in_b, own(8, b_type));
  copy(site, m * 8 / kWarpSize, in_c, sums);
  kernel.emit({.kind = Stmt::Kind::Tiles,
               .id = kernel.element(c, span)->id,
               .tiles = {tile(c, m, 8), tile(c, m, 8), tile(a, m, k), tile(b, k, 8)},
               .span = span});
  copy(site, m * 8 / kWarpSize, sums, in_c);
  return nullptr;
}

// (transposed, matrices, ".b16", registers, offset, shared memory, offset). Lane 8 j + r points at row r of matrix j.
ExprPtr load_matrices(Site& site) {
  site.skip_type();
  KernelBuilder& kernel = site.kernel();
  const bool is_transposed = site.constant(0, 0, 1) == 1;
  const int count = site.constant(1, 1, 4);
  const Pointer first = registers(site, 3);
  const DType dtype = first.type.dtype;
  const auto own = [&](int i) { return first + i; };
  const Ex lane = lane_of(site);
  if (is_transposed && bits_of(dtype) == 8 && count == 4) {
    // The instruction cannot transpose bytes, so TVM emits loads, and the last operand is the length of a row.
    const Pointer tile = site.pointer(5).as({dtype});
    const Ex stride = site.index(6);
    copy(site, 16, own,
         [&](int i) { return tile + ((lane % 4 * 4 + (i % 8 / 4 * 16 + i % 4)) * stride + lane / 4 + i / 8 * 8); });
    return nullptr;
  }
  if (bits_of(dtype) > 32 || (is_transposed && bits_of(dtype) != 16))
    throw site.unsupported("on " + std::string(name_of(dtype)));
  const int pack = 32 / bits_of(dtype);
  const int width = 4 * pack;
  const Pointer rows =
      kernel.scratch("<the rows that the warp points at>", dtype, kWarpSize * width, kWarpScope, site.py.span);
  const Pointer row = registers(site, 5, dtype);
  kernel.when(lane < 8 * count, [&] {
    copy(site, width, [&](int i) { return rows + (lane * width + i); }, [&](int i) { return row + i; });
  });
  copy(site, count * pack, own, [&](int i) {
    const Ex across = lane % 4 * pack + i % pack;
    return rows + i / pack * 8 * width + (is_transposed ? across * width + lane / 4 : lane / 4 * width + across);
  });
  return nullptr;
}

// (16, 16, memory, registers, offset, stride)
ExprPtr store_sums(Site& site) {
  site.skip_type();
  if (site.constant(0, 1, 256) != 16 || site.constant(1, 1, 256) != 16)
    throw site.unsupported("of other than 16 by 16");
  const Pointer tile = site.pointer(2);
  const Pointer sums = own_sums(site, 3, 8);
  const Ex stride = site.index(5);
  const Ex lane = lane_of(site);
  copy(
      site, 8, [&](int i) { return tile + ((lane / 4 + i % 4 / 2 * 8) * stride + lane % 4 * 2 + (i % 2 + i / 4 * 8)); },
      [&](int i) { return sums + i; });
  return nullptr;
}

// (count, registers, offset).
ExprPtr clear_sums(Site& site) {
  site.skip_type();
  const int count = site.constant(0, 1, kMostLanes);
  const Pointer sums = own_sums(site, 1, count);
  for (int i = 0; i < count; ++i) site.kernel().store(site.kernel().element(sums + i, site.py.span), 0);
  return nullptr;
}

// (shared memory, offset, global memory, offset, bytes[, predicate])
ExprPtr copy_asynchronously(Site& site) {
  site.skip_type();
  KernelBuilder& kernel = site.kernel();
  const Pointer from = registers(site, 2);
  const Pointer to = registers(site, 0, from.type.dtype);
  const Ex copies = site.has(5) ? kernel.let(site.scalar(5)) : truth(true);
  for (int i = 0; i < site.constant(4, 4, 16) * 8 / bits_of(from.type.dtype); ++i) {
    const Ex value = kernel.element(from + i, site.py.span);
    kernel.store(kernel.element(to + i, site.py.span), select(copies, value, Ex(0).as(value->dtype)));
  }
  return nullptr;
}

}  // namespace

Intrinsics ptx_intrinsics() {
  return {
      {"ptx_mma ptx_legacy.mma ptx.mma.legacy", "C += A @ B on the registers of a warp, summed like tvm_mma_sync", mma},
      {"ptx_ldmatrix ptx_legacy.ldmatrix ptx.ldmatrix_legacy",
       "Loads up to four 8 by 8 matrices into the registers of a warp", load_matrices},
      {"mma_store mma_store_legacy cuda.mma_store cuda.mma_store_legacy", "Stores a warp's 16 by 16 sums", store_sums},
      {"mma_fill mma_fill_legacy cuda.mma_fill cuda.mma_fill_legacy", "Sets a warp's sums to zero", clear_sums},
      {"ptx_cp_async s_tir.cp_async_raw", "A copy, done at once; zeros where its predicate is false",
       copy_asynchronously},
      {"ptx_commit_group ptx_wait_group ptx.cp_async.commit_group ptx.cp_async.wait_group ptx.cp.async_.commit_group "
       "ptx.cp.async_.wait_group",
       "Nothing, since each copy is already done", [](Site&) { return ExprPtr(); }},
  };
}

}  // namespace assay::tvm
