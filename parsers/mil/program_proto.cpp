// Field numbers are those of MIL.proto, Model.proto and FeatureTypes.proto in coremltools' mlmodel/format.
#include "parsers/mil/program_proto.h"

#include <algorithm>
#include <map>

#include "ir/numerals.h"
#include "ir/shape.h"
#include "ops/numeric/rounding.h"
#include "parsers/nesting.h"

namespace assay::mil {
namespace {

using Strings = std::vector<std::string>;

constexpr uint64_t kStringType = 2;
constexpr int64_t kFirstOpset = 5;  // "CoreML5" is ios15

std::string joined(const Strings& items) { return listed(items, items.size()); }

template <class Items, class Spell>
std::string joined(const Items& items, const Spell& spell) {
  Strings spelled;
  for (const auto& item : items) spelled.push_back(spell(item));
  return joined(spelled);
}

std::string name(std::string_view text) {
  if (text.empty() || !std::ranges::all_of(text, [](char c) { return is_name_character(c) || c == '@'; }))
    throw bad_input("\"{}\" is not a valid name in an ML program", text);
  return std::string(text);
}

std::string in_quotes(std::string_view text) {
  std::string spelled = "\"";
  for (const char c : text) spelled += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return spelled + '"';
}

DType dtype_of(uint64_t code) {
  using enum DType;
  static const std::map<uint64_t, DType> types = {
      {1, Bool}, {10, F16}, {11, F32}, {12, F64}, {13, BF16}, {21, I8},     {22, I16},
      {23, I32}, {24, I64}, {25, I4},  {31, U8},  {32, U16},  {33, U32},    {34, U64},
      {35, U4},  {36, U2},  {37, U1},  {38, U6},  {39, U3},   {40, F8E4M3}, {41, F8E5M2}};
  const auto found = types.find(code);
  if (found == types.end()) throw bad_input("the program has the unknown data type {}", code);
  return found->second;
}

std::string element_type(uint64_t code) {
  if (code == kStringType) return "string";
  const DTypeTraits& traits = kDTypes[static_cast<size_t>(dtype_of(code))];
  return std::string(traits.alias.empty() ? traits.name : traits.alias);
}

std::string dimension(const Message& message) { return message.has(1) ? std::to_string(message[1].scalar(1)) : "?"; }

std::string spell_number(DType dtype, Scalar value) {
  if (dtype == DType::Bool) return value.integer != 0 ? "true" : "false";
  return is_float(dtype) ? fmt::format("{:a}", value.real) : std::to_string(value.integer);
}

// A TensorValue, whose one field says how the elements are stored.
Strings elements(const Message& tensor, const Message& type) {
  enum Stored : uint8_t { kFloats = 1, kStrings = 4, kDoubles = 6, kBytes = 7 };
  const uint32_t stored = tensor.fields().empty() ? 0 : tensor.fields().back().number;
  Strings spelled;
  if (stored == kStrings) {
    for (const std::string_view text : tensor[stored].texts(1)) spelled.push_back(in_quotes(text));
    return spelled;
  }
  const DType dtype = dtype_of(type.scalar(1));
  if (stored != kBytes) {
    const DType from = stored == kFloats ? DType::F32 : stored == kDoubles ? DType::F64 : DType::I64;
    for (const uint64_t bits : tensor[stored].scalars(1, is_float(from) ? bytes_for(from, 1) : 0))
      spelled.push_back(spell_number(dtype, cast(decode(from, bits), from, dtype)));
    return spelled;
  }
  Shape shape;
  for (const Message& size : type.all(3)) shape.push_back(static_cast<int64_t>(size[1].scalar(1)));
  const std::string_view bytes = tensor[kBytes].text(1);
  if (std::ssize(bytes) != bytes_for(dtype, element_count(shape)))
    throw bad_input("a constant of {}{} has {} bytes", name_of(dtype), to_string(shape), bytes.size());
  for (int64_t i = 0, count = element_count(shape); i < count; ++i)
    spelled.push_back(spell_number(dtype, load_element(dtype, reinterpret_cast<const std::byte*>(bytes.data()), i)));
  return spelled;
}

// The attributes of a function that tell what shapes and default values its inputs have.
class Inputs {
 public:
  void add(const Message& feature) {
    const std::string key = in_quotes(feature.text(1));
    const Message kind = feature[3];
    if (kind.has(4)) add_image(key, kind[4]);
    if (kind.has(5)) add_array(key, kind[5], kind.scalar(1000) != 0);
  }

  std::string attributes() const {
    Strings shapes;
    const auto add_group = [&](std::string_view title, const Strings& entries) {
      if (!entries.empty()) shapes.push_back(fmt::format("(\"{}\", {{{}}})", title, joined(entries)));
    };
    Strings sets;
    for (const Strings& set : choices_)
      sets.push_back(entry(in_quotes(std::to_string(sets.size())), "{" + joined(set) + "}"));
    add_group("DefaultShapes", usual_);
    add_group("EnumeratedShapes", sets);
    add_group("RangeDims", ranges_);
    Strings all;
    if (!values_.empty()) all.push_back("CoreML_InputDefaultValues = dict<string, fp64>({" + joined(values_) + "})");
    if (!shapes.empty()) all.push_back("FlexibleShapeInformation = tuple<>((" + joined(shapes) + "))");
    return all.empty() ? "" : "[" + joined(all) + "] ";
  }

 private:
  static std::string entry(const std::string& key, const std::string& value) { return "{" + key + ", " + value + "}"; }
  static Shape sizes(const std::vector<uint64_t>& numbers) { return {numbers.begin(), numbers.end()}; }
  static std::string range(const Message& bounds) { return to_string(sizes({bounds.scalar(1), bounds.scalar(2)})); }

  void add_shapes(const std::string& key, const Shape& usual, const std::vector<Shape>& choices,
                  const Strings& ranges) {
    if (choices.empty() && ranges.empty()) return;
    usual_.push_back(entry(key, to_string(usual.empty() && !choices.empty() ? choices[0] : usual)));
    if (!ranges.empty()) ranges_.push_back(entry(key, "[" + joined(ranges) + "]"));
    choices_.resize(std::max(choices_.size(), choices.size()));
    for (size_t i = 0; i < choices.size(); ++i) choices_[i].push_back(entry(key, to_string(choices[i])));
  }

  void add_array(const std::string& key, const Message& array, bool is_optional) {
    std::vector<Shape> choices;
    for (const Message& choice : array[21].all(1)) choices.push_back(sizes(choice.scalars(1)));
    Strings ranges;
    for (const Message& bounds : array[31].all(1)) ranges.push_back(range(bounds));
    add_shapes(key, sizes(array.scalars(1)), choices, ranges);
    const auto [field, dtype] = array.has(41)   ? std::pair(41, DType::I32)
                                : array.has(51) ? std::pair(51, DType::F32)
                                                : std::pair(61, DType::F64);
    if (is_optional) values_.push_back(entry(key, spell_number(dtype, decode(dtype, array.scalar(field)))));
  }

  // An image is the tensor [1, channels, height, width].
  void add_image(const std::string& key, const Message& image) {
    const bool has_colour = image.scalar(3) == 20 || image.scalar(3) == 30;
    const uint64_t channels = has_colour ? 3 : 1;
    const auto shape = [&](const Message& size) { return sizes({1, channels, size.scalar(2), size.scalar(1)}); };
    std::vector<Shape> choices;
    for (const Message& choice : image[21].all(1)) choices.push_back(shape(choice));
    const Strings ranges = {"[1, 1]", to_string(sizes({channels, channels})), range(image[31][2]), range(image[31][1])};
    add_shapes(key, shape(image), choices, image.has(31) ? ranges : Strings());
  }

  Strings usual_, ranges_, values_;
  std::vector<Strings> choices_;
};

class Speller {
 public:
  std::string program(const Message& message, const Message& description) {
    std::string text = "program(1.3)\n";
    if (!description.text(21).empty())
      text += "[defaultFunctionName = string(" + in_quotes(description.text(21)) + ")]\n";
    text += "{\n";
    for (const auto& [function_name, definition] : message.map(2)) {
      std::vector<Message> features = description.all(1);
      for (const Message& described : description.all(20)) {
        if (described.text(1) == function_name) features = described.all(2);
      }
      text += function(function_name, definition, features);
    }
    return text + "}\n";
  }

 private:
  std::string function(std::string_view function_name, const Message& message, const std::vector<Message>& features) {
    const std::string_view opset = message.text(2);
    const int64_t version = opset.starts_with("CoreML") ? parse_integer(opset.substr(6)).value_or(0) : 0;
    const auto blocks = message.map(3);
    const auto body = std::ranges::find(blocks, opset, &std::pair<std::string_view, Message>::first);
    if (version < kFirstOpset || version > 99 || body == blocks.end())
      throw bad_input("the function {} has the unknown opset \"{}\"", function_name, opset);
    Inputs inputs;
    for (const Message& feature : features) inputs.add(feature);
    return fmt::format("  func {}<ios{}>({}) {}{};\n", name(function_name), 15 + version - kFirstOpset,
                       declarations(message.all(1)), inputs.attributes(), block(body->second, "  "));
  }

  std::string block(const Message& message, const std::string& indent) {
    const Nesting nesting(depth_, {});
    std::string text = "{\n";
    for (const Message& each : message.all(3)) text += statement(each, indent + "  ");
    return text + indent + "} -> (" + joined(message.texts(2), name) + ")";
  }

  std::string statement(const Message& operation, const std::string& indent) {
    const std::string results = declarations(operation.all(3));
    const std::string operands = joined(operation.map(2), [&](const auto& operand) {
      const std::vector<Message> bindings = operand.second.all(1);
      const std::string items =
          joined(bindings, [&](const Message& each) { return each.has(2) ? literal(each[2]) : name(each.text(1)); });
      return name(operand.first) + " = " + (bindings.size() == 1 ? items : "(" + items + ")");
    });
    const std::string attributes = joined(operation.map(5), [&](const auto& attribute) {
      return name(attribute.first) + " = " + literal(attribute.second);
    });
    std::string text = fmt::format("{}{}{}{}({})[{}]", indent, results, results.empty() ? "" : " = ",
                                   name(operation.text(1)), operands, attributes);
    for (const Message& inner : operation.all(4))
      text += " (" + declarations(inner.all(1)) + ") " + block(inner, indent);
    return text + ";\n";
  }

  std::string declarations(const std::vector<Message>& variables) {
    return joined(variables, [&](const Message& variable) { return type(variable[2]) + " " + name(variable.text(1)); });
  }

  std::string type(const Message& message) {
    const Nesting nesting(depth_, {});
    if (message.has(2)) return fmt::format("list<{}, {}>", type(message[2][1]), dimension(message[2][2]));
    if (message.has(3))
      return "tuple<" + joined(message[3].all(1), [&](const Message& each) { return type(each); }) + ">";
    if (message.has(4)) return fmt::format("dict<{}, {}>", type(message[4][1]), type(message[4][2]));
    if (message.has(5)) return "state<" + type(message[5][1]) + ">";
    const Message tensor = message[1];
    if (static_cast<int64_t>(tensor.scalar(2)) < 0) return "tensor";  // of any rank
    const std::string element = element_type(tensor.scalar(1));
    return tensor.has(3) ? fmt::format("tensor<{}, [{}]>", element, joined(tensor.all(3), dimension)) : element;
  }

  std::string literal(const Message& value) { return type(value[2]) + "(" + payload(value) + ")"; }

  std::string payload(const Message& value) {
    const Nesting nesting(depth_, {});
    if (value.has(5))
      return fmt::format("BLOBFILE(path = string({}), offset = uint64({}))", in_quotes(value[5].text(1)),
                         value[5].scalar(2));
    const Message immediate = value[3];
    if (immediate.has(4)) {
      return "{" +
             joined(immediate[4].all(1),
                    [&](const Message& pair) { return "{" + payload(pair[1]) + ", " + payload(pair[2]) + "}"; }) +
             "}";
    }
    if (immediate.has(2) || immediate.has(3))
      return "[" +
             joined(immediate[immediate.has(2) ? 2 : 3].all(1), [&](const Message& each) { return payload(each); }) +
             "]";
    const Message tensor_type = value[2][1];
    const std::string items = joined(elements(immediate[1], tensor_type));
    return tensor_type.has(3) ? "[" + items + "]" : items;
  }

  int depth_ = 0;
};

}  // namespace

std::string program_text(const Message& program, const Message& description) {
  return Speller().program(program, description);
}

}  // namespace assay::mil
