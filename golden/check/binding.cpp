#include "golden/check/binding.h"

#include <algorithm>

#include "io/json.h"

namespace assay::checking {
namespace {

Value fitted(const Value& value, const Type& type, const Context& context) {
  if (!value.get<Tensor>()) return value;
  Tensor tensor = *value.get<Tensor>();
  Shape sizes;
  for (const Dim& dim : type.dims.value_or(std::vector<Dim>())) sizes.push_back(dim.size);
  tensor = shard_of(tensor, sizes, context.rank, context.ranks);
  if (!type.dtype || type.dtype == tensor.dtype() || !is_float(*type.dtype) || !is_float(tensor.dtype())) return tensor;
  // A pass may change the type of a parameter. In float64 both dumps must still start from the same values.
  return copied(Term(tensor, context.precision).as(*type.dtype).tensor(), context.precision);
}

}  // namespace

NameMap read_name_map(const fs::path& path) {
  NameMap map;
  if (!path.empty()) reading_json(path, [&] { map = read_json(path).get<NameMap>(); });
  return map;
}

std::vector<std::optional<size_t>> pair_names(const std::vector<std::string>& ours,
                                              const std::vector<std::string>& theirs, const NameMap& map,
                                              bool by_name) {
  std::vector<std::optional<size_t>> places(theirs.size());
  std::vector<bool> is_taken(ours.size());
  const auto pair_where = [&](const auto& match) {
    for (size_t i = 0; i < theirs.size(); ++i) {
      for (size_t j = 0; j < ours.size() && !places[i]; ++j) {
        if (is_taken[j] || !match(ours[j], theirs[i])) continue;
        places[i] = j;
        is_taken[j] = true;
      }
    }
  };
  pair_where(
      [&](const std::string& our, const std::string& their) { return map.contains(our) && map.at(our) == their; });
  if (by_name) pair_where(std::equal_to());
  pair_where([](const std::string&, const std::string&) { return true; });
  return places;
}

Tensor shard_of(Tensor whole, const Shape& sizes, int rank, int ranks) {
  for (size_t axis = 0; axis < sizes.size() && sizes.size() == whole.rank() && ranks > 1; ++axis) {
    if (sizes[axis] * ranks == whole.shape()[axis]) whole = whole.sliced(axis, sizes[axis] * rank, sizes[axis]);
  }
  return whole;
}

ArgumentHooks SharedInputs::recording() {
  return {.gathered = [this](const EntryCall& call, const std::vector<Value>& arguments) {
    if (call.context.is_check) return;
    Recorded& step = steps_[call.step];
    std::vector<Value>& values = step.by_rank[call.context.rank] = {};
    step.names.clear();
    for (const Parameter& parameter : parameters_of(call.function, arguments)) {
      step.names.push_back(parameter.name);
      values.push_back(parameter.value);
    }
  }};
}

ArgumentHooks SharedInputs::replaying() {
  return {.preset = [this](const EntryCall& call) { return bind(call); }};
}

bool SharedInputs::has(const std::string& name) const {
  return std::ranges::any_of(steps_, [&](const auto& step) { return std::ranges::count(step.second.names, name) > 0; });
}

std::map<std::string, Value> SharedInputs::bind(const EntryCall& call) {
  const Recorded& step = steps_.at(call.step);
  if (std::ssize(step.by_rank) > call.context.ranks)
    throw bad_input("give the whole model first, and the sharded one with --against");
  const std::vector<Value>& values = step.by_rank.at(step.by_rank.size() > 1 ? call.context.rank : 0);
  const std::vector<Parameter> parameters = parameters_of(call.function);
  std::vector<std::string> names;
  for (const Parameter& parameter : parameters) names.push_back(parameter.name);
  const auto places = pair_names(step.names, names, map_, true);

  std::map<std::string, Value> bound;
  std::vector<std::string> renamed;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::optional<size_t> place = places[i];
    if (!place)
      throw bad_input("the model has no input for `{}` of {}", names[i], call.function.name).at(call.function.span);
    bound[names[i]] = fitted(values[*place], *parameters[i].type, call.context);
    if (step.names[*place] != names[i]) renamed.push_back(fmt::format("{} to {}", step.names[*place], names[i]));
  }
  if (!renamed.empty()) report_.note("bound " + listed(renamed));
  return bound;
}

}  // namespace assay::checking
