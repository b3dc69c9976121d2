#include "golden/plan.h"

#include <algorithm>

#include "io/json.h"
#include "ir/error.h"
#include "ir/numerals.h"

namespace assay {
namespace {

// "$STEP" or "$STEP.INDEX..."
PlanArgument read_reference(const std::string& text, const std::vector<PlanStep>& earlier) {
  PlanArgument argument{.kind = PlanArgument::Kind::Earlier};
  for (std::string name = text.substr(1);; name.resize(name.rfind('.'))) {
    argument.step = std::ranges::find(earlier, name, &PlanStep::name) - earlier.begin();
    if (argument.step < earlier.size()) return argument;
    const int64_t index = parse_integer(name.substr(name.rfind('.') + 1)).value_or(-1);
    if (index < 0 || name.find('.') == std::string::npos) throw bad_input("\"{}\" names no earlier step", text);
    argument.elements.insert(argument.elements.begin(), index);
  }
}

PlanArgument read_argument(const Json& json, const fs::path& folder, const std::vector<PlanStep>& earlier) {
  if (json.is_string()) {
    const auto text = json.get<std::string>();
    return text.starts_with('$') ? read_reference(text, earlier)
                                 : PlanArgument{.kind = PlanArgument::Kind::File, .file = folder / text};
  }
  if (json.is_boolean()) return {.value = int64_t{json.get<bool>()}};
  if (json.is_number())
    return {.value = json.is_number_integer() ? Value(json.get<int64_t>()) : Value(json.get<double>())};
  if (!json.is_array()) throw bad_input("an argument must be a file name, a \"$step\", a number or a list");
  if (std::ranges::all_of(json, &Json::is_number_integer)) return {.value = ShapeValue{json.get<Shape>()}};
  PlanArgument tuple{.kind = PlanArgument::Kind::Tuple};
  for (const Json& item : json) tuple.items.push_back(read_argument(item, folder, earlier));
  return tuple;
}

PlanStep read_step(const Json& json, const fs::path& folder, const std::vector<PlanStep>& earlier) {
  PlanStep step{.name = fmt::format("step{}", earlier.size())};
  if (!json.is_object()) throw bad_input("a step must be an object");
  for (const auto& [key, value] : json.items()) {
    if ((key == "name" || key == "func") && value.is_string()) {
      (key == "name" ? step.name : step.function) = value.get<std::string>();
    } else if (key == "args" && value.is_object()) {
      for (const auto& [name, argument] : value.items())
        step.arguments[name] = read_argument(argument, folder, earlier);
    } else if ((key == "sequences" || key == "lengths") && value.is_array() &&
               std::ranges::all_of(value, &Json::is_number_integer)) {
      value.get_to(key == "lengths" ? step.lengths : step.sequences);
    } else {
      throw bad_input("a step has the strings \"name\" and \"func\" and the object \"args\", but no such \"{}\"", key)
          .note("it may also have the lists of integers \"sequences\" and \"lengths\"");
    }
  }
  if (std::ranges::count(earlier, step.name, &PlanStep::name) > 0)
    throw bad_input("two steps are named \"{}\"", step.name);
  return step;
}

}  // namespace

std::vector<PlanStep> read_plan(const fs::path& path) {
  const Json json = read_json(path);
  if (!json.contains("steps") || !json["steps"].is_array() || json["steps"].empty()) {
    throw bad_input("{} must be an object with a list of \"steps\"", path.string());
  }
  std::vector<PlanStep> steps;
  for (const Json& step : json["steps"]) {
    try {
      steps.push_back(read_step(step, path.parent_path(), steps));
    } catch (Error& error) {
      throw error.note(fmt::format("in step {} of {}", steps.size() + 1, path.string()));
    }
  }
  return steps;
}

}  // namespace assay
