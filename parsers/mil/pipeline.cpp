#include "parsers/mil/pipeline.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ir/error.h"
#include "ops/op.h"
#include "parsers/mil/text.h"

namespace assay::mil {
namespace {

constexpr std::string_view kModelPath = "@model_path/";

// A stage takes each input from the last earlier stage that has an output of that name, or else from the caller.
class Pipeline {
 public:
  void add(const Function& stage) {
    if (!main_.span) main_.span = stage.span;
    Node call{.kind = Node::Kind::Call, .callee = stage.name, .span = stage.span};
    for (const int id : stage.body.parameters)
      call.operands.push_back({"", Arg::variable(input(stage, stage.variables[id]))});
    for (const Arg& result : stage.body.results) {
      const Variable& output = stage.variables[result.id];
      latest_[output.name] = call.results.emplace_back(declare(output));
      unread_.insert(call.results.back());
    }
    main_.body.nodes.push_back(std::move(call));
  }

  // With no list of outputs, they are those that no later stage reads.
  Function finish(const std::vector<std::string>& outputs) && {
    for (const std::string& name : outputs) {
      if (!latest_.contains(name)) throw bad_input("no stage of the pipeline gives its output `{}`", name);
      main_.body.results.push_back(Arg::variable(latest_[name]));
    }
    for (const int id : outputs.empty() ? unread_ : std::set<int>()) main_.body.results.push_back(Arg::variable(id));
    return std::move(main_);
  }

 private:
  int declare(Variable variable) {
    main_.variables.push_back(std::move(variable));
    return static_cast<int>(main_.variables.size()) - 1;
  }

  int input(const Function& stage, const Variable& parameter) {
    const std::string& name = parameter.name;
    if (!latest_.contains(name)) {
      if (stage.flexible_shapes.contains(name)) main_.flexible_shapes[name] = stage.flexible_shapes.at(name);
      if (stage.default_values.contains(name)) main_.default_values[name] = stage.default_values.at(name);
      return latest_[name] = main_.body.parameters.emplace_back(declare(parameter));
    }
    const int source = latest_[name];
    unread_.erase(source);
    const std::optional<DType> wanted = parameter.type.dtype;
    if (!wanted || main_.variables[source].type.dtype == wanted) return source;
    // Core ML converts an input to the type that its model declares.
    Node cast{.callee = "cast",
              .operands = {{"x", Arg::variable(source)}, {"dtype", Arg::literal(std::string(name_of(*wanted)))}},
              .results = {declare({"", {}, parameter.span})},
              .span = parameter.span};
    bind_op(cast, "mil");
    return main_.body.nodes.emplace_back(std::move(cast)).results[0];
  }

  Function main_{.name = "main", .dialect = "mil"};
  std::map<std::string, int> latest_;
  std::set<int> unread_;
};

}  // namespace

void parse(Bundle bundle, Module& module) {
  if (!bundle.default_function.empty()) module.default_function = bundle.default_function;
  Pipeline pipeline;
  for (Stage& stage : bundle.stages) {
    const Source& source = *module.sources.emplace_back(std::make_shared<const Source>(std::move(stage.program)));
    const auto start = find_program(source.text);
    if (!start) throw bad_input("{} holds no MIL program", source.name);
    const size_t first_constant = module.constants.size();
    const size_t first_function = module.functions.size();
    parse(source, *start, module);
    if (!bundle.is_pipeline) return;

    if (module.functions.size() != first_function + 1) throw bad_input("{} must have just one function", source.name);
    Function& function = module.functions.back();
    const std::string own_name = std::exchange(function.name, fmt::format("model{}", first_function));
    for (Unsupported& each : module.unsupported) {
      if (each.function == own_name) each.function = function.name;
    }
    for (size_t id = first_constant; id < module.constants.size(); ++id) {
      std::string& path = module.constants[id].path;
      if (path.starts_with(kModelPath)) path.insert(kModelPath.size(), stage.folder);
    }
    pipeline.add(function);
  }
  module.default_function = module.functions.emplace_back(std::move(pipeline).finish(bundle.outputs)).name;
}

}  // namespace assay::mil
