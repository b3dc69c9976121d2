// The definition of an op, and the table of all of them. To add an op, add one entry to a file in ops/defs/.
#pragma once

#include <functional>
#include <span>

#include "ops/call.h"

namespace assay {

// What is known of a tensor whose type the text has lost.
struct Clue {
  std::optional<DType> dtype;
  int64_t least_bytes = 0;
  std::optional<int64_t> most_bytes;

  bool admits(const TensorType& type) const;
};

struct Op {
  enum Trait : uint8_t {
    kCarries = 1,       // its result holds its operands' values, so what is done with one is done with the others
    kCollective = 2,    // operand `x` arrives as a tuple, with the tensor of every rank
    kStateful = 4,      // it takes objects and omitted constants as they are, and says itself what it reads
    kTap = 8,           // the dump's author marked its result for saving
    kElementwise = 16,  // each result depends on one element of each operand
    kSums = 32,         // each result is a sum of products
    kRandom = 64,       // another implementation draws other numbers
  };

  // "DIALECT NAME(OPERANDS)", where the dialect is mil, relax or packed. An operand is `name`, `name?` if it is
  // optional, `name=default`, or `name...` for a tuple of the rest; `theirs:ours` renames it.
  std::vector<std::string> spellings;
  std::string meaning;
  // Returns a view or a deferred tensor, or a tuple of them. It reads only the operands that decide their types.
  std::function<Value(const Call&)> run;
  int traits = 0;
  // The types that the operand of this name, whose own was lost, could have. Lost operands are absent from the call.
  std::function<std::vector<TensorType>(const Call&, std::string_view name, const Clue&)> possible_types;
  Node::Kind kind = Node::Kind::Op;  // the interpreter itself runs the others
};

struct OpFamily {
  std::string_view title;
  std::vector<Op> ops;
};

const std::vector<OpFamily>& op_families();

// Sets `node.op` from its callee, and gives its operands their canonical names and defaults. `attributes` become
// operands if the op has them, and are dropped otherwise. False if there is no such op.
bool bind_op(Node& node, std::string_view dialect, std::vector<Operand> attributes = {});

}  // namespace assay
