#include "golden/verify.h"

#include "golden/canonical.h"
#include "golden/record.h"
#include "io/json.h"

namespace assay {
namespace {

void compare(const std::vector<TensorEntry>& then, const std::vector<TensorEntry>& now, const char* role,
             std::vector<std::string>& changes) {
  std::multimap<TensorKey, const TensorEntry*> unseen;
  for (const TensorEntry& entry : now) unseen.emplace(entry.key, &entry);
  for (const TensorEntry& old : then) {
    const std::string name = fmt::format("{} `{}`", role, to_string(old.key));
    const auto found = unseen.lower_bound(old.key);
    if (found == unseen.end() || found->first != old.key) {
      changes.push_back(name + " is no longer computed");
      continue;
    }
    const TensorEntry& entry = *unseen.extract(found).mapped();
    if (entry.type != old.type)
      changes.push_back(fmt::format("{} was {} and is now {}", name, to_string(old.type), to_string(entry.type)));
    if (entry.type == old.type && entry.hash != old.hash) changes.push_back(name + " has other values");
  }
  for (const auto& added : unseen) changes.push_back(fmt::format("{} `{}` is new", role, to_string(added.first)));
}

}  // namespace

std::vector<std::string> changed_sources(const Manifest& manifest) {
  std::vector<std::string> changes;
  FileHashes hashes;
  for (const auto& [path, hash] : manifest.sources) {
    if (!fs::exists(path)) {
      changes.push_back(path.string() + " is missing");
    } else if (hashes.of(map_file(path)) != hash) {
      changes.push_back(path.string() + " has changed");
    }
  }
  return changes;
}

std::vector<std::string> damaged_tensors(const Manifest& manifest, const fs::path& folder) {
  std::vector<std::string> damage;
  for (const auto* entries : {&manifest.outputs, &manifest.tensors}) {
    for (const TensorEntry& entry : *entries) {
      try {
        if (!entry.file.empty()) read_entry(folder, entry);
      } catch (const Error& error) {
        damage.emplace_back(error.what());
      }
    }
  }
  return damage;
}

Verification verify(const fs::path& folder) {
  const Manifest golden = read_manifest(folder);
  Verification verification{
      changed_sources(golden), damaged_tensors(golden, folder), {}, golden.outputs.size() + golden.tensors.size()};
  try {
    Session session(golden.options);
    const Manifest now = hashes_of(session);
    compare(golden.tensors, now.tensors, "tensor", verification.results);
    compare(golden.outputs, now.outputs, "output", verification.results);
  } catch (Error& error) {
    for (const std::string& change : verification.sources) error.note(change);
    throw;
  }
  return verification;
}

std::string to_text(const Verification& verification) {
  constexpr size_t kMostLines = 10;
  std::string text;
  for (const auto* changes : {&verification.sources, &verification.damage, &verification.results}) {
    for (size_t i = 0; i < changes->size() && i < kMostLines; ++i) text += printable((*changes)[i]) + "\n";
    if (changes->size() > kMostLines) text += fmt::format("and {} more\n", changes->size() - kMostLines);
  }
  return text + (verification.holds() ? fmt::format("the golden holds: a new run gives the same bits in {} tensor{}\n",
                                                    verification.tensors, verification.tensors == 1 ? "" : "s")
                                      : "the golden does not hold\n");
}

std::string to_json(const Verification& verification) {
  return to_text(Json{{"holds", verification.holds()},
                      {"sources", verification.sources},
                      {"damage", verification.damage},
                      {"results", verification.results}});
}

}  // namespace assay
