// A folder that is filled under another name and then takes its place in one step, so that no reader ever sees a part.
#pragma once

#include <functional>

#include "io/file.h"

namespace assay {

class StagedFolder {
 public:
  // `require_replaceable` throws unless the folder that is at `target` now may be deleted. An empty one always may.
  StagedFolder(const fs::path& target, std::function<void(const fs::path&)> require_replaceable);
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;
  ~StagedFolder();

  const fs::path& path() const { return draft_; }
  const fs::path& target() const { return target_; }
  void publish();

  // For a process that is about to be ended by a signal.
  static void discard_all();
  // Adds another process's draft to those.
  static void discard_on_signal(const fs::path& draft);

 private:
  void check_target() const;

  fs::path target_;
  fs::path draft_;
  std::function<void(const fs::path&)> require_replaceable_;
};

}  // namespace assay
