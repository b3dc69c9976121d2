#include "golden/cut/cut.h"

#include <unistd.h>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "ir/error.h"

namespace assay::cli {

int cut(const Request& request) {
  const Cut written = write_cut(request.run, {request.names, request.from}, request.output);
  for (const std::string& choice : written.choices) note(choice);
  if (!request.verbose && !is_terminal(STDOUT_FILENO)) return kDone;
  for (const Output& output : written.expected)
    fmt::print("expected/{}.npy  {}\n", printable(output.name), to_string(output.tensor.type()));
  fmt::print("wrote {}; to reproduce it: assay run {} --inputs {} -o result\n", printable(request.output.string()),
             printable((request.output / written.program).string()), printable((request.output / "inputs").string()));
  return kDone;
}

}  // namespace assay::cli
