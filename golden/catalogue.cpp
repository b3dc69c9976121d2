#include "golden/catalogue.h"

#include <algorithm>
#include <map>

#include "ir/error.h"
#include "ops/op.h"
#include "parsers/tvm/tir/intrinsics.h"

namespace assay {
namespace {

// Without the dialect, and with the dialect's own names for the operands.
std::string as_written(std::string_view spelling) {
  std::string written;
  bool is_renaming = false;
  const size_t declared = spelling.find(", ->");  // no operand that anyone writes
  for (const char c : spelling.substr(0, declared).substr(spelling.find(' ') + 1)) {
    is_renaming = c == ':' || (is_renaming && std::string_view("=?,)").find(c) == std::string_view::npos);
    if (!is_renaming) written += c;
  }
  return declared == std::string_view::npos ? written : written + ")";
}

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char c : text) safe += c == '|' || c == '*' ? std::string{'\\', c} : std::string{c};
  return safe;
}

}  // namespace

std::string op_catalogue() {
  std::string tables;
  std::map<std::string, int> counts;
  for (const OpFamily& family : op_families()) {
    tables += fmt::format("\n## {}\n\n| MIL | TVM | meaning |\n| --- | --- | --- |\n", family.title);
    for (const Op& op : family.ops) {
      std::vector<std::string> mil;
      std::vector<std::string> tvm;
      for (const std::string& spelling : op.spellings) {
        const std::string dialect = spelling.substr(0, spelling.find(' '));
        ++counts[dialect];
        (dialect == "mil" ? mil : tvm)
            .push_back(fmt::format("`{}{}`", dialect == "relax" ? "R." : "", as_written(spelling)));
      }
      tables +=
          fmt::format("| {} | {} | {} |\n", listed(mil, mil.size()), listed(tvm, tvm.size()), escaped(op.meaning));
    }
  }
  tables += "\n## TIR intrinsics\n\n| names | meaning |\n| --- | --- |\n";
  for (tvm::IntrinsicSummary& intrinsic : tvm::tir_intrinsics()) {
    for (std::string& name : intrinsic.names) name = "`T." + name + "`";
    tables += fmt::format("| {} | {} |\n", listed(intrinsic.names, intrinsic.names.size()), escaped(intrinsic.meaning));
  }
  return fmt::format(
      "# Ops\n\n`assay ops` prints this page from the definitions: {} MIL ops, {} Relax ops and {} of TVM's runtime "
      "functions.\n"
      "An operand marked `?` is optional. [numerics.md](numerics.md) says how results are rounded.\n{}",
      counts["mil"], counts["relax"], counts["packed"], tables);
}

}  // namespace assay
