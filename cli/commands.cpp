#include "cli/commands.h"

#include <unistd.h>

#include <ranges>

#include "cli/launcher.h"
#include "cli/terminal.h"
#include "golden/catalogue.h"
#include "golden/export.h"
#include "golden/info.h"
#include "golden/record.h"
#include "golden/statistics.h"
#include "golden/stubs.h"
#include "ir/error.h"
#include "parsers/load.h"
#include "parsers/tvm/tir/intrinsics.h"

namespace assay::cli {
namespace {

bool is_talkative(const Request& request) { return request.verbose || is_terminal(STDOUT_FILENO); }

void print_outputs(const std::vector<Output>& outputs) {
  const auto label = [](const Output& output) {
    return printable(output.step.empty() ? output.name : output.step + ": " + output.name);
  };
  size_t label_width = 0;
  size_t type_width = 0;
  for (const Output& output : outputs) {
    label_width = std::max(label_width, label(output).size());
    type_width = std::max(type_width, to_string(output.tensor.type()).size());
  }
  for (const Output& output : outputs) {
    fmt::print("{:<{}}  {:<{}}  {}\n", label(output), label_width, to_string(output.tensor.type()), type_width,
               summary_of(output.tensor));
  }
}

}  // namespace

int run(const Request& request) {
  RunOptions options = request.run;
  std::unique_ptr<Cluster> processes = join_processes();
  if (processes && options.ranks != 1 && options.ranks != processes->ranks()) {
    throw bad_input("--ranks is {}, but mpirun started {} processes", options.ranks, processes->ranks());
  }
  if (processes) options.ranks = processes->ranks();
  Session session(options, std::move(processes));
  const bool speaks = session.cluster().is_first_process();
  for (const std::string& choice : speaks ? session.supply().choices() : std::vector<std::string>()) note(choice);
  Recording recording;
  {
    ProgressLine line;
    recording = record(session, request.output, request.hashes_only, [&](const std::string& step, double fraction) {
      if (speaks) line.show(step, fraction);
    });
  }
  leave_processes();
  for (const std::string& glob : recording.unmatched_dumps) note(fmt::format("--dump '{}' matched no variable", glob));
  if (!speaks || !is_talkative(request)) return kDone;

  for (const auto& [kernel, reason] : session.runtime().kernels.on_plain_tier()) {
    note(fmt::format("{} ran on the plain tier, which is slow: {}", kernel, reason));
  }
  if (const size_t count = session.supply().synthesized().size(); count > 0) {
    fmt::print("synthesized {} tensor{} from seed {}\n", count, count == 1 ? "" : "s", request.run.seed.value_or(0));
  }
  print_outputs(recording.outputs);
  fmt::print("wrote {}{}\n", printable(request.output.string()),
             recording.dumped > 0 ? fmt::format(", with {} intermediate tensors", recording.dumped) : "");
  return kDone;
}

int info(const Request& request) {
  const Module module = load_module(request.run.model, request.run.links);
  fmt::print("{}", request.json ? info_json(module) : info_text(module));
  return kDone;
}

int text(const Request& request) {
  for (const auto& source : load_module(request.run.model, request.run.links).sources) {
    for (const auto line : std::views::split(source->text, '\n')) {
      if (line.begin() != source->text.end()) fmt::print("{}\n", printable({line.begin(), line.end()}));
    }
  }
  return kDone;
}

int ops(const Request& /*request*/) {
  fmt::print("{}{}", op_catalogue(), tvm::intrinsic_catalogue());
  return kDone;
}

int stubs(const Request& request) {
  const std::string text = stubs_for(load_module(request.run.model, request.run.links));
  request.output.empty() ? fmt::print("{}", text) : FileWriter(request.output).append(text);
  return kDone;
}

int synth(const Request& request) {
  Session session(request.run);
  for (const std::string& choice : session.supply().choices()) note(choice);
  const size_t count = export_synthetic(session, request.output, request.format);
  if (is_talkative(request)) fmt::print("wrote {} tensors to {}\n", count, printable(request.output.string()));
  return kDone;
}

}  // namespace assay::cli
