#include "parsers/load.h"

#include "ir/error.h"
#include "parsers/link.h"
#include "parsers/mil/pipeline.h"
#include "parsers/mil/text.h"
#include "parsers/paste.h"
#include "parsers/tvm/module.h"

namespace assay {
namespace {

void parse_into(Module& module, Source pasted) {
  if (mil::is_specification(pasted.text)) return mil::parse(mil::read_specification(pasted), module);
  const Source& source = *module.sources.emplace_back(std::make_shared<const Source>(unwrap(std::move(pasted))));
  if (const auto start = mil::find_program(source.text)) return mil::parse(source, *start, module);
  if (tvm::has_definitions(source.text)) return tvm::parse(source, module);
  if (source.text.find("[CoreML") != std::string::npos && source.text.find(" -> (%") != std::string::npos) {
    throw bad_input("{} is the output of print(prog), which leaves out every constant and cannot be run", source.name)
        .note("give the .mlpackage that ct.convert(prog).save() writes, or a compiled model");
  }
  throw bad_input("{} holds neither a MIL program nor TVMScript", source.name)
      .note("MIL text starts with `program(1.3)`; TVMScript has `@I.ir_module`, `@R.function` or `@T.prim_func`");
}

}  // namespace

Module parse_module(std::vector<Source> sources) {
  Module module;
  for (Source& source : sources) parse_into(module, std::move(source));
  link(module);
  return module;
}

Module load_module(const fs::path& model, const std::vector<fs::path>& links) {
  Module module;
  if (fs::is_directory(model)) {
    mil::parse(mil::read_bundle(model), module);
  } else {
    parse_into(module, {model.string(), read_text(model)});
  }
  for (const fs::path& link : links) parse_into(module, {link.string(), read_text(link)});
  link(module);
  return module;
}

}  // namespace assay
