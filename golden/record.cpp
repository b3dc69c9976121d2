#include "golden/record.h"

#include <fnmatch.h>

#include <algorithm>

#include "golden/canonical.h"
#include "golden/staging.h"
#include "interp/wire.h"
#include "io/npy.h"
#include "ir/error.h"
#include "ops/engine/parallel.h"
#include "parsers/mil/bundle.h"

namespace assay {
namespace {

constexpr size_t kLongestStem = 120;

// File names that are safe and distinct on every file system, whatever the tensors are called.
class FileNames {
 public:
  std::string next(const std::string& folder, const TensorKey& key) {
    std::string stem = key.step.empty() ? "" : key.step + ".";
    if (!key.path.empty()) stem += key.path + ".";
    stem += key.name;
    for (const int64_t iteration : key.iterations) stem += fmt::format(".{}", iteration);
    stem.resize(std::min(stem.size(), kLongestStem));
    std::ranges::replace_if(stem, [](char c) { return !is_plain(c); }, '_');
    if (stem.starts_with('.')) stem[0] = '_';
    stem = key.rank ? fmt::format("{}/rank{}/{}", folder, *key.rank, stem) : folder + "/" + stem;
    std::string folded = stem;
    std::ranges::transform(folded, folded.begin(),
                           [](char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c | 32) : c; });
    const int earlier = uses_[folded]++;
    return earlier == 0 ? stem + ".npy" : fmt::format("{}~{}.npy", stem, earlier);
  }

 private:
  static bool is_plain(char c) {
    return (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '.' || c == '-';
  }

  std::map<std::string, int> uses_;
};

class Recorder final : public StepObserver {
 public:
  Recorder(Session& session, fs::path folder, const Progress& progress)
      : options_(session.options()), cluster_(session.cluster()), folder_(std::move(folder)), progress_(progress) {
    for (const std::string& glob : options_.dumps) {
      glob.find_first_of("*?[") == std::string::npos ? void(names_.insert(glob)) : wildcards_.push_back(glob);
    }
  }

  void begin_step(const PlanStep& step, size_t /*number*/, size_t /*count*/) override { step_ = step.name; }

  void progress(size_t done, size_t total) override {
    if (progress_) progress_(step_, static_cast<double>(done) / static_cast<double>(std::max<size_t>(total, 1)));
  }

  bool wants(const Site& site) override {
    if (names_.contains(site.name())) return matched_.insert(site.name()), true;
    bool wanted = options_.dump_taps && site.node->op && (site.node->op->traits & Op::kTap) != 0;
    for (const std::string& glob : wildcards_) {
      if (site.names_parameter || fnmatch(glob.c_str(), site.name().c_str(), 0) != 0) continue;
      matched_.insert(glob);
      wanted = true;
    }
    return wanted;
  }

  void observe(const Site& site, Value& value) override {
    for_each_tensor(value, site.name(), [&](const std::string& name, const Tensor& tensor) {
      if (is_placeholder(tensor)) throw bad_input("`{}` cannot be dumped, since nothing supplies it", name);
      if (cluster_.is_first_process()) {
        return dump(
            {name, step_, options_.ranks > 1 ? std::optional(site.rank) : std::nullopt, site.path, site.iterations},
            tensor);
      }
      outbox_.put(name);
      outbox_.put(site.path);
      outbox_.put(site.iterations);
      outbox_.put(tensor);
    });
  }

  // The first process writes for all, in the order in which ranks take their turns in one process.
  void ranks_met() override {
    if (!cluster_.has_other_processes() || (options_.dumps.empty() && !options_.dump_taps)) return;
    std::vector<std::string> messages = cluster_.share(outbox_.take(), Cluster::Audience::FirstProcess);
    for (int rank = 1; rank < cluster_.ranks() && cluster_.is_first_process(); ++rank) {
      for (Wire inbox(std::move(messages[rank])); inbox.has_more();) {
        const TensorKey key = {inbox.text(), step_, rank, inbox.text(), inbox.numbers()};
        dump(key, inbox.tensor());
      }
    }
  }

  std::vector<TensorEntry> write_outputs(const std::vector<Output>& outputs) {
    std::vector<TensorEntry> entries;
    std::vector<Tensor> ready;
    double elements = 0;
    for (const Output& output : outputs) {
      entries.push_back(describe("outputs", {output.name, output.step}, output.tensor));
      ready.push_back(prepared(output.tensor, entries.back().type.dtype));
      elements += static_cast<double>(output.tensor.count());
    }
    parallel_for(std::ssize(entries), elements, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) write(entries[i], ready[i]);
    });
    return entries;
  }

  std::vector<std::string> unmatched() const {
    std::vector<std::string> globs = options_.dumps;
    std::erase_if(globs, [&](const std::string& glob) { return matched_.contains(glob); });
    return globs;
  }

  std::vector<TensorEntry> tensors;

 private:
  void dump(const TensorKey& key, const Tensor& tensor) {
    TensorEntry& entry = tensors.emplace_back(describe("tensors", key, tensor));
    write(entry, prepared(tensor, entry.type.dtype));
  }

  TensorEntry describe(const std::string& list, const TensorKey& key, const Tensor& tensor) {
    TensorEntry entry{.key = key,
                      .type = {numpy_dtype(held_as(tensor.dtype(), options_.precision)), tensor.shape()},
                      .declared = tensor.dtype(),
                      .file = folder_.empty() ? "" : file_names_.next(list, key)};
    if (!folder_.empty()) fs::create_directories((folder_ / entry.file).parent_path());
    return entry;
  }

  void write(TensorEntry& entry, const Tensor& tensor) const {
    std::optional<FileWriter> file;
    if (!folder_.empty()) file.emplace(folder_ / entry.file).append(npy_header(entry.type));
    entry.hash = hash_elements(tensor, file ? &*file : nullptr);
  }

  const RunOptions& options_;
  Cluster& cluster_;
  Wire outbox_;
  fs::path folder_;  // empty if tensors are only hashed
  const Progress& progress_;
  std::set<std::string> names_;
  std::vector<std::string> wildcards_;
  std::set<std::string> matched_;
  std::string step_;
  FileNames file_names_;
};

std::map<fs::path, std::string> hash_sources(Session& session) {
  const RunOptions& options = session.options();
  std::vector<fs::path> texts = mil::model_files(options.model);
  texts.insert(texts.end(), options.links.begin(), options.links.end());
  texts.push_back(options.plan);
  FileHashes hashes;
  std::map<fs::path, std::string> sources;
  for (const fs::path& path : texts) {
    if (fs::is_regular_file(path)) sources[path] = hashes.of(map_file(path));
  }
  for (const auto& [path, file] : session.supply().files().all()) sources[path] = hashes.of(file);
  return sources;
}

}  // namespace

Manifest hashes_of(Session& session) {
  const Progress none;
  Recorder recorder(session, {}, none);
  Manifest manifest{.outputs = recorder.write_outputs(session.run(recorder))};
  manifest.tensors = std::move(recorder.tensors);
  return manifest;
}

Recording record(Session& session, const fs::path& folder, bool hashes_only, const Progress& progress) {
  Cluster& cluster = session.cluster();
  if (!cluster.is_first_process()) {
    // If the first process is killed outright, those that can see its draft remove it.
    StagedFolder::discard_on_signal(cluster.share("", Cluster::Audience::Everyone)[0]);
    Recorder relay(session, {}, progress);
    session.run(relay);
    cluster.share("", Cluster::Audience::Everyone);
    return {};
  }
  StagedFolder staged(folder, require_only_a_result);
  cluster.share(staged.path().string(), Cluster::Audience::Everyone);
  std::map<fs::path, std::string> sources = hash_sources(session);
  Recorder recorder(session, hashes_only ? fs::path() : staged.path(), progress);
  std::vector<Output> outputs = session.run(recorder);
  const Manifest manifest{session.options(), std::move(sources), session.supply().synthesized(),
                          recorder.write_outputs(outputs), recorder.tensors};
  write_manifest(manifest, staged.path(), staged.target());
  cluster.share("", Cluster::Audience::Everyone);  // every rank has finished
  staged.publish();
  return {std::move(outputs), manifest.tensors.size(), recorder.unmatched()};
}

}  // namespace assay
