// The tensors that a dump mentions without giving them whole, and the recovery of types that its text has lost.
#pragma once

#include "interp/symbols.h"
#include "ops/op.h"

namespace assay {

// Where their elements come from. The interpreter cannot tell files from synthesis.
class ConstantSource {
 public:
  virtual ~ConstantSource() = default;
  // The type that the user gave, by an option or with a file.
  virtual std::optional<TensorType> given_type(const Constant& constant) = 0;
  virtual Clue clue(const Constant& constant) = 0;
  // Several types fit. The source may pick one only if the elements will be made up anyway.
  virtual bool may_choose(const Constant& constant, const TensorType& choice) = 0;
  virtual Tensor tensor(const Constant& constant, const TensorType& type, const Context& context) = 0;
};

class Constants {
 public:
  Constants(const Module& module, ConstantSource& source);

  // A constant of unknown type is an opaque object until `settle` or `recover` finds one.
  Value get(int id, const Context& context);
  // Gives `value`, if it is such an object, the type that a declaration asks for.
  void settle(Value& value, const std::optional<TensorType>& type, const Context& context);
  // Gives such operands the only types that the op allows. `result` is the type that is declared for its result.
  void recover(Call& call, const Type& result, const Symbols& symbols);

 private:
  std::vector<TensorType> possible_types(const Call& call, std::string_view operand, const Constant& constant);
  std::vector<TensorType> chosen(std::vector<TensorType> types, const Constant& constant);

  const Module& module_;
  ConstantSource& source_;
  std::vector<std::optional<TensorType>> types_;
  std::vector<TensorType> recovered_;  // latest last
};

}  // namespace assay
