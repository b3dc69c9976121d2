#include "golden/export.h"

#include "golden/canonical.h"
#include "golden/staging.h"
#include "io/blob.h"
#include "io/npy.h"
#include "ir/error.h"

namespace assay {
namespace {

struct Format {
  std::string_view name;
  std::string_view file;
  DType (*stored_as)(DType);
  bool has_mlc_names;
  void (*write)(const fs::path&, const NamedTensors&);
};

void write_npy_files(const fs::path& folder, const NamedTensors& tensors) {
  for (const auto& [name, tensor] : tensors) {
    FileWriter file(folder / (name + ".npy"));
    file.append(npy_header(tensor.type()));
    append_elements(file, tensor);
  }
}

constexpr std::array<Format, 6> kFormats = {{
    {"npy", "", numpy_dtype, false, write_npy_files},
    {"npz", "tensors.npz", numpy_dtype, false, write_npz},
    {"safetensors", "tensors.safetensors", unpacked, false, write_safetensors},
    {"params", "tensors.params", unpacked, false, write_params},
    {"tensor-cache", "tensor-cache.json", unpacked, true, write_tensor_cache},
    {"ndarray-cache", "ndarray-cache.json", unpacked, true, write_tensor_cache},
}};

}  // namespace

std::vector<std::string> export_formats() {
  std::vector<std::string> names;
  for (const Format& format : kFormats) names.emplace_back(format.name);
  return names;
}

size_t export_synthetic(Session& session, const fs::path& folder, const std::string& format_name) {
  const Format* format = std::ranges::find(kFormats, format_name, &Format::name);
  if (format == kFormats.end()) throw bad_input("the format must be one of {}", listed(export_formats()));
  StagedFolder staged(folder,
                      [](const fs::path& old) { throw bad_input("{} is not empty; name a new folder", old.string()); });

  std::map<fs::path, NamedTensors> by_folder;
  std::map<fs::path, std::map<int64_t, Tensor>> blobs;
  const std::vector<Supply::Synthesized> all = session.supply().synthesized();
  for (const Supply::Synthesized& each : all) {
    const Tensor tensor = synthesize(each.recipe, each.type);
    if (each.blob) {
      const fs::path inside = path_in_model(*each.blob).lexically_normal();
      if (inside.is_absolute() || *inside.begin() == "..")
        throw bad_input("cannot write \"{}\" inside the folder", each.blob->path).at(each.blob->span);
      blobs[inside][each.blob->offset] = tensor;
      continue;
    }
    NamedTensors& tensors = by_folder[each.rank ? fmt::format("rank{}", *each.rank) : ""];
    const std::string name = format->has_mlc_names ? mlc_name(each.name) : each.name;
    if (std::ranges::count(tensors, name, &NamedTensors::value_type::first) > 0) {
      throw bad_input("the steps of the plan need different tensors called `{}`", each.name)
          .note("give it as a file in the plan's \"args\"");
    }
    tensors.emplace_back(name, prepared(tensor, format->stored_as(tensor.dtype())));
  }
  for (const auto& [inside, tensors] : by_folder) {
    fs::create_directories(staged.path() / inside);
    format->write(staged.path() / inside / format->file, tensors);
  }
  for (const auto& [inside, tensors] : blobs) {
    fs::create_directories((staged.path() / inside).parent_path());
    write_blobs(staged.path() / inside, tensors);
  }
  staged.publish();
  return all.size();
}

}  // namespace assay
