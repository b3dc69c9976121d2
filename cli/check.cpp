#include "golden/check/check.h"

#include "cli/commands.h"
#include "cli/terminal.h"
#include "ir/error.h"

namespace assay::cli {

int check(const Request& request) {
  if (request.against.empty() && !request.mapping.empty()) throw bad_input("--map needs --against");
  const checking::Report report = request.against.empty()
                                      ? checking::check_model(request.run)
                                      : checking::check_against(request.run, request.against, request.mapping);
  if (!request.json) {
    for (const std::string& text : report.notes) note(text);
  }
  fmt::print("{}", request.json ? report_json(report) : report_text(report));
  return report.findings.empty() ? kDone : kDisagreement;
}

}  // namespace assay::cli
