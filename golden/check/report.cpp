#include "golden/check/report.h"

#include <algorithm>
#include <array>

#include "io/json.h"

namespace assay::checking {
namespace {

constexpr std::array kProblems = {"overflow", "infinity", "nan", "underflow", "cast", "race", "difference", "fault"};
constexpr size_t kMostShown = 5;

std::string text_of(const Finding& finding) {
  std::string text =
      fmt::format("{}: {}\n", kProblems[static_cast<size_t>(finding.problem)], printable(finding.message));
  if (const auto& at = finding.location)
    text = fmt::format("{}:{}:{}: {}    {}\n    {}\n", printable(at->file), at->line, at->column, text, at->excerpt,
                       at->caret);
  for (const std::string& note : finding.notes) text += fmt::format("note: {}\n", printable(note));
  return text + "\n";
}

std::string text_of(const char* title, const std::vector<Loss>& losses) {
  std::string text = losses.empty() ? "" : title;
  for (size_t i = 0; i < std::min(losses.size(), kMostShown); ++i) {
    const Loss& loss = losses[i];
    text += fmt::format("  {:<8.2g} {}{}{}\n", loss.error, printable(loss.name),
                        loss.op.empty() ? "" : " = " + printable(loss.op),
                        loss.location ? fmt::format(", line {}", loss.location->line) : "");
  }
  return text;
}

Json placed(Json json, const std::optional<Location>& location) {
  if (location) json.update({{"file", location->file}, {"line", location->line}, {"column", location->column}});
  return json;
}

Json json_of(const std::vector<Loss>& losses) {
  Json list = Json::array();
  for (const Loss& loss : losses) {
    list.push_back(placed({{"name", loss.name}, {"error", loss.error}}, loss.location));
    if (!loss.op.empty()) list.back()["op"] = loss.op;
  }
  return list;
}

}  // namespace

void Report::note(const std::string& text) {
  if (std::ranges::count(notes, text) == 0) notes.push_back(text);
}

std::string report_text(const Report& report) {
  std::string text;
  for (const std::string& dump : report.equivalent) text += fmt::format("{} gives the same answer\n", printable(dump));
  const size_t count = report.findings.size();
  for (size_t i = 0; i < std::min(count, kMostShown); ++i) text += text_of(report.findings[i]);
  text += text_of("ops that lose most, by relative error against float64 on the same operands:\n", report.ops);
  text += text_of("outputs, by relative error against the whole run in float64:\n", report.outputs);
  return text + fmt::format("{} finding{} on {} inputs{}\n", count == 0 ? "no" : std::to_string(count),
                            count == 1 ? "" : "s", listed(report.inputs),
                            count > kMostShown ? "; --json lists them all" : "");
}

std::string report_json(const Report& report) {
  Json findings = Json::array();
  for (const Finding& finding : report.findings) {
    findings.push_back(placed({{"kind", kProblems[static_cast<size_t>(finding.problem)]},
                               {"name", finding.name},
                               {"message", finding.message},
                               {"notes", finding.notes}},
                              finding.location));
  }
  return to_text({{"findings", findings},
                  {"ops", json_of(report.ops)},
                  {"outputs", json_of(report.outputs)},
                  {"equivalent", report.equivalent},
                  {"inputs", report.inputs},
                  {"notes", report.notes}});
}

}  // namespace assay::checking
