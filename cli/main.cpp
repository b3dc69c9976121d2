// The command line: options in, exit status out.
#include <CLI/CLI.hpp>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "golden/export.h"
#include "ir/error.h"
#include "ops/engine/parallel.h"

namespace assay::cli {
namespace {

constexpr int kMostRanks = 1024;
constexpr int kMostThreads = 1024;

// Each occurrence takes one value, so that the model may come after it.
template <class Item>
void add_repeatable(CLI::App& command, const std::string& name, std::vector<Item>& items, const std::string& value,
                    const std::string& help) {
  command
      .add_option_function<std::vector<std::string>>(
          name, [&](const auto& given) { items.assign(given.begin(), given.end()); }, help)
      ->type_name(value)
      ->allow_extra_args(false);
}

CLI::Option* add_path(CLI::App& command, const std::string& name, fs::path& path, const std::string& value,
                      const std::string& help) {
  return command.add_option_function<std::string>(
                    name, [&](const std::string& given) { path = given; }, help)
      ->type_name(value);
}

void add_model_options(CLI::App& command, RunOptions& options) {
  add_path(command, "MODEL", options.model, "", "A Core ML model or MIL text, or a TVMScript dump")->required();
  add_repeatable(command, "--link", options.links, "FILE", "TVMScript that defines what the model calls and lacks");
}

void add_input_options(CLI::App& command, RunOptions& options) {
  add_model_options(command, options);
  command.add_option("--func", options.function, "The function or kernel to run; by default main, or the only one")
      ->type_name("NAME");
  add_path(command, "--plan", options.plan, "FILE", "Several calls that share state, as JSON");
  add_path(command, "--inputs", options.inputs, "DIR", "A folder with NAME.npy for each parameter, or an archive");
  add_path(command, "--weights", options.weights, "PATH",
           "MIL: the folder that @model_path stands for, or the weight file. TVM: an archive or its folder");
  add_repeatable(command, "--dim", options.dims, "NAME=INT", "A symbolic dimension or scalar parameter");
  add_repeatable(command, "--shape", options.shapes, "NAME=SIZES[:DTYPE]",
                 "A type that the text leaves open, as in x=1x64:float16");
  add_repeatable(command, "--assume", options.assumptions, "TOPIC=ANSWER",
                 "Which meaning a TVM dump has, where that changed between releases; assay asks if it matters");
  command.add_option_function<int64_t>(
      "--seed", [&](int64_t seed) { options.seed = seed; }, "Synthesize the inputs and weights that are not supplied");
  command.add_option("--ranks", options.ranks, "How many devices to simulate")
      ->check(CLI::Range(1, kMostRanks).description(""));
  add_repeatable(command, "--per-rank", options.per_rank, "NAMES",
                 "The synthetic tensors that differ by rank: a glob, 'params[4..9]' or none");
}

void add_thread_option(CLI::App& command) {
  command
      .add_option_function<int>("--threads", set_thread_count, "How many threads to use; results do not depend on it")
      ->check(CLI::Range(1, kMostThreads).description(""));
}

void add_execution_options(CLI::App& command, RunOptions& options) {
  command
      .add_option_function<std::string>(
          "--precision",
          [&](const std::string& name) { options.precision = name == "f64" ? Precision::F64 : Precision::Declared; },
          "Round as the dump declares, or compute in float64")
      ->check(CLI::IsMember({"declared", "f64"}));
  add_thread_option(command);
  CLI::Option* plain = command.add_flag_callback(
      "--plain", [&] { options.tiers = tir::Tiers::PlainOnly; },
      "Run kernels one statement at a time: slower, with the same bits");
  command
      .add_flag_callback(
          "--first-block", [&] { options.tiers = tir::Tiers::FirstBlock; },
          "Run only the first thread block of each grid; what the others compute is NaN, or 0 for integers")
      ->excludes(plain);
}

int dispatch(int argc, char** argv) {
  CLI::App app("A reference interpreter for TVM (Relax, TIR) and Core ML (MIL) dumps.", "assay");
  app.require_subcommand(1);
  Request request;
  int (*chosen)(const Request&) = nullptr;
  const auto add_command = [&](const char* name, const char* help, const char* example,
                               int (*action)(const Request&)) -> CLI::App& {
    return *app.add_subcommand(name, help)->footer(std::string("Example:\n  ") + example)->callback([&chosen, action] {
      chosen = action;
    });
  };

  CLI::App& run_command =
      add_command("run", "Run a dump and write its outputs", "assay run model.mil --seed 1 -o golden", run);
  add_input_options(run_command, request.run);
  add_execution_options(run_command, request.run);
  add_path(run_command, "-o,--output", request.output, "DIR", "The folder to write")->required();
  add_repeatable(run_command, "--dump", request.run.dumps, "GLOB",
                 "Also write the intermediate tensors whose names match");
  run_command.add_flag("--dump-taps", request.run.dump_taps, "Also write the results of tvm.save_and_copy_tensor");
  run_command.add_flag("--hashes-only", request.hashes_only,
                       "Write only the manifest, which is small enough to commit");
  run_command.add_flag("-v,--verbose", request.verbose, "Print the summary even when not at a terminal");

  CLI::App& info_command =
      add_command("info", "List a dump's functions, and what it lacks", "assay info model.mil", info);
  add_model_options(info_command, request.run);
  info_command.add_flag("--json", request.json, "Print JSON");

  CLI::App& text_command =
      add_command("text", "Print the text that messages about a model point into", "assay text model.mlpackage", text);
  add_model_options(text_command, request.run);

  add_command("ops", "List the ops, their operands and their meanings", "assay ops | grep resize", ops);

  CLI::App& stubs_command = add_command("stubs", "Write signatures for the functions that a dump lacks",
                                        "assay stubs model.txt -o kernels.py", stubs);
  add_model_options(stubs_command, request.run);
  add_path(stubs_command, "-o,--output", request.output, "FILE", "A new file to write, in place of standard output");

  CLI::App& synth_command = add_command("synth", "Write out the synthetic inputs and weights of a seed",
                                        "assay synth model.txt --seed 1 --format safetensors -o data", synth);
  add_input_options(synth_command, request.run);
  synth_command.get_option("--seed")->required();
  add_path(synth_command, "-o,--output", request.output, "DIR", "A new folder to write")->required();
  synth_command
      .add_option("--format", request.format, "For all but Core ML weights, which go in weight.bin; npy by default")
      ->check(CLI::IsMember(export_formats()));

  CLI::App& diff_command = add_command("diff", "Find the op at which another implementation goes wrong",
                                       "assay diff golden device_dump", compare);
  add_path(diff_command, "GOLDEN", request.diff.golden, "", "A folder that `assay run` wrote")->required();
  add_path(diff_command, "OTHER", request.diff.other, "", "The other side's tensors: a folder or an archive")
      ->required();
  add_path(diff_command, "--map", request.mapping, "FILE", "A JSON object from the model's names to the other side's");
  CLI::Option* profile =
      diff_command.add_option("--profile", request.diff.profile, "Admit the Neural Engine's table-based activations")
          ->check(CLI::IsMember({"ane"}));
  CLI::Option* exact =
      diff_command.add_flag("--exact", request.diff.exact, "Compare the two runs bit for bit, with no replay")
          ->excludes(profile);
  const auto add_tolerance = [&](const char* name, std::optional<double>& tolerance, const char* help) {
    diff_command.add_option_function<double>(
                    name, [&tolerance](double value) { tolerance = value; }, help)
        ->check(CLI::NonNegativeNumber.description(""))
        ->excludes(exact, profile);
  };
  add_tolerance("--rtol", request.diff.rtol, "Compare the two runs with this relative tolerance, with no replay");
  add_tolerance("--atol", request.diff.atol, "Likewise, with an absolute one");
  diff_command.add_flag("--junit", request.junit, "Print JUnit XML")
      ->excludes(diff_command.add_flag("--json", request.json, "Print JSON"));
  add_thread_option(diff_command);

  CLI::App& verify_command =
      add_command("verify", "Run a golden folder again, and say what has changed", "assay verify golden", verify);
  add_path(verify_command, "GOLDEN", request.diff.golden, "", "A folder that `assay run` wrote")->required();
  verify_command.add_flag("--json", request.json, "Print JSON");
  add_thread_option(verify_command);

  CLI::App& check_command = add_command("check", "Find overflow, lost precision and races, with no device",
                                        "assay check model.mil --seed 1", check);
  add_input_options(check_command, request.run);
  add_thread_option(check_command);
  add_repeatable(check_command, "--against", request.against, "MODEL",
                 "Compare with another dump instead; repeat it for one dump per pass");
  add_path(check_command, "--map", request.mapping, "FILE",
           "A JSON object from the model's parameter names to the other's");
  check_command.add_flag("--json", request.json, "Print JSON");

  CLI::App& cut_command = add_command("cut", "Write one op, kernel or span as a program of its own",
                                      "assay cut model.mil --at softmax_3 --seed 1 -o report", cut);
  add_input_options(cut_command, request.run);
  add_thread_option(cut_command);
  add_repeatable(cut_command, "--at", request.names, "NAME", "A variable that the part ends with");
  cut_command.get_option("--at")->required();
  add_repeatable(cut_command, "--from", request.from, "NAME",
                 "A variable that it starts from; by default the last op's own operands");
  add_path(cut_command, "-o,--output", request.output, "DIR", "A new folder to write")->required();
  cut_command.add_flag("-v,--verbose", request.verbose, "Print the summary even when not at a terminal");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kDone : kBadInput;
  }
  return chosen(request);
}

int report(const Error& error) {
  std::fputs(error.render().c_str(), stderr);
  return error.kind() == Error::Kind::Fault ? kProgramFault : kBadInput;
}

}  // namespace
}  // namespace assay::cli

int main(int argc, char** argv) {
  using assay::Error;
  try {
    assay::cli::clean_up_on_signals();
    return assay::cli::dispatch(argc, argv);
  } catch (const Error& error) {
    return assay::cli::report(error);
  } catch (const std::bad_alloc&) {
    return assay::cli::report({Error::Kind::BadInput, "out of memory"});
  } catch (const std::exception& error) {
    return assay::cli::report({Error::Kind::BadInput, error.what()});
  }
}
