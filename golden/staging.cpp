#include "golden/staging.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <mutex>
#include <set>

#include "ir/error.h"

namespace assay {
namespace {

std::mutex drafts_mutex;
std::set<fs::path> drafts;

bool exchange(const fs::path& a, const fs::path& b) {
#if defined(RENAME_EXCHANGE)
  return renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
#elif defined(RENAME_SWAP)
  return renamex_np(a.c_str(), b.c_str(), RENAME_SWAP) == 0;
#else
  return false;
#endif
}

}  // namespace

StagedFolder::StagedFolder(const fs::path& target, std::function<void(const fs::path&)> require_replaceable)
    : target_(fs::weakly_canonical(fs::absolute(target))), require_replaceable_(std::move(require_replaceable)) {
  if (!target_.has_filename()) target_ = target_.parent_path();
  check_target();
  fs::create_directories(target_.parent_path());
  const std::lock_guard lock(drafts_mutex);
  for (int attempt = 0; draft_.empty() || !fs::create_directory(draft_); ++attempt) {
    draft_ = target_.parent_path() / fmt::format(".assay-{}-{}", getpid(), attempt);
  }
  drafts.insert(draft_);
}

StagedFolder::~StagedFolder() {
  const std::lock_guard lock(drafts_mutex);
  std::error_code ignored;
  fs::remove_all(draft_, ignored);
  drafts.erase(draft_);
}

void StagedFolder::check_target() const {
  if (!fs::exists(target_)) return;
  if (!fs::is_directory(target_)) throw bad_input("{} is a file, not a folder", target_.string());
  if (fs::equivalent(target_, fs::current_path()))
    throw bad_input("the result cannot replace the current folder; name one inside it");
  if (!fs::is_empty(target_)) require_replaceable_(target_);
}

void StagedFolder::publish() {
  const std::lock_guard lock(drafts_mutex);
  if (std::rename(draft_.c_str(), target_.c_str()) == 0) return;
  check_target();
  if (exchange(draft_, target_)) return;
  // Some file systems cannot exchange. The old folder then steps aside first, and is kept until the new one stands.
  const fs::path aside = draft_.string() + "-old";
  fs::rename(target_, aside);
  std::error_code failure;
  fs::rename(draft_, target_, failure);
  fs::rename(aside, failure ? target_ : draft_);
  if (failure) throw bad_input("cannot write {}: {}", target_.string(), failure.message());
}

void StagedFolder::discard_on_signal(const fs::path& draft) {
  const std::lock_guard lock(drafts_mutex);
  drafts.insert(draft);
}

void StagedFolder::discard_all() {
  drafts_mutex.lock();  // for good: nothing may be published after this
  for (const fs::path& draft : drafts) {
    std::error_code ignored;
    const fs::path hidden = draft.string() + "-discarded";  // out of reach of threads that are still writing
    fs::rename(draft, hidden, ignored);
    fs::remove_all(hidden, ignored);
  }
}

}  // namespace assay
