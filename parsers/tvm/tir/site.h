// An intrinsic is a function from its call to the plain expressions and statements that it stands for.
#pragma once

#include "parsers/tvm/tir/kernel_builder.h"

namespace assay::tvm {

// One call of an intrinsic.
class Site {
 public:
  Site(ScalarReader& reader, const Py& call) : scalars(reader), py(call) {}

  ScalarReader& scalars;
  const Py& py;

  std::string_view name() const { return py.builtin(); }
  // Throws outside a prim_func.
  KernelBuilder& kernel() const;
  // Passes over the result's type, which recent printers put first and old ones under `dtype=`. Returns it.
  std::string_view skip_type();
  void skip() { ++skipped_; }

  bool has(size_t position) const { return static_cast<bool>(py.argument(position + skipped_)); }
  const Py& operator[](size_t position) const { return py.required(position + skipped_); }
  Ex value(size_t position) const { return scalars.read((*this)[position]); }
  // These must not be vectors.
  Ex scalar(size_t position) const { return kernel().read_scalar((*this)[position]); }
  Ex index(size_t position) const { return kernel().read_index((*this)[position]); }
  int constant(size_t position, int least, int most) const {
    return kernel().read_constant((*this)[position], least, most);
  }
  Pointer pointer(size_t position) const { return kernel().read_pointer((*this)[position]); }
  // The pointer at `position`, moved by the offset after it.
  Pointer offset_pointer(size_t position) const { return pointer(position) + index(position + 1); }

  NotSupported unsupported(std::string_view detail = {}) const;

 private:
  size_t skipped_ = 0;
};

struct Intrinsic {
  std::string names;  // separated by spaces
  std::string_view meaning;
  ExprPtr (*read)(Site&);  // null from one that has no value
};
using Intrinsics = std::vector<Intrinsic>;

Intrinsics arithmetic_intrinsics();
Intrinsics vector_intrinsics();
Intrinsics thread_intrinsics();
Intrinsics matrix_intrinsics();
Intrinsics ptx_intrinsics();
Intrinsics external_intrinsics();

// One of the functions tvm.contrib.sort.*, by the last part of its name.
ExprPtr read_sort(Site& site, std::string_view name);

// Null if the call has no value.
ExprPtr read_intrinsic(ScalarReader& scalars, const Py& call);

}  // namespace assay::tvm
