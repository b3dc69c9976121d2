#include "golden/diff/diff.h"

#include "cli/commands.h"
#include "golden/verify.h"
#include "ir/error.h"

namespace assay::cli {

int compare(const Request& request) {
  diff::Options options = request.diff;
  options.mapping = request.mapping;
  const diff::Report report = diff::compare(options);
  fmt::print("{}", request.json ? to_json(report) : request.junit ? to_junit(report) : to_text(report));
  return report.culprit() ? kDisagreement : kDone;
}

int verify(const Request& request) {
  const Verification verification = assay::verify(request.diff.golden);
  fmt::print("{}", request.json ? to_json(verification) : to_text(verification));
  return verification.holds() ? kDone : kDisagreement;
}

}  // namespace assay::cli
