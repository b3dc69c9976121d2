// Reads the expressions of a prim_func, and collects its statements.
//
// Much of TIR ends here. A vector becomes one scalar expression for each lane, a region becomes indices into its
// parent, and a pointer becomes a buffer and an offset. So the interpreter sees scalars and buffers only.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <variant>

#include "parsers/tvm/tir/formula.h"

namespace assay::tvm {

inline constexpr int kMostLanes = 1024;

using Lanes = std::vector<ExprPtr>;

struct VectorType {
  DType dtype = DType::F32;
  int lanes = 1;
};
std::optional<VectorType> parse_vector_type(std::string_view name);
VectorType read_vector_type(const Py& string);

struct Pointer {
  int buffer = 0;  // that owns the memory
  VectorType type;
  Ex offset = 0;  // in scalars of that type

  Pointer operator+(const Ex& elements) const;
  Pointer as(VectorType other) const;
};

// A buffer as the text sees it. In the kernel, the lanes of a vector type are part of the last axis.
struct View {
  int buffer = -1;
  VectorType type;
  std::vector<ExprPtr> shape;
  std::vector<ExprPtr> strides;
  Ex elem_offset = 0;
  Pointer data;
  // A region has no `buffer`, but a parent, and the parent's indices of its first element.
  const View* parent = nullptr;
  std::vector<ExprPtr> origin;
  bool is_variable = false;  // a mutable scalar, whose name stands for its one element
};

struct ThreadName {
  std::string tag;
};

// A parameter that no buffer has been matched with yet.
struct Handle {
  size_t position = 0;
};

using Entity = std::variant<View, Pointer, Lanes, ThreadName, Handle>;

class KernelBuilder final : public ScalarReader {
 public:
  explicit KernelBuilder(Kernel& target) : ScalarReader(target.symbols, DType::I32), kernel(target) {}

  // The shape of the tiles in a buffer of matrix fragments, as they lie in it.
  struct Fragment {
    int rows = 0;
    int columns = 0;
    bool is_transposed = false;
    bool operator==(const Fragment&) const = default;
  };

  Kernel& kernel;
  std::map<int, Fragment> fragments;       // by buffer
  std::map<int, std::string> thread_tags;  // by symbol, for the thread loops that are open
  const Py* reducer = nullptr;             // the T.comm_reducer in force
  bool is_before_barriers = false;         // it has something that TVM lowers before or as it inserts barriers

  // Names.
  void define(const Py& name, Entity entity);
  template <class Kind>
  const Kind* find(std::string_view name) const {
    const Meaning* meaning = names.find(name);
    return meaning && meaning->is_entity ? std::get_if<Kind>(&entities_[meaning->id]) : nullptr;
  }
  // Declares a symbol that a parameter, a loop or a binding gives a value, unlike those that are only declared.
  int bind(const Py& name, DType dtype);
  bool has_value(int symbol) const { return bound_.contains(symbol); }
  // The buffer that `A`, `A.data` or `A[i]` starts with.
  const View& view_of(const Py& py) const;

  // Vectors. An expression is read once for each of its lanes, and `pick` gives a vector's part in the current one.
  Lanes read_lanes(const Py& py, std::optional<DType> dtype = {});
  ExprPtr pick(const Lanes& lanes, const Span& span);
  ExprPtr read_scalar(const Py& py, std::optional<DType> dtype = {});
  ExprPtr read_index(const Py& py);
  int read_constant(const Py& py, int least, int most);

  // Memory. An element is given as a load of it.
  Lanes read_elements(const View& view, const std::vector<const Py*>& indices, const Span& span);
  Lanes read_elements(const Py& access);
  Pointer read_pointer(const Py& py);
  ExprPtr element(const View& view, std::vector<ExprPtr> indices, int lane, const Span& span) const;
  ExprPtr element(const Pointer& pointer, const Span& span);
  int add_buffer(Buffer buffer);
  // Memory for spelling out an intrinsic, allocated here.
  Pointer scratch(std::string name, DType dtype, const Ex& count, std::string scope, const Span& span);

  // Statements go to the body that is being collected.
  Body collect(const std::function<void()>& add_statements);
  void emit(Stmt stmt) { body_->push_back(std::move(stmt)); }
  // Ahead of all but the declarations in that body.
  void emit_before_stores(Stmt stmt);
  int new_symbol(std::string name, DType dtype);
  Ex let(const Ex& value);
  void store(const ExprPtr& element, const Ex& value);
  // Every lane is read before any is written. `mask` is empty, or says which lanes to write.
  void store(Lanes elements, Lanes values, const Lanes& mask = {});
  void when(const Ex& condition, const std::function<void()>& add_statements);
  void repeat(std::string name, const Ex& count, const Span& span,
              const std::function<void(const Ex&)>& add_statements);
  void in_turn(const Span& span, const std::function<void()>& add_statements);

  // Threads. Asking for them gives the kernel GPU semantics.
  Ex thread_index(int axis, const Span& span);
  Ex thread_extent(int axis, const Span& span);
  Ex thread_number(const Span& span);  // within its block
  Ex thread_count(const Span& span);

 private:
  ExprPtr read_entity(const Py& py) override;
  Lanes read_slice(const Py& slice);

  std::deque<Entity> entities_;
  std::set<int> bound_;
  std::map<std::pair<int, DType>, int> flat_aliases_;
  std::map<std::pair<uint32_t, uint32_t>, Lanes> vectors_;  // by span, so that each is read once
  Body* body_ = nullptr;
  size_t lane_ = 0;
  size_t width_ = 0;  // of the expression being read. 0 where no vector may stand.
};

}  // namespace assay::tvm
