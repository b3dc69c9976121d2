// Removes work that the result does not need: padding, and copies that only stage data for a GPU.
#include <algorithm>

#include "interp/tir/array/passes.h"
#include "ops/numeric/rounding.h"

namespace assay::tir {
namespace {

using Box = std::vector<Interval>;

void include_loads(const Program& program, const Stage& stage, std::vector<std::optional<Box>>& read) {
  stage.for_each_load([&](const Node& load, const Bounds&) {
    Box box;
    for (const NodePtr& index : load.args) {
      box.push_back(index->kind == Node::Kind::Index ? program.space.range(index->form) : Interval{0, kMaxElements});
    }
    std::optional<Box>& all = read[load.array];
    for (size_t axis = 0; all && axis < box.size(); ++axis) {
      box[axis] = {std::min(box[axis].low, (*all)[axis].low), std::max(box[axis].high, (*all)[axis].high)};
    }
    all = std::move(box);
  });
}

void trim_to(Program& program, Stage& stage, const Box& box) {
  for (size_t axis = 0; axis < box.size(); ++axis) {
    const Affine index = stage.indices[axis];
    if (index.terms.size() != 1 || index.terms.begin()->second != 1) continue;
    const Interval written = program.space.range(index);
    if (written.low >= box[axis].low && written.high <= box[axis].high) continue;
    restrict_digit(program, stage, index.terms.begin()->first,
                   {box[axis].low - index.constant, box[axis].high - index.constant});
  }
}

// What the stage stores in the element at `indices`. Each of its own indices must be one run of digits.
NodePtr stored_at(Space& space, const Stage& stage, const std::vector<Affine>& indices) {
  Substitution digits;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const Affine count = indices[axis] + -stage.indices[axis].constant;
    const int64_t reach = space.range(stage.indices[axis]).high - stage.indices[axis].constant;
    for (const auto& [digit, weight] : stage.indices[axis].terms) {
      const Affine above = space.quotient(count, weight);
      digits[digit] = weight * space.extent(digit) > reach ? above : space.remainder(above, space.extent(digit));
    }
  }
  return substitute(space, stage.value, digits);
}

bool is_forwardable(Program& program, size_t producer) {
  const Stage& stage = program.stages[producer];
  const Array& array = program.arrays[stage.array];
  const auto is_one_run = [&](const Affine& index) {
    const auto runs = digit_runs(program.space, index);
    return runs && (runs->empty() || (runs->size() == 1 && runs->front().stride == 1));
  };
  if (array.is_result || array.is_given || stage.condition || stage.can_fault() ||
      !std::ranges::all_of(stage.indices, is_one_run) ||
      !std::ranges::all_of(stage.digits, [&](int digit) { return stage.moves_with(program.space, digit); })) {
    return false;
  }
  if (without_widening(stage.value)->kind != Node::Kind::Load && !match_field_decode(program, stage.value))
    return false;
  bool fits = true;
  for (size_t i = 0; i < program.stages.size(); ++i) {
    const Stage& other = program.stages[i];
    fits &= i == producer || other.array != stage.array;
    fits &= i < producer || !stage.reads(other.array);
    other.for_each_load([&](const Node& load, const Bounds&) {
      fits &= load.array != stage.array || load.affine_indices().has_value();
    });
  }
  return fits;
}

// The one `word >> shift & mask` in `node`, if it has one.
NodePtr find_field(const NodePtr& node) {
  if (node->is(ScalarOp::BitAnd)) return node;
  for (const NodePtr& arg : node->args) {
    if (NodePtr field = node->kind == Node::Kind::Apply ? find_field(arg) : nullptr) return field;
  }
  return nullptr;
}

// c, if `node` is exactly field + c for each value of the field.
std::optional<float> bias_of(Space& space, const NodePtr& node, const NodePtr& field, int64_t mask) {
  float bias = 0;
  for (int64_t code = 0; code <= mask; ++code) {
    const auto value = rewrite(space, node, [&](const NodePtr& part) {
                         return part == field ? make_index(field->dtype, {code}) : part;
                       })->constant();
    if (!value) return std::nullopt;
    if (code == 0) bias = static_cast<float>(value->real);
    const bool is_small_integer = std::fabs(bias) <= 256 && bias == std::floor(bias);
    if (!is_small_integer ||
        encode(DType::F64, *value) != encode(DType::F64, Scalar::of_real(static_cast<float>(code) + bias)))
      return std::nullopt;
  }
  return bias;
}

}  // namespace

NodePtr without_widening(NodePtr node) {
  while (node->is(ScalarOp::Cast)) {
    const DType from = node->args[0]->dtype;
    const DType to = node->dtype;
    const bool floats = is_float(from) && (to == DType::F64 || (to == DType::F32 && from != DType::F64));
    const bool integers = is_int(from) && bits_of(to) > bits_of(from) &&
                          (is_signed_int(to) || (is_unsigned_int(to) && is_unsigned_int(from)));
    if (!floats && !integers) break;
    node = node->args[0];
  }
  return node;
}

std::optional<FieldDecode> match_field_decode(Program& program, const NodePtr& node) {
  if (!node->is(ScalarOp::Mul) || (node->dtype != DType::F16 && node->dtype != DType::F32 && node->dtype != DType::F64))
    return std::nullopt;
  for (const size_t side : {0, 1}) {
    const NodePtr scale = without_widening(node->args[1 - side]);
    const NodePtr field = find_field(node->args[side]);
    if (!field || !scale->affine_indices() || node->can_fault) continue;
    // Fields are decoded in float32, which holds their products with float16 scales exactly.
    if (node->dtype == DType::F64 && program.arrays[scale->array].stored != DType::F16) continue;
    const bool is_shifted = field->args[0]->is(ScalarOp::ShiftRight);
    const NodePtr word = is_shifted ? field->args[0]->args[0] : field->args[0];
    const NodePtr shift = is_shifted ? field->args[0]->args[1] : make_index(DType::I64, {});
    const int64_t mask = field->args[1]->constant().value_or(Scalar{}).integer;
    if (!word->affine_indices() || bits_of(word->dtype) != 32 || shift->kind != Node::Kind::Index || mask < 1 ||
        mask > 255)
      continue;
    if (is_signed_int(word->dtype) && program.space.range(shift->form).high + std::bit_width<uint64_t>(mask) > 32)
      continue;
    if (const auto bias = bias_of(program.space, node->args[side], field, mask)) {
      return FieldDecode{word, scale, shift->form, static_cast<uint32_t>(mask), *bias};
    }
  }
  return std::nullopt;
}

void drop_dead_work(Program& program) {
  std::vector<std::optional<Box>> read(program.arrays.size());
  for (size_t i = program.stages.size(); i-- > 0;) {
    Stage& stage = program.stages[i];
    const std::optional<Box>& needed = read[stage.array];
    if (!program.arrays[stage.array].is_result && !stage.can_fault()) {
      if (needed) trim_to(program, stage, *needed);
      if (!needed) stage.bounds = {{-1}};
    }
    if (!stage.is_dead()) include_loads(program, stage, read);
  }
  std::erase_if(program.stages, [](const Stage& stage) { return stage.is_dead(); });
}

void forward_copies(Program& program) {
  for (size_t producer = 0; producer < program.stages.size();) {
    if (!is_forwardable(program, producer)) {
      ++producer;
      continue;
    }
    const Stage copy = program.stages[producer];
    program.stages.erase(program.stages.begin() + static_cast<int64_t>(producer));
    const auto replace = [&](const NodePtr& node) {
      const auto indices = node->array == copy.array ? node->affine_indices() : std::nullopt;
      return indices ? stored_at(program.space, copy, *indices) : node;
    };
    for (Stage& reader : program.stages) {
      if (!reader.reads(copy.array)) continue;
      reader.value = rewrite(program.space, reader.value, replace);
      if (reader.condition) reader.condition = rewrite(program.space, reader.condition, replace);
      simplify(program, reader);
    }
  }
}

}  // namespace assay::tir
