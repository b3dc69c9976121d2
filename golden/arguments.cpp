#include "golden/arguments.h"

#include <algorithm>

#include "golden/flexible_shapes.h"
#include "ir/error.h"
#include "ops/kv_cache.h"
#include "ops/numeric/rounding.h"

namespace assay {
namespace {

// Supplied values come first, since they fix the sizes of the rest.
class Gatherer {
 public:
  Gatherer(const Function& function, const ArgumentSources& sources, const Context& context)
      : function_(function),
        sources_(sources),
        supply_(sources.supply),
        context_(context),
        symbols_(function.symbols) {}

  std::vector<Value> run() {
    const ArgumentHooks& hooks = supply_.hooks();
    const EntryCall call{function_, sources_.step.name, context_};
    if (hooks.preset) preset_ = hooks.preset(call);
    std::vector<Value> values;
    std::vector<std::string> names;
    for (const int id : function_.body.parameters) {
      const Variable& parameter = function_.variables[id];
      const auto planned = sources_.step.arguments.find(names.emplace_back(parameter.name));
      values.push_back(planned != sources_.step.arguments.end() ? from_plan(planned->second, parameter.type)
                                                                : supplied(parameter.name, parameter.type));
      symbols_.learn(parameter.type, values.back());
      if (const auto* tensor = values.back().get<Tensor>()) given_shapes_[parameter.name] = tensor->shape();
    }
    for (const auto& planned : sources_.step.arguments) {
      if (std::ranges::count(names, planned.first) == 0) {
        throw bad_input("{} has no parameter `{}`", function_.name, planned.first)
            .note("its parameters are " + listed(names));
      }
    }
    apply_dims();
    for (size_t i = 0; i < values.size(); ++i) {
      const Variable& parameter = function_.variables[function_.body.parameters[i]];
      values[i] = completed(parameter.name, parameter.type, values[i]);
      if (!advice_.empty() && !first_open_) first_open_ = parameter.span;
    }
    if (!advice_.empty()) throw unsized();
    if (hooks.gathered) hooks.gathered(call, values);
    for (size_t i = 0; i < values.size(); ++i) admit(function_.variables[function_.body.parameters[i]], values[i]);
    return values;
  }

 private:
  // What a MIL function asks of a parameter beyond its type.
  void admit(const Variable& parameter, Value& value) {
    try {
      const auto flexible = function_.flexible_shapes.find(parameter.name);
      if (const auto* tensor = value.get<Tensor>(); tensor && flexible != function_.flexible_shapes.end()) {
        if (const std::string allowed = objection_to(tensor->shape(), flexible->second); !allowed.empty())
          supply_.remark(fmt::format("Core ML would refuse this `{}`: the model allows {}", parameter.name, allowed));
      }
      if (parameter.type.kind != Type::Kind::State) return;
      symbols_.require({Type::Kind::Tensor, parameter.type.dtype, parameter.type.dims}, value,
                       "`" + parameter.name + "`");
      value = std::shared_ptr<Object>(sources_.states[parameter.name] = std::make_shared<State>(*value.get<Tensor>()));
    } catch (Error& error) {
      throw error.at(parameter.span);
    }
  }

  Value from_plan(const PlanArgument& argument, const Type& type) {
    if (argument.kind == PlanArgument::Kind::Literal) return argument.value;
    if (argument.kind == PlanArgument::Kind::File)
      return as_parameter(supply_.files().read(argument.file, type.dtype), type);
    if (argument.kind == PlanArgument::Kind::Tuple) {
      Value::Tuple items;
      for (const PlanArgument& item : argument.items)
        items.push_back(from_plan(item, items.size() < type.elements.size() ? type.elements[items.size()] : Type()));
      return items;
    }
    Value value = sources_.earlier_results[argument.step];
    for (const size_t index : argument.elements) {
      if (value.get<Unknown>()) break;
      if (!value.tuple() || index >= value.tuple()->size())
        throw bad_input("the plan asks for element {} of {}", index, describe(value));
      value = Value((*value.tuple())[index]);
    }
    return value;
  }

  // A shape, a scalar or the rows of a KV cache may come in a file too.
  Value as_parameter(const Tensor& tensor, const Type& type) const {
    if (type.kind == Type::Kind::Object && tensor.rank() > 0) {
      const auto cache = std::make_shared<KvCache>();
      cache->write(0, tensor, context_);
      return std::shared_ptr<Object>(cache);
    }
    if (type.kind == Type::Kind::Scalar && tensor.count() == 1) {
      const Scalar value = elements_of(tensor)[0];
      return is_float(tensor.dtype()) ? Value(value.real) : Value(value.integer);
    }
    if (type.kind != Type::Kind::Shape || !is_int(tensor.dtype()) || tensor.rank() > 1) return tensor;
    ShapeValue shape;
    for (const Scalar size : elements_of(tensor)) shape.sizes.push_back(size.integer);
    return shape;
  }

  // None where there is no file.
  Value supplied(const std::string& name, const Type& type) {
    if (type.kind == Type::Kind::Tuple) {
      Value::Tuple elements;
      for (const Type& element : type.elements)
        elements.push_back(supplied(fmt::format("{}.{}", name, elements.size()), element));
      return elements;
    }
    const auto state = sources_.states.find(name);
    if (type.kind == Type::Kind::State && state != sources_.states.end()) return state->second->tensor;
    if (const auto preset = preset_.find(name); preset != preset_.end()) return preset->second;
    if (const Tensor tensor = supply_.files().find(name, context_.rank, type.dtype)) return as_parameter(tensor, type);
    const GivenShape* given = supply_.given_shape(name);
    if (const auto dtype = given && given->dtype ? given->dtype : type.dtype; given && dtype)
      return missing(name, {*dtype, given->shape}, type);
    return {};
  }

  void apply_dims() {
    for (size_t id = 0; id < function_.symbols.size(); ++id) {
      const auto given = sources_.dims.find(function_.symbols[id].name);
      if (given == sources_.dims.end()) continue;
      const std::optional<Scalar> fixed = symbols_[id];
      if (fixed && !sources_.step.name.empty()) continue;  // each step of a plan has its own sizes
      symbols_.set(id, given->second);
      if (fixed && fixed->integer != symbols_[id].value_or(*fixed).integer) {
        throw bad_input("--dim {}={} contradicts the inputs, which make it {}", given->first, describe(given->second),
                        fixed->integer);
      }
    }
  }

  Tensor missing(const std::string& name, const TensorType& type, const Type& declared) {
    const auto filled = [&](double value) {
      return tensor_of({type.dtype, {}}, {scalar_of(type.dtype, value)}).broadcast_to(type.shape);
    };
    if (declared.kind == Type::Kind::State) return filled(0);
    const auto fallback = function_.default_values.find(name);
    if (fallback == function_.default_values.end() || supply_.synthesizes())
      return supply_.stand_in(name, type, context_);
    return filled(fallback->second);
  }

  Value completed(const std::string& name, const Type& type, const Value& given) {
    if (given.tuple() && given.tuple()->size() == type.elements.size()) {
      Value::Tuple elements;
      for (size_t i = 0; i < type.elements.size(); ++i) {
        const Value& element = (*given.tuple())[i];
        elements.push_back(element.is_none() || element.tuple()
                               ? completed(fmt::format("{}.{}", name, i), type.elements[i], element)
                               : element);
      }
      return elements;
    }
    if (!given.is_none()) return given;
    if (type.kind == Type::Kind::Object) return new_cache(name);
    if (const auto number = sources_.dims.find(name); number != sources_.dims.end() && type.kind == Type::Kind::Scalar)
      return number->second;

    const auto sizes = function_.flexible_shapes.contains(name) && !type.fixed()
                           ? shape_to_go_with(function_, given_shapes_, name)
                           : symbols_.try_sizes(type);
    if (sizes && type.kind == Type::Kind::Shape) return ShapeValue{*sizes};
    if (sizes && type.kind == Type::Kind::Scalar) return sizes->front();
    if (sizes && type.dtype) return missing(name, {*type.dtype, *sizes}, type);

    const std::vector<std::string> open = symbols_.open_symbols(type);
    for (const std::string& symbol : open) advise(fmt::format("--dim {}=SIZE", symbol));
    if (open.empty() && type.kind == Type::Kind::Scalar) advise(fmt::format("--dim {}=VALUE", name));
    if (open.empty() && type.kind != Type::Kind::Scalar)
      advise(fmt::format("--shape {}=SIZES{}", name, type.dtype ? "" : ":DTYPE"));
    return {};
  }

  Value new_cache(const std::string& name) {
    const auto history = supply_.demand(name, sources_.step.name);
    const auto cache = context_.is_check ? std::make_shared<KvCache>(history) : std::make_shared<KvCache>();
    if (!context_.is_check && history->is_read) cache->write(0, supply_.stand_in(history, context_), context_);
    return std::shared_ptr<Object>(cache);
  }

  void advise(const std::string& option) {
    if (std::ranges::count(advice_, option) == 0) advice_.push_back(option);
  }

  Error unsized() const {
    std::string options;
    for (const std::string& option : advice_) options += " " + option;
    Error error = bad_input("the text does not fix the inputs of {}: add{}", function_.name, options);
    if (options.find("--shape") != std::string::npos) error.note("a shape is written like 1x4096x8x8:float16");
    return error.at(first_open_).note("or supply the inputs themselves with --inputs DIR");
  }

  const Function& function_;
  const ArgumentSources& sources_;
  Supply& supply_;
  const Context& context_;
  Symbols symbols_;
  std::map<std::string, Value> preset_;
  std::map<std::string, Shape> given_shapes_;
  std::vector<std::string> advice_;
  Span first_open_;
};

}  // namespace

std::vector<Value> gather_arguments(const Function& function, const ArgumentSources& sources, const Context& context) {
  return Gatherer(function, sources, context).run();
}

}  // namespace assay
