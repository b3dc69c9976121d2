#include "golden/diff/other.h"

#include "io/json.h"
#include "io/npy.h"
#include "ir/numerals.h"

namespace assay::diff {
namespace {

// A raw file has no type. Its size tells the declared one from a wider one.
Tensor read_raw(const fs::path& path, const TensorType& expected) {
  const MappedFile file = map_file(path);
  const DType dtype = unpacked(expected.dtype);
  for (const DType candidate :
       {dtype, is_float(dtype) ? DType::F32 : DType::I32, is_float(dtype) ? DType::F64 : DType::I64}) {
    if (bits_of(candidate) >= bits_of(dtype) && bytes_for(candidate, element_count(expected.shape)) == file.size) {
      return mapped_tensor(file, 0, file.size, {candidate, expected.shape});
    }
  }
  throw bad_input("{} has {} bytes, which is not the size of {} in that type or a wider one", path.string(), file.size,
                  to_string(expected));
}

}  // namespace

OtherSide::OtherSide(const fs::path& path, const fs::path& mapping) {
  if (!mapping.empty())
    reading_json(mapping, [&] { mapping_ = read_json(mapping).get<std::map<std::string, std::string>>(); });
  if (!fs::is_directory(path)) {
    for (auto& [name, read] : open_archive(path)) tensors_[name] = [read = read](const TensorType&) { return read(); };
  } else if (fs::exists(path / "manifest.json")) {
    add_golden(path);
  } else {
    add_folder(path);
  }
  for (const auto& [ours, theirs] : mapping_) {
    if (!tensors_.contains(theirs))
      throw bad_input("{} maps `{}` to `{}`, which {} does not hold", mapping.string(), ours, theirs, path.string());
  }
}

void OtherSide::add_golden(const fs::path& folder) {
  const Manifest manifest = read_manifest(folder);
  for (const auto* entries : {&manifest.outputs, &manifest.tensors}) {
    for (const TensorEntry& entry : *entries) {
      if (entry.file.empty()) throw bad_input("{} holds only hashes, and no tensors to compare", folder.string());
      by_key_[entry.key] = to_string(entry.key);
      tensors_[to_string(entry.key)] = [folder, entry](const TensorType&) { return read_entry(folder, entry); };
    }
  }
}

void OtherSide::add_folder(const fs::path& folder) {
  for (const fs::directory_entry& entry :
       fs::recursive_directory_iterator(folder, fs::directory_options::follow_directory_symlink)) {
    if (entry.is_directory() || entry.path().filename().string().starts_with('.')) continue;
    add_file(entry.path(), entry.path().lexically_relative(folder).replace_extension().generic_string());
  }
  pair_calls();
}

void OtherSide::add_file(const fs::path& path, const std::string& name) {
  const auto add = [&](const std::string& key, std::function<Tensor(const TensorType&)> read) {
    if (!tensors_.emplace(key, std::move(read)).second)
      throw bad_input("{} holds `{}`, and so does another file", path.string(), key);
  };
  const fs::path extension = path.extension();
  if (extension == ".npy") add(name, [path](const TensorType&) { return read_npy(map_file(path)); });
  if (extension == ".bin" || extension == ".raw")
    add(name, [path](const TensorType& expected) { return read_raw(path, expected); });
  if (extension != ".npz" && extension != ".safetensors" && extension != ".params") return;

  const std::string folder = name.substr(0, name.rfind('/') + 1);
  const std::string stem = name.substr(folder.size());
  for (auto& [member, read] : open_archive(path)) {
    const bool is_positional = member.starts_with("arg_") || member.starts_with("arr_");
    add(member == "arr_0" ? name
        : is_positional   ? name + ":" + member
                          : folder + member,
        [read = read](const TensorType&) { return read(); });
  }
  // fCOUNTER_KERNEL
  const size_t mark = stem.find('_');
  if (const auto counter =
          stem.starts_with('f') && mark != std::string::npos ? parse_integer(stem.substr(1, mark - 1)) : std::nullopt) {
    calls_[{folder, stem.substr(mark + 1)}][*counter] = name + ":arg_";
  }
}

// Some versions of debug_chat save each call both before and after it runs. Only the later file has the result.
void OtherSide::pair_calls() {
  for (const auto& kernel : calls_) {
    const auto& calls = kernel.second;
    for (auto call = calls.begin(); call != calls.end(); std::advance(call, 2)) {
      if (!calls.contains(call->first + 1)) return;
    }
  }
  for (auto& kernel : calls_) {
    auto& calls = kernel.second;
    for (auto call = calls.begin(); call != calls.end(); ++call) call = calls.erase(call);
  }
}

std::optional<std::string> OtherSide::next_call(const std::string& folder, const std::string& kernel) {
  auto found = calls_.find({folder + "/", kernel});
  if (found == calls_.end()) found = calls_.find({"", kernel});
  if (found == calls_.end() || found->second.empty()) return std::nullopt;
  return found->second.extract(found->second.begin()).mapped();
}

Tensor OtherSide::take(const TensorKey& key, const std::vector<std::string>& names, const TensorType& expected) {
  std::vector<std::string> candidates;
  for (const std::string& name : names) {
    if (const auto mapped = mapping_.find(name); mapped != mapping_.end()) candidates.push_back(mapped->second);
  }
  if (const auto exact = by_key_.find(key); exact != by_key_.end()) candidates.push_back(exact->second);
  candidates.insert(candidates.end(), names.begin(), names.end());
  for (const std::string& name : candidates) {
    const auto found = tensors_.find(name);
    if (found != tensors_.end() && taken_.insert(name).second) return found->second(expected);
  }
  return {};
}

std::vector<std::string> OtherSide::untaken() const {
  // debug_chat saves a call's operands too. They count as used if its result was.
  std::set<std::string> used_calls;
  for (const std::string& name : taken_) used_calls.insert(name.substr(0, name.find(":arg_")));
  std::vector<std::string> names;
  for (const auto& tensor : tensors_) {
    if (!used_calls.contains(tensor.first.substr(0, tensor.first.find(":arg_")))) names.push_back(tensor.first);
  }
  return names;
}

}  // namespace assay::diff
