// The tensor-core intrinsics that work on whole fragments: CUDA's wmma and Metal's simdgroup matrices.
//
// A buffer of fragments holds plain tiles. They lie in rows as wide as its last axis, which is where a schedule's
// indices put them, or one after another if it is flat.
#include <algorithm>

#include "parsers/tvm/tir/site.h"

namespace assay::tvm {
namespace {

using Fragment = KernelBuilder::Fragment;

constexpr int kLargestSide = 256;

BufferTile tile_at(Site& site, const Pointer& first, const Ex& stride, const Fragment& shape) {
  BufferTile tile{site.kernel().element(first, site.py.span), stride, Ex(1), shape.rows, shape.columns};
  if (!shape.is_transposed) return tile;
  return {tile.first, tile.column_stride, tile.row_stride, shape.columns, shape.rows};
}

BufferTile fragment_tile(Site& site, const Pointer& fragments, const Ex& index, const Fragment& shape) {
  const std::vector<ExprPtr>& sizes = site.kernel().kernel.buffers[fragments.buffer].shape;
  const Ex width = sizes.size() < 2 ? Ex(shape.columns) : Ex(sizes.back());
  const Ex across = width / shape.columns;
  const Ex number = index.as(DType::I64);
  return tile_at(site, fragments + (number / across * shape.rows * width + number % across * shape.columns), width,
                 shape);
}

// Remembers the shape, since the instruction that multiplies does not repeat it.
BufferTile shaped_tile(Site& site, const Ex& index, const Fragment& shape) {
  const Pointer fragments = site.pointer(0);
  if (site.kernel().fragments.try_emplace(fragments.buffer, shape).first->second != shape)
    throw bad_input("this buffer already holds fragments of another shape or layout").at(site[0].span);
  return fragment_tile(site, fragments, index, shape);
}

// (fragments, m, n, k, index, ...)
BufferTile wmma_tile(Site& site, bool is_column_major) {
  const std::string& scope = site.kernel().kernel.buffers[site.pointer(0).buffer].scope;
  if (!scope.starts_with("wmma.")) throw bad_input("expected a buffer in a wmma scope").at(site[0].span);
  const int rows = site.constant(scope == "wmma.matrix_b" ? 3 : 1, 1, kLargestSide);
  const int columns = site.constant(scope == "wmma.matrix_a" ? 3 : 2, 1, kLargestSide);
  const bool is_transposed = is_column_major && scope != "wmma.accumulator";
  return shaped_tile(site, site.index(4), is_transposed ? Fragment{columns, rows, true} : Fragment{rows, columns});
}

// (fragments, index, ..., columns, rows, ...)
BufferTile simdgroup_tile(Site& site, size_t sizes) {
  const auto side = [&](size_t position) { return site.has(position) ? site.constant(position, 1, kLargestSide) : 8; };
  return shaped_tile(site, site.index(1), {side(sizes + 1), side(sizes)});
}

ExprPtr emit(Site& site, std::vector<BufferTile> tiles) {
  KernelBuilder& kernel = site.kernel();
  // Run one after another, the threads of a warp would each repeat it.
  kernel.kernel.is_per_thread |=
      std::ranges::any_of(kernel.thread_tags, [](const auto& bound) { return bound.second == "threadIdx.x"; });
  const int id = tiles[0].first->id;
  kernel.emit({.kind = Stmt::Kind::Tiles, .id = id, .tiles = std::move(tiles), .span = site.py.span});
  return nullptr;
}

ExprPtr fill(Site& site, const BufferTile& fragment, const Py& value) {
  KernelBuilder& kernel = site.kernel();
  const DType dtype = fragment.first->dtype;
  const ExprPtr held = kernel.element(kernel.scratch("<fill>", dtype, 1, "local", site.py.span), site.py.span);
  kernel.store(held, kernel.read_scalar(value, dtype));
  return emit(site, {fragment, {held, Ex(0), Ex(0), fragment.rows, fragment.columns}});
}

// The pointer is argument `position`, and its stride follows it.
ExprPtr move(Site& site, const BufferTile& fragment, size_t position, bool is_transposed) {
  const Fragment shape =
      is_transposed ? Fragment{fragment.columns, fragment.rows, true} : Fragment{fragment.rows, fragment.columns};
  const BufferTile memory = tile_at(site, site.pointer(position), site.index(position + 1), shape);
  if (memory.first->dtype != fragment.first->dtype) {
    throw bad_input("the fragment is {}, but this points to {}", name_of(fragment.first->dtype),
                    name_of(memory.first->dtype))
        .at(site[position].span);
  }
  return site.name().find("load") != std::string_view::npos ? emit(site, {fragment, memory})
                                                            : emit(site, {memory, fragment});
}

ExprPtr move_wmma(Site& site) {
  const std::string& layout = site[7].as_string();
  if (layout != "row_major" && layout != "col_major")
    throw bad_input("expected \"row_major\" or \"col_major\"").at(site[7].span);
  return move(site, wmma_tile(site, layout == "col_major"), 5, layout == "col_major");
}

// (d, index, a, index, b, index, c, index)
ExprPtr multiply(Site& site) {
  const auto operand = [&](size_t position) {
    const Pointer fragments = site.pointer(position);
    const auto known = site.kernel().fragments.find(fragments.buffer);
    const bool is_metal = site.name() != "tvm_mma_sync";
    if (!is_metal && known == site.kernel().fragments.end())
      throw site.unsupported("on fragments that no T.tvm_load_matrix_sync gives a shape");
    return fragment_tile(site, fragments, site.index(position + 1),
                         known == site.kernel().fragments.end() ? Fragment{8, 8} : known->second);
  };
  const BufferTile a = operand(2);
  const BufferTile b = operand(4);
  const auto sum = [&](size_t position) {
    return fragment_tile(site, site.pointer(position), site.index(position + 1), {a.rows, b.columns});
  };
  const std::vector<BufferTile> tiles = {sum(0), sum(6), a, b};
  const auto is_like_a = [&](const BufferTile& tile) {
    return is_float(tile.first->dtype) == is_float(a.first->dtype);
  };
  if (a.columns != b.rows || !std::ranges::all_of(tiles, is_like_a))
    throw bad_input("these fragments do not fit together").at(site.py.span);
  return emit(site, tiles);
}

}  // namespace

Intrinsics matrix_intrinsics() {
  return {
      {"tvm_fill_fragment", "Sets each element of a wmma fragment",
       [](Site& s) { return fill(s, wmma_tile(s, false), s[5]); }},
      {"tvm_load_matrix_sync tvm_store_matrix_sync", "Copies a tile between memory and a wmma fragment", move_wmma},
      {"make_filled_simdgroup_matrix metal.make_filled_simdgroup_matrix", "Sets each element of a simdgroup matrix",
       [](Site& s) { return fill(s, simdgroup_tile(s, 3), s[2]); }},
      {"simdgroup_load simdgroup_store metal.simdgroup_load metal.simdgroup_store",
       "Copies a tile between memory and a simdgroup matrix",
       [](Site& s) { return move(s, simdgroup_tile(s, 4), 2, s.has(6) && s.constant(6, 0, 1) == 1); }},
      {"tvm_mma_sync simdgroup_multiply_accumulate metal.simdgroup_multiply_accumulate",
       "D = C + A @ B on fragments: from C, by ascending k, in float32, and rounded once", multiply},
  };
}

}  // namespace assay::tvm
