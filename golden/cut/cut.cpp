#include "golden/cut/cut.h"

#include "golden/canonical.h"
#include "golden/cut/program.h"
#include "golden/staging.h"
#include "interp/entry.h"
#include "io/blob.h"
#include "io/npy.h"
#include "ir/error.h"
#include "ops/kv_cache.h"
#include "ops/numeric/rounding.h"
#include "parsers/load.h"

namespace assay {
namespace {

using namespace cutting;

std::vector<const Function*> entries_of(const Module& module, const RunOptions& options) {
  std::vector<const Function*> entries;
  for (const PlanStep& step : options.plan.empty() ? std::vector<PlanStep>(1) : read_plan(options.plan)) {
    const std::string name = entry_name(module, step.function.empty() ? options.function : step.function);
    if (const Function* function = module.find_function(name)) entries.push_back(function);
  }
  if (entries.empty()) {
    throw bad_input("a kernel is cut from a call of it, and this run has no Relax function")
        .note("name the caller with --func, and the kernel with --at");
  }
  require_runnable(module, entries);
  return entries;
}

Tensor stored(const Tensor& tensor) { return prepared(tensor, numpy_dtype(tensor.dtype())); }

// Names are identifiers of the dump's language, so they cannot leave the folder.
void write_npy(const fs::path& folder, const std::string& name, const Tensor& tensor) {
  if (is_placeholder(tensor)) throw bad_input("`{}` cannot be written, since nothing supplies it", name);
  const Tensor ready = stored(tensor);
  FileWriter file(folder / (name + ".npy"));
  file.append(npy_header(ready.type()));
  hash_elements(ready, &file);
}

// A shape needs no file, since its type spells it out.
void write_input(const fs::path& folder, const std::string& name, const Value& value) {
  if (const auto* tensor = value.get<Tensor>()) write_npy(folder, name, *tensor);
  if (const auto* integer = value.get<int64_t>())
    write_npy(folder, name, tensor_of({DType::I64, {}}, {Scalar::of_integer(*integer)}));
  if (const auto* real = value.get<double>())
    write_npy(folder, name, tensor_of({DType::F64, {}}, {scalar_of(DType::F64, *real)}));
  if (auto* cache = value.object<KvCache>(); cache && cache->length() > 0)
    write_npy(folder, name, cache->view(std::nullopt));
  for (size_t i = 0; value.tuple() && i < value.tuple()->size(); ++i)
    write_input(folder, fmt::format("{}.{}", name, i), (*value.tuple())[i]);
}

void write_program(const fs::path& folder, Program program) {
  FileWriter(folder / program.file).append(program.text);
  fs::create_directory(folder / "inputs");
  for (const auto& [name, value] : program.inputs) write_input(folder / "inputs", name, value);
  if (program.blobs.empty()) return;
  for (auto& [offset, tensor] : program.blobs)
    tensor = prepared(tensor, unpacked(tensor.dtype())).declared_as(tensor.dtype());
  fs::create_directories((folder / kWeightFile).parent_path());
  write_blobs(folder / kWeightFile, program.blobs);
}

std::vector<Tensor> outputs_of(const Part& part, const Captured& captured) {
  std::vector<Tensor> tensors;
  for (const int output : part.outputs) {
    const size_t before = tensors.size();
    const Value& value = captured.variables.at(output);
    for_each_tensor(value, [&](const Tensor& tensor) { tensors.push_back(tensor); });
    if (tensors.size() > before) continue;
    throw bad_input("the part cannot end with `{}`, which holds no tensor", part.name_of(output))
        .at(part.function.variables[output].span);
  }
  return tensors;
}

// Runs the program as its reader will. State that is changed outside the part would otherwise go unnoticed.
std::vector<Output> reproduce(const fs::path& model, const std::vector<Tensor>& expected) {
  std::vector<Output> outputs;
  try {
    Session session({.model = model, .inputs = model.parent_path() / "inputs"});
    StepObserver nobody;
    outputs = session.run(nobody);
  } catch (const Error& error) {
    throw bad_input("the part cannot stand alone: {}", error.what());
  }
  const auto agree = [](const Output& output, const Tensor& tensor) {
    return output.tensor.type() == tensor.type() &&
           hash_elements(stored(output.tensor)) == hash_elements(stored(tensor));
  };
  if (std::ranges::equal(outputs, expected, agree)) return outputs;
  throw bad_input("the part cannot stand alone: by itself it gives other results")
      .note("a statement outside it may change a cache that it reads; start after that statement");
}

}  // namespace

Cut write_cut(const RunOptions& options, const Bounds& bounds, const fs::path& folder) {
  StagedFolder staged(folder,
                      [](const fs::path& old) { throw bad_input("{} is not empty; name a new folder", old.string()); });
  Module module = load_module(options.model, options.links);
  const Part part = find_part(module, entries_of(module, options), bounds);
  if (part.collective && options.ranks > 1) {
    throw bad_input("the part cannot stand alone: it has a collective, and a cut is the program of one rank")
        .at(part.collective)
        .note("end the part before the collective, or start it after");
  }
  for (const size_t place : part.nodes) {
    const Node& node = part.node(place);
    if (node.in_place.empty() || node.destination) continue;
    throw bad_input("the part cannot stand alone: this writes into memory that was planned for the whole function")
        .at(node.span)
        .note("cut a dump from before CallTIRRewrite, or run the kernel by itself with --func");
  }
  Probes probes(module, part);
  Session session(options, std::move(module));
  const Captured& captured = probes.capture(session);
  const std::vector<Tensor> expected = outputs_of(part, captured);

  Program program =
      part.function.dialect == "mil" ? mil_program(part, captured) : relax_program(session.module(), part, captured);
  Cut cut{.program = program.file, .choices = session.supply().choices()};
  write_program(staged.path(), std::move(program));
  cut.expected = reproduce(staged.path() / cut.program, expected);
  fs::create_directory(staged.path() / "expected");
  for (const Output& output : cut.expected) write_npy(staged.path() / "expected", output.name, output.tensor);
  staged.publish();
  return cut;
}

}  // namespace assay
