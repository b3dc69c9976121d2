// Remembers how each tensor of a run was made, back to the nearest tensors that the other side dumped, so that this
// span can be computed again in other ways.
#pragma once

#include <map>

#include "interp/observer.h"

namespace assay::diff {

struct Step;

struct Origin {
  std::shared_ptr<const Step> step;  // null for a parameter, a constant or a dumped tensor
  size_t element = 0;                // among the step's tensor results
  Tensor dumped;                     // the other side's own value, perhaps wider than declared
  bool follows_fault = false;
};

struct Step {
  int64_t number = 0;  // in the order of the run
  Application application;
  std::vector<Origin> operands;  // for each tensor among the operands
  DType result_dtype = DType::F32;

  std::string name() const;
};

inline constexpr double kProbe = 0x1p-7;

// One way in which an honest implementation might compute a span.
struct Variant {
  enum class Arithmetic : uint8_t {
    Exact,   // float64
    Narrow,  // sums and composite ops in the declared type, with no wider accumulator
  };

  Arithmetic arithmetic = Arithmetic::Exact;
  // If not 0, seeds a disturbance of the size of one rounding in each dumped operand and each intermediate.
  int64_t noise = 0;
  bool has_table_activations = false;
  // If set, this step's results are too large by kProbe, to see how that shows at the end of the span.
  const Step* probed = nullptr;
};

class Tape {
 public:
  void record(const Application& application);
  Origin origin_of(const Tensor& tensor) const;
  void mark(const Tensor& tensor, Origin origin);

 private:
  using Key = std::tuple<const Storage*, int64_t, Shape, Strides, DType>;
  static Key key_of(const Tensor& tensor);
  Application as_repeatable(const Application& application);

  std::map<Key, std::pair<Tensor, Origin>> origins_;
  // By KV cache: the rows that were appended since anything else changed it.
  std::map<std::shared_ptr<Object>, std::vector<Tensor>> appended_;
  int64_t steps_ = 0;
};

// The steps from the nearest dumped tensors to `origin`, in order.
std::vector<const Step*> span_of(const Origin& origin);
// `ours` is the tensor that the origin belongs to.
Tensor replay(const Origin& origin, const Tensor& ours, const Variant& variant);
bool has_table_activation(const Step& step);

}  // namespace assay::diff
