#include "ops/runtime/paged_settings.h"

#include <algorithm>

#include "ops/defs/families.h"
#include "ops/runtime/sequences.h"

namespace assay {
namespace {

constexpr int64_t kSlidingLayer = 3;

// The operands of a call whose signature is told by their number and kinds.
class Arguments {
 public:
  explicit Arguments(const Call& call) : call_(call), all_(*call.value("all").tuple()) {}

  const Value::Tuple& all() const { return all_; }
  const Value& at(size_t i) const { return i < all_.size() ? all_[i] : throw unknown(); }
  const Shape& shape(size_t i) const {
    return at(i).get<ShapeValue>() ? at(i).get<ShapeValue>()->sizes : throw unknown();
  }
  int64_t integer(size_t i) const { return at(i).get<int64_t>() ? *at(i).get<int64_t>() : throw unknown(); }
  double real(size_t i) const { return at(i).get<double>() ? *at(i).get<double>() : static_cast<double>(integer(i)); }
  Error unknown() const { return bad_input("assay does not know this form of {}", call_.node().callee); }

  // A count, or where each pipeline stage begins.
  int64_t layers(size_t i) const {
    if (at(i).get<int64_t>()) return integer(i);
    if (shape(i).size() != 2) throw bad_input("assay cannot run a cache that is split into pipeline stages");
    return shape(i)[1];
  }

  Rotary::Mode mode(size_t i) const {
    return integer(i) >= 0 && integer(i) <= 2 ? static_cast<Rotary::Mode>(integer(i)) : throw unknown();
  }

 private:
  const Call& call_;
  const Value::Tuple& all_;
};

// It takes qkv, the positions, q, k, v, and one more. No other kernel of a cache starts so.
bool splits_and_rotates(const Kernel& kernel) {
  const auto has_rank = [&](size_t i, size_t rank) {
    return kernel.parameters[i].is_buffer && kernel.buffers[kernel.parameters[i].id].shape.size() == rank;
  };
  return kernel.parameters.size() == 6 && has_rank(0, 3) && has_rank(1, 1) && has_rank(2, 3) && has_rank(3, 3) &&
         has_rank(4, 3);
}

// The attention kernels always rotate a whole head in two halves. The other kernel may stand in if it does the same,
// which shows in where it moves the first element.
void require_whole_rotation(const PagedSettings& settings, DType dtype, Context context) {
  const TensorType type{dtype, {1, settings.query_heads + 2 * settings.kv_heads, settings.key_size}};
  const Term first = equal(Term::position(type.shape, 2, context.precision), 0).as(dtype).broadcast_to(type.shape);
  context.is_check = false;
  const Tensor q = split_and_rotate(settings, first.tensor(), tensor_of({DType::I32, {1}}, {{1}}), context)[0];
  if (elements_of(q)[settings.key_size / 2].real == 0)
    throw bad_input("assay cannot run a cache that rotates inside attention, and in another way before it");
}

void find_rotary_kernel(PagedSettings& settings, const Arguments& arguments, const Context& context) {
  Rotary& rotary = settings.rotary;
  const Kernel* found = nullptr;
  for (const Value& value : arguments.all()) {
    if (const auto* tensor = value.get<Tensor>(); tensor && tensor->rank() == 1) rotary.factors = *tensor;
    const auto* closure = value.object<Closure>();
    const Kernel* kernel = closure ? context.host->module().find_kernel(closure->name) : nullptr;
    if (kernel && splits_and_rotates(*kernel)) found = kernel;
  }
  const bool takes_factors = found && found->parameters.back().is_buffer;
  if (rotary.mode == Rotary::Mode::None && !takes_factors) return;
  if (!found) throw bad_input("the dump lacks the kernel that rotates q and k for this cache; add it with --link");
  if (takes_factors && !rotary.factors) {
    throw bad_input("the rotary factors of this cache are a constant that the dump omits")
        .note("supply metadata.N.npy with --inputs, or add --shape metadata.N=SIZE:float32");
  }
  if (takes_factors && rotary.mode == Rotary::Mode::InsideAttention) throw arguments.unknown();
  takes_factors ? mark_read(rotary.factors) : void(rotary.factors = {});
  rotary.kernel = context.host->launcher(*found);
  if (rotary.mode == Rotary::Mode::InsideAttention)
    require_whole_rotation(settings, found->buffers[found->parameters[0].id].dtype, context);
}

void read_config(PagedSettings& settings, const Shape& config) {
  settings.supports_windows = config.size() >= 5 && config[4] != 0;
  settings.states_window = config.size() >= 6;
  if (settings.states_window) settings.window = config[5];
  if (settings.kv_heads < 1 || settings.query_heads < 1 || settings.query_heads % settings.kv_heads != 0 ||
      settings.key_size < 1 || settings.value_size < 1 || settings.window < 1) {
    throw fault("no cache has {} query heads and {} KV heads of size {}, and a window of {}", settings.query_heads,
                settings.kv_heads, settings.key_size, settings.window);
  }
  element_count({settings.query_heads, settings.key_size});
}

}  // namespace

PagedSettings read_paged_settings(const Call& call) {
  const Arguments arguments(call);
  PagedSettings settings{.layers = arguments.layers(1), .query_heads = arguments.integer(2)};
  if (arguments.all().size() == 5) {  // autumn 2023
    settings.kv_heads = settings.query_heads;
    settings.key_size = settings.value_size = arguments.integer(3);
  } else if (arguments.at(6).get<ShapeValue>()) {  // from v0.20
    settings.kv_heads = arguments.integer(3);
    settings.key_size = arguments.integer(4);
    settings.value_size = arguments.integer(5);
    for (const int64_t kind : arguments.shape(6)) settings.slides.push_back(kind == kSlidingLayer);
    if (arguments.all().size() < 28 || !arguments.at(23).tuple()) throw arguments.unknown();
    settings.rotary.mode = arguments.mode(8);
  } else {  // 2024
    if (arguments.at(8).object<Closure>()) throw arguments.unknown();
    settings.kv_heads = arguments.integer(3);
    settings.key_size = settings.value_size = arguments.integer(4);
    settings.rotary.mode = arguments.mode(5);
    settings.divides_scale = true;
  }
  read_config(settings, arguments.shape(0));
  find_rotary_kernel(settings, arguments, call.context());
  return settings;
}

PagedSettings read_generic_settings(const Call& call) {
  const Arguments arguments(call);
  if (arguments.all().size() != 18) throw arguments.unknown();
  PagedSettings settings{.layers = arguments.layers(2),
                         .query_heads = arguments.integer(4),
                         .kv_heads = arguments.integer(5),
                         .key_size = arguments.integer(6),
                         .value_size = arguments.integer(7),
                         .rotary = {.mode = arguments.mode(10),
                                    .width = arguments.integer(15),
                                    .scale = arguments.real(11),
                                    .theta = arguments.real(12)}};
  for (size_t i = 0; arguments.at(0).tuple() && i < arguments.at(0).tuple()->size(); ++i) {
    const auto* kind = (*arguments.at(0).tuple())[i].get<std::string>();
    settings.slides.push_back(kind && *kind == "mha_sliding");
  }
  read_config(settings, arguments.shape(1));
  if (settings.rotary.mode == Rotary::Mode::InsideAttention) settings.rotary.width = settings.key_size;
  const auto* scaling = arguments.at(13).get<std::string>();
  if (settings.rotary.mode != Rotary::Mode::None && (!scaling || *scaling != "{}")) {
    throw bad_input("the kernel for this scaling of the rotation is not in the dump yet")
        .note("print the module after DispatchKVCacheCreation, as debug-phase0.py is");
  }
  return settings;
}

// The angle is in float32, as in TVM's kernels.
Tensor rotated(const Rotary& rotary, const Tensor& x, const Tensor& positions, Precision precision) {
  const int64_t half = rotary.width / 2;
  if (half < 1 || half * 2 != rotary.width || rotary.width > x.size(2))
    throw fault("cannot rotate {} elements of a head of {}", rotary.width, x.size(2));
  const Term exponent =
      Term::position({1, 1, half}, 2, precision).as(DType::F32) * 2 / static_cast<double>(rotary.width);
  const Term position = Term(reshaped(positions, {x.size(0), 1, 1}), precision).as(DType::F32);
  const Term angle = position * rotary.scale / Term::apply(ScalarOp::Pow, {exponent.like(rotary.theta), exponent});
  const Term cosine = Term::apply(ScalarOp::Cos, {angle}).as(DType::F64);
  const Term sine = Term::apply(ScalarOp::Sin, {angle}).as(DType::F64);
  const Term low = Term(x.sliced(2, 0, half), precision).as(DType::F64);
  const Term high = Term(x.sliced(2, half, half), precision).as(DType::F64);
  return concatenate(
      {(low * cosine - high * sine).as(x.dtype()).tensor(), (high * cosine + low * sine).as(x.dtype()).tensor(),
       x.sliced(2, rotary.width, x.size(2) - rotary.width)},
      2, false, precision);
}

std::vector<Tensor> split_and_rotate(const PagedSettings& settings, const Tensor& qkv, const Tensor& positions,
                                     const Context& context) {
  const Rotary& rotary = settings.rotary;
  std::vector<Tensor> parts = {qkv.sliced(1, 0, settings.query_heads),
                               qkv.sliced(1, settings.query_heads, settings.kv_heads),
                               qkv.sliced(1, settings.query_heads + settings.kv_heads, settings.kv_heads)};
  if (rotary.kernel) {
    return rotary.kernel({qkv, positions, placeholder(parts[0].type()), placeholder(parts[1].type()),
                          placeholder(parts[2].type()), rotary.factors ? Value(rotary.factors) : Value(int64_t{1})},
                         {2, 3, 4}, context);
  }
  for (size_t i = 0; i < 2 && rotary.mode != Rotary::Mode::None; ++i)
    parts[i] = rotated(rotary, parts[i], positions, context.precision);
  return parts;
}

}  // namespace assay
