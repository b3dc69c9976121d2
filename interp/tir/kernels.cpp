#include "interp/tir/kernels.h"

#include "interp/tir/threads.h"
#include "interp/tir/uses.h"
#include "ir/error.h"
#include "ops/assumptions.h"

namespace assay::tir {
namespace {

constexpr size_t kMostPlansPerKernel = 16;

// A tensor that is the whole of its storage, so that a plan's addresses need no offset.
Tensor whole(const Tensor& tensor) {
  Storage& storage = tensor.storage();
  storage.force();
  if (tensor.offset() == 0 && tensor.is_row_major()) return tensor;
  const Tensor flat = dense(tensor);
  const Bytes bytes(std::make_shared<Tensor>(flat), flat.data<std::byte>());
  return {tensor.type(), std::make_shared<Storage>(flat.storage().dtype(), flat.count(), bytes)};
}

bool has_grid(const Kernel& kernel) {
  bool has_one = false;
  for_each_stmt(kernel.body, [&](const Stmt& stmt) { has_one |= thread_axis(stmt).value_or(kBlockAxes) < kBlockAxes; });
  return has_one;
}

Symbols bind(const Kernel& kernel, const std::vector<KernelArgument>& arguments) {
  if (arguments.size() != kernel.parameters.size()) {
    throw bad_input("{} takes {} arguments, results included, but is given {}", kernel.name, kernel.parameters.size(),
                    arguments.size());
  }
  Symbols symbols(kernel.symbols);
  const auto for_each_buffer = [&](const auto& visit) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      const auto& [value, result] = arguments[i];
      if (kernel.parameters[i].is_buffer)
        visit(kernel.buffers[kernel.parameters[i].id], result && value.is_none() ? placeholder(*result) : value);
    }
  };
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!kernel.parameters[i].is_buffer) symbols.set(kernel.parameters[i].id, arguments[i].value);
  }
  for_each_buffer([&](const Buffer& buffer, const Value& value) { symbols.learn(type_of(buffer), value); });
  for_each_buffer([&](const Buffer& buffer, const Value& value) {
    symbols.require(type_of(buffer), value, fmt::format("`{}` of {}", buffer.name, kernel.name));
  });

  std::vector<bool> is_local(kernel.symbols.size());
  if (kernel.thread_symbols >= 0) std::fill_n(is_local.begin() + kernel.thread_symbols, 6, true);
  for_each_stmt(kernel.body, [&](const Stmt& stmt) {
    if (stmt.kind == Stmt::Kind::For || stmt.kind == Stmt::Kind::Let) is_local[stmt.id] = true;
    const auto require_value = [&](const Expr& expr) {
      if (expr.kind != Expr::Kind::Variable || is_local[expr.id] || symbols[expr.id]) return;
      throw bad_input("no argument of {} gives `{}` a value", kernel.name, kernel.symbols[expr.id].name).at(expr.span);
    };
    for_each_expr(stmt, require_value);
    if (stmt.kind != Stmt::Kind::Allocate) return;
    for (const ExprPtr& size : kernel.buffers[stmt.id].shape) for_each_expr(*size, require_value);
  });
  return symbols;
}

}  // namespace

Type type_of(const Buffer& buffer) {
  std::vector<Dim> dims;
  for (const ExprPtr& size : buffer.shape)
    dims.push_back(size->kind == Expr::Kind::Constant ? Dim{.size = size->value.integer} : Dim{.expr = size});
  return {.kind = Type::Kind::Tensor, .dtype = buffer.dtype, .dims = std::move(dims)};
}

std::vector<Tensor> Kernels::call(const Kernel& kernel, const std::vector<KernelArgument>& arguments,
                                  const Context& context) {
  Known& known = known_[&kernel];
  if (known.roles.empty()) known.roles = buffer_roles(kernel);
  if (context.precision == Precision::F64 && !known.wide) known.wide = widened(kernel);
  const Symbols symbols = bind(kernel, arguments);
  Launch launch{context.precision == Precision::F64 ? *known.wide : kernel, symbols,
                std::vector<Tensor>(kernel.buffers.size()), std::vector<bool>(kernel.buffers.size())};
  if (const std::string_view ties = assumed(context, "round"); !ties.empty())
    launch.rounding = ties == "even" ? ScalarOp::RoundEven : ScalarOp::RoundAway;
  launch.is_first_block_only = tiers_ == Tiers::FirstBlock && has_grid(kernel);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto [is_buffer, id] = kernel.parameters[i];
    if (!is_buffer) continue;
    launch.is_result[id] = arguments[i].result.has_value();
    if (const auto* tensor = arguments[i].value.get<Tensor>())
      launch.given[id] = context.is_check ? *tensor : whole(*tensor);
    if (known.roles[id].is_written && !launch.is_result[id]) {
      throw bad_input("{} writes to `{}`, which this call passes as an input", kernel.name, kernel.buffers[id].name);
    }
  }

  if (inspect_ && !context.is_check && context.precision == Precision::Declared) inspect_(launch);
  const std::vector<Demands> origins =
      context.is_check ? note_uses(kernel, symbols, launch.given) : std::vector<Demands>();
  const std::vector<Tensor> by_buffer = context.is_check ? std::vector<Tensor>() : run(known, launch);
  std::vector<Tensor> results(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const int id = kernel.parameters[i].id;
    if (const auto& type = arguments[i].result) {
      results[i] = context.is_check ? placeholder(*type, origins[id]) : by_buffer[id].declared_as(type->dtype);
    }
  }
  return results;
}

std::vector<Tensor> Kernels::run(Known& known, const Launch& launch) {
  if (tiers_ == Tiers::PlainOnly || launch.is_first_block_only || launch.kernel.is_per_thread) return run_plain(launch);
  std::vector<int64_t> key;
  for (size_t id = 0; id < launch.kernel.symbols.size(); ++id) {
    if (const auto& value = launch.symbols[id]) key.push_back(value->integer);
  }
  for (size_t id = 0; id < launch.given.size(); ++id) {
    const int64_t stored = launch.given[id] ? static_cast<int64_t>(launch.given[id].storage().dtype()) : -1;
    key.insert(key.end(), {stored, static_cast<int64_t>(launch.kernel.buffers[id].dtype), launch.is_result[id]});
  }
  if (known.plans.size() >= kMostPlansPerKernel && !known.plans.contains(key)) known.plans.clear();
  const auto [entry, is_new] = known.plans.try_emplace(key);
  std::optional<ArrayPlan>& plan = entry->second;
  try {
    if (is_new) plan.emplace(launch);
    if (plan) return plan->run(launch);
  } catch (const Unproven& doubt) {
    on_plain_tier_[launch.kernel.name] = doubt.what();
  } catch (const Error& error) {
    on_plain_tier_[launch.kernel.name] = error.what();
  }
  return run_plain(launch);
}

}  // namespace assay::tir
