#include "golden/flexible_shapes.h"

#include <algorithm>
#include <set>

#include "ir/error.h"

namespace assay {

std::string objection_to(const Shape& shape, const FlexibleShape& allowed) {
  if (shape == allowed.usual) return "";
  if (!allowed.choices.empty() && std::ranges::count(allowed.choices, shape) == 0) {
    std::vector<std::string> choices;
    for (const Shape& choice : std::set(allowed.choices.begin(), allowed.choices.end()))
      choices.push_back(to_string(choice));
    return "only " + listed(choices);
  }
  for (size_t axis = 0; axis < std::min(shape.size(), allowed.least.size()); ++axis) {
    const int64_t most = allowed.most[axis];
    if (shape[axis] < allowed.least[axis] || (most >= 0 && shape[axis] > most))
      return fmt::format("{} {} on axis {}", allowed.least[axis], most < 0 ? "or more" : fmt::format("to {}", most),
                         axis);
  }
  return "";
}

Shape shape_to_go_with(const Function& function, const std::map<std::string, Shape>& given, const std::string& name) {
  const FlexibleShape& own = function.flexible_shapes.at(name);
  std::vector<Shape> fitting;
  for (size_t i = 0; i < own.choices.size(); ++i) {
    const auto agrees = [&](const auto& other) {
      const auto shape = given.find(other.first);
      const std::vector<Shape>& choices = other.second.choices;
      return shape == given.end() || choices.size() != own.choices.size() || choices[i] == shape->second;
    };
    if (std::ranges::all_of(function.flexible_shapes, agrees)) fitting.push_back(own.choices[i]);
  }
  return fitting.empty() || std::ranges::count(fitting, own.usual) > 0 ? own.usual : fitting.front();
}

}  // namespace assay
