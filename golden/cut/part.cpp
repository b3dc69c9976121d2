#include "golden/cut/part.h"

#include <algorithm>

#include "golden/cut/place.h"
#include "ir/error.h"
#include "ops/op.h"

namespace assay::cutting {
namespace {

// Calls `visit` on `node` and on the nodes in its regions.
void for_each_within(const Node& node, const std::function<void(const Node&)>& visit) {
  visit(node);
  for (const Region& region : node.regions) for_each_node(region, visit);
}

// Calls `visit` on each whole operand of those nodes, and on the results of the regions.
void for_each_operand(const Node& outer, const std::function<void(const Arg&)>& visit) {
  for_each_within(outer, [&](const Node& node) {
    for (const Operand& operand : node.operands) visit(operand.arg);
    if (node.trailing) visit(*node.trailing);
    for (const Region& region : node.regions) std::ranges::for_each(region.results, visit);
  });
}

void for_each_read(const Arg& arg, const std::function<void(int variable, std::optional<int> element)>& visit) {
  if (arg.kind == Arg::Kind::Variable) return visit(arg.id, std::nullopt);
  if (arg.kind == Arg::Kind::Item && arg.items[0].kind == Arg::Kind::Variable) return visit(arg.items[0].id, arg.id);
  for (const Arg& item : arg.items) for_each_read(item, visit);
}

void collect_constants(const Node& node, std::set<int>& constants) {
  for_each_operand(node, [&](const Arg& operand) {
    for_each_arg(operand, [&](const Arg& arg) {
      if (arg.kind == Arg::Kind::Constant) constants.insert(arg.id);
    });
  });
}

class PartFinder {
 public:
  PartFinder(const Module& module, const Function& function) : module_(module), part_{.function = function} {
    for (const int parameter : function.body.parameters) outer_.insert(parameter);
    for (size_t place = 0; place < function.body.nodes.size(); ++place) {
      for (const int result : part_.node(place).results) {
        definitions_[result] = place;
        outer_.insert(result);
      }
    }
  }

  Part find(const std::vector<Place>& ends, const std::vector<std::string>& from) {
    for (const Place& end : ends) {
      for (const int variable : end.variables) {
        if (std::ranges::count(part_.outputs, variable) == 0) part_.outputs.push_back(variable);
      }
      taken_.insert(end.node);
    }
    find_starts(from);
    take_operands();
    part_.nodes.assign(taken_.begin(), taken_.end());
    for (const size_t place : part_.nodes) {
      note_inputs(place);
      note_symbols(part_.node(place));
      collect_constants(part_.node(place), part_.constants);
      for_each_within(part_.node(place), [&](const Node& node) { note_callees(node); });
    }
    part_.constants.insert(part_.callee_constants.begin(), part_.callee_constants.end());
    return std::move(part_);
  }

 private:
  const Variable& variable(int id) const { return part_.function.variables[id]; }

  std::vector<int> operands_of(size_t place) const {
    std::vector<int> operands;
    for_each_operand(part_.node(place), [&](const Arg& arg) {
      for_each_read(arg, [&](int id, std::optional<int>) {
        if (outer_.contains(id)) operands.push_back(id);
      });
    });
    return operands;
  }

  // Goes backwards from the ends. `follows` says of each operand whether to go on to the node that binds it.
  std::set<size_t> ancestors(const std::function<bool(int)>& follows) const {
    std::set<size_t> reached = taken_;
    for (size_t place = *taken_.rbegin() + 1; place-- > 0;) {
      if (!reached.contains(place)) continue;
      for (const int id : operands_of(place)) {
        if (follows(id) && definitions_.contains(id)) reached.insert(definitions_.at(id));
      }
    }
    return reached;
  }

  void find_starts(const std::vector<std::string>& from) {
    ancestors([&](int id) {
      if (std::ranges::count(from, variable(id).name) == 0) return true;
      starts_.insert(id);
      return false;
    });
    for (const std::string& name : from) {
      if (std::ranges::any_of(starts_, [&](int id) { return variable(id).name == name; })) continue;
      const auto known = std::ranges::find(part_.function.variables, name, &Variable::name);
      if (known == part_.function.variables.end())
        throw bad_input("--from names `{}`, which {} does not have", name, part_.function.name);
      throw bad_input("--from names `{}`, but `{}` does not depend on it{}", name, part_.name_of(part_.outputs[0]),
                      from.size() > 1 ? ", unless through another --from" : "")
          .at(known->span);
    }
  }

  // Takes what lies between the starts and the ends, with its constants and subexpressions.
  void take_operands() {
    std::set<int> dependents = starts_;
    std::set<int> constants;
    for (size_t place = 0; place < *taken_.rbegin(); ++place) {
      const Node& node = part_.node(place);
      const std::vector<int> operands = operands_of(place);
      if (std::ranges::any_of(operands, [&](int id) { return dependents.contains(id); }))
        dependents.insert(node.results.begin(), node.results.end());
      if ((node.kind == Node::Kind::Bind || node.callee.starts_with("constexpr_")) &&
          std::ranges::all_of(operands, [&](int id) { return constants.contains(id); })) {
        constants.insert(node.results.begin(), node.results.end());
      }
    }
    taken_ = ancestors([&](int id) {
      return !starts_.contains(id) && (dependents.contains(id) || constants.contains(id) || variable(id).name.empty());
    });
  }

  void note_inputs(size_t place) {
    for_each_operand(part_.node(place), [&](const Arg& arg) {
      for_each_read(arg, [&](int id, std::optional<int> element) {
        if (!outer_.contains(id) || (definitions_.contains(id) && taken_.contains(definitions_.at(id)))) return;
        const Input input{id, element, variable(id).name + (element ? fmt::format("_{}", *element) : ""), place};
        const auto known = std::ranges::find(part_.inputs, input.name, &Input::name);
        if (known == part_.inputs.end()) return part_.inputs.push_back(input);
        if (known->variable == id) return;
        throw bad_input("the part would have two inputs called `{}`", input.name)
            .at(variable(id).span)
            .note("choose a smaller part, or rename one of them in the dump");
      });
    });
  }

  void note_symbols(const ExprPtr& whole) {
    if (!whole) return;
    for_each_expr(*whole, [&](const Expr& expr) {
      if (expr.kind == Expr::Kind::Variable) part_.symbols.insert(expr.id);
    });
  }

  void note_symbols(const Type& type) {
    for (const Dim& dim : type.dims.value_or(std::vector<Dim>())) note_symbols(dim.expr);
    for (const Type& element : type.elements) note_symbols(element);
  }

  void note_symbols(const Node& outer) {
    for_each_operand(
        outer, [&](const Arg& operand) { for_each_arg(operand, [&](const Arg& arg) { note_symbols(arg.expr); }); });
    for_each_within(outer, [&](const Node& node) {
      if (node.destination) note_symbols(*node.destination);
      for (const int result : node.results) note_symbols(variable(result).type);
    });
  }

  void note_callees(const Node& node) {
    if (node.op && (node.op->traits & Op::kCollective) != 0 && !part_.collective) part_.collective = node.span;
    if (node.kind != Node::Kind::Call) return;
    const Kernel* kernel = module_.find_kernel(node.callee);
    const Function* function = module_.find_function(node.callee);
    if (kernel && called_.insert(kernel).second) note_kernel(*kernel);
    if (kernel || !function || !called_.insert(function).second) return;
    for_each_node(function->body, [&](const Node& inner) { note_callees(inner); });
    for (const Node& inner : function->body.nodes) collect_constants(inner, part_.callee_constants);
    part_.callees.push_back(function->span);
  }

  // A host function holds the statements of the kernels that it launches, and they still point at their own text.
  void note_kernel(const Kernel& kernel) {
    part_.callees.push_back(kernel.span);
    for_each_stmt(kernel.body, [&](const Stmt& stmt) {
      const Kernel* home = nullptr;
      for (const Kernel& other : module_.kernels) {
        if (other.span.source == stmt.span.source && other.span.begin <= stmt.span.begin) home = &other;
      }
      if (home && called_.insert(home).second) part_.callees.push_back(home->span);
    });
  }

  const Module& module_;
  Part part_;
  std::map<int, size_t> definitions_;
  std::set<int> outer_;  // the variables that no inner region binds
  std::set<int> starts_;
  std::set<size_t> taken_;
  std::set<const void*> called_;
};

}  // namespace

std::string Part::name_of(int variable) const {
  if (const std::string& name = function.variables[variable].name; !name.empty()) return name;
  const auto position = std::ranges::find(outputs, variable) - outputs.begin();
  return position == 0 ? "result" : fmt::format("result_{}", position);
}

Part find_part(const Module& module, const std::vector<const Function*>& entries, const Bounds& bounds) {
  std::vector<Place> ends;
  for (const std::string& name : bounds.at) {
    // Later names are looked up beside the first.
    ends.push_back(find_place(module, ends.empty() ? entries : std::vector{ends[0].function}, name));
    if (ends.back().function != ends[0].function) {
      throw bad_input("`{}` is in {} and `{}` is in {}, but a part lies within one function", bounds.at[0],
                      ends[0].function->name, name, ends.back().function->name);
    }
  }
  if (ends.empty()) throw bad_input("name the end of the part with --at");
  return PartFinder(module, *ends[0].function).find(ends, bounds.from);
}

}  // namespace assay::cutting
