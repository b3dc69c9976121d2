// A diff's report as text for people, and as JSON and JUnit XML for CI.
#include <algorithm>
#include <cmath>

#include "golden/diff/diff.h"
#include "io/json.h"

namespace assay::diff {
namespace {

using Status = Comparison::Status;

constexpr std::array kStatusNames = {"agrees", "inherits", "faulty"};

std::vector<std::string> names_with(const Report& report, Status status) {
  std::vector<std::string> names;
  for (const Comparison& comparison : report.comparisons) {
    if (comparison.status == status) names.push_back(to_string(comparison.key));
  }
  return names;
}

std::string describe(const Comparison& fault) {
  std::string text;
  const auto line = [&](const std::string& words) { text += printable(words) + "\n"; };
  const std::string headline =
      fmt::format("`{}`{} is wrong", to_string(fault.key), fault.op.empty() ? "" : " (" + fault.op + ")");
  if (const auto& at = fault.location) {
    line(fmt::format("{}:{}:{}: {}", at->file, at->line, at->column, headline));
    line("    " + at->excerpt);
    line("    " + at->caret);
  } else {
    line(headline);
  }
  if (fault.span.size() > 1)
    line(fmt::format("  span:   the fault is in one of these {} steps, which were not dumped apart: {}",
                     fault.span.size(), listed(fault.span, 30)));
  if (!fault.diagnosis.kind.empty()) line("  kind:   " + fault.diagnosis.text);
  if (fault.worst.empty()) return text;
  line(fmt::format("  extent: {} of the {} elements of {} are past their limits{}", fault.wrong,
                   element_count(fault.type.shape), to_string(fault.type),
                   fault.spread > 0 ? fmt::format("; the error is {:.3g} times honest noise", fault.spread) : ""));
  for (const WrongElement& element : fault.worst) {
    std::vector<std::string> operands;
    for (const auto& [name, value] : element.operands) operands.push_back(fmt::format("{} = {:.6g}", name, value));
    line(fmt::format("  {} is {:.6g}, not {:.6g} ± {:.2g}{}", to_string(element.index), element.theirs,
                     element.expected, element.allowed, operands.empty() ? "" : "  (there, " + listed(operands) + ")"));
  }
  return text;
}

// JSON has no infinity or NaN.
Json number(double x) { return std::isfinite(x) ? Json(x) : Json(fmt::format("{}", x)); }

Json to_json(const Comparison& comparison) {
  Json json = {{"name", comparison.key.name},
               {"key", to_string(comparison.key)},
               {"status", kStatusNames[static_cast<size_t>(comparison.status)]}};
  if (comparison.status != Status::Faulty) return json;
  if (comparison.location) json.update({{"file", comparison.location->file}, {"line", comparison.location->line}});
  json.update({{"op", comparison.op},
               {"span", comparison.span},
               {"kind", comparison.diagnosis.kind.empty() ? Json() : Json(comparison.diagnosis.kind)},
               {"wrong", comparison.wrong},
               {"worst", Json::array()}});
  for (const WrongElement& element : comparison.worst) {
    Json operands = Json::object();
    for (const auto& [name, value] : element.operands) operands[name] = number(value);
    json["worst"].push_back({{"index", element.index},
                             {"value", number(element.theirs)},
                             {"expected", number(element.expected)},
                             {"allowed", number(element.allowed)},
                             {"operands", operands}});
  }
  return json;
}

std::string escaped(const std::string& text) {
  std::string xml;
  // JSON's writer replaces what is not UTF-8, which XML cannot hold either.
  for (const char c : Json::parse(assay::to_text(Json(text))).get<std::string>()) {
    xml += std::string_view("<>&\"").find(c) == std::string_view::npos ? std::string(1, c)
                                                                       : fmt::format("&#{};", static_cast<int>(c));
  }
  return xml;
}

}  // namespace

std::string to_text(const Report& report) {
  const Comparison* culprit = report.culprit();
  std::string text = culprit ? describe(*culprit) + "\n" : "";
  const auto list = [&](const char* label, const std::vector<std::string>& names) {
    if (!names.empty()) text += printable(fmt::format("{} ({}): {}", label, names.size(), listed(names, 8))) + "\n";
  };
  const std::vector<std::string> faulty = names_with(report, Status::Faulty);
  if (culprit) list("also wrong", {faulty.begin() + 1, faulty.end()});
  list("only inherit the error", names_with(report, Status::Inherits));
  list("match no variable", report.unmatched);
  list("outputs that were not given", report.missing);
  return text + fmt::format("{}: {} of {} tensors agree\n", culprit ? "disagree" : "agree",
                            names_with(report, Status::Agrees).size(), report.comparisons.size());
}

std::string to_json(const Report& report) {
  const Comparison* culprit = report.culprit();
  Json json = {{"verdict", culprit ? "disagree" : "agree"},
               {"culprit", culprit ? Json(culprit->key.name) : Json()},
               {"unmatched", report.unmatched},
               {"missing", report.missing},
               {"tensors", Json::array()}};
  for (const Comparison& comparison : report.comparisons) json["tensors"].push_back(to_json(comparison));
  return assay::to_text(json);
}

std::string to_junit(const Report& report) {
  std::string xml = fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuite name=\"assay diff\" tests=\"{}\" failures=\"{}\" "
      "skipped=\"{}\">\n",
      report.comparisons.size() + report.unmatched.size(), names_with(report, Status::Faulty).size(),
      report.unmatched.size());
  const auto add_case = [&](const std::string& name, const std::string& inside) {
    xml += fmt::format("  <testcase classname=\"assay\" name=\"{}\">{}</testcase>\n", escaped(printable(name)), inside);
  };
  for (const Comparison& each : report.comparisons) {
    add_case(to_string(each.key), each.status == Status::Faulty ? "<failure message=\"this tensor is wrong\">" +
                                                                      escaped(describe(each)) + "</failure>"
                                                                : "");
  }
  for (const std::string& name : report.unmatched) add_case(name, "<skipped message=\"matches no variable\"/>");
  return xml + "</testsuite>\n";
}

}  // namespace assay::diff
