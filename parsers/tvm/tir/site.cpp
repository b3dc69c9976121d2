#include "parsers/tvm/tir/site.h"

#include <algorithm>

#include "parsers/tvm/tir/intrinsics.h"

namespace assay::tvm {
namespace {

constexpr int kLargestExpression = 100'000;

std::vector<std::string_view> names_of(const Intrinsic& intrinsic) {
  std::vector<std::string_view> names;
  for (std::string_view rest = intrinsic.names; !rest.empty();) {
    names.push_back(rest.substr(0, rest.find(' ')));
    rest.remove_prefix(std::min(names.back().size() + 1, rest.size()));
  }
  return names;
}

const Intrinsics& all_intrinsics() {
  static const Intrinsics all = [] {
    Intrinsics joined;
    for (const auto family : {arithmetic_intrinsics, vector_intrinsics, thread_intrinsics, matrix_intrinsics,
                              ptx_intrinsics, external_intrinsics}) {
      std::ranges::move(family(), std::back_inserter(joined));
    }
    return joined;
  }();
  return all;
}

const Intrinsic* find_intrinsic(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Intrinsic*> table;
    for (const Intrinsic& intrinsic : all_intrinsics()) {
      for (const std::string_view each : names_of(intrinsic)) table[each] = &intrinsic;
    }
    return table;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

// Some intrinsics use an operand several times, so nesting them could double the work at each level.
bool fits_in(const Expr& expr, int& room) {
  --room;
  return room >= 0 && std::ranges::all_of(expr.args, [&](const ExprPtr& arg) { return fits_in(*arg, room); });
}

}  // namespace

KernelBuilder& Site::kernel() const {
  auto* builder = dynamic_cast<KernelBuilder*>(&scalars);
  if (!builder) throw unsupported("outside a prim_func");
  return *builder;
}

std::string_view Site::skip_type() {
  const std::string& first = py.argument(skipped_).string;
  if (first != "handle" && first != "void" && !parse_vector_type(first))
    return py.argument(Py::kByKeywordOnly, "dtype").string;
  skip();
  return first;
}

NotSupported Site::unsupported(std::string_view detail) const {
  return {fmt::format("{}{}{}", py.items[0].span.text(), detail.empty() ? "" : " ", detail), py.span};
}

ExprPtr read_intrinsic(ScalarReader& scalars, const Py& call) {
  Site site(scalars, call);
  const Intrinsic* intrinsic = find_intrinsic(site.name());
  if (!intrinsic) throw site.unsupported();
  ExprPtr value = intrinsic->read(site);
  if (int room = kLargestExpression; value && !fits_in(*value, room))
    throw bad_input("this comes to more than {} operations", kLargestExpression).at(call.span);
  return value;
}

std::vector<IntrinsicSummary> tir_intrinsics() {
  std::vector<IntrinsicSummary> summaries;
  for (const Intrinsic& intrinsic : all_intrinsics()) {
    const std::vector<std::string_view> names = names_of(intrinsic);
    summaries.push_back({{names.begin(), names.end()}, std::string(intrinsic.meaning)});
  }
  return summaries;
}

std::string intrinsic_catalogue() {
  std::string text =
      "\n## TIR intrinsics\n\n[tir.md](tir.md) has the statements and buffers.\n\n| `T.` | meaning |\n| --- | --- |\n";
  for (const auto& [names, meaning] : tir_intrinsics()) {
    std::string escaped;
    for (const char c : meaning) escaped += c == '*' || c == '_' ? std::string{'\\', c} : std::string{c};
    text += "|";
    for (const std::string& name : names) text += fmt::format(" `{}`", name);
    text += fmt::format(" | {} |\n", escaped);
  }
  return text;
}

}  // namespace assay::tvm
