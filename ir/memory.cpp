#include "ir/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <mutex>

#include "ir/error.h"
#include "ir/shape.h"

namespace assay {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kRecycledFrom = 64 << 10;
constexpr int64_t kHugePage = 2 << 20;
constexpr int64_t kMostKept = 192 << 20;

std::byte* fresh_block(int64_t size) {
  static const int64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  void* block = nullptr;
  if (size > installed || posix_memalign(&block, size >= kHugePage ? kHugePage : kAlignment, size) != 0) {
    throw bad_input("out of memory: a tensor needs {} MiB", size >> 20);
  }
#ifdef MADV_HUGEPAGE
  if (size >= kHugePage) madvise(block, size, MADV_HUGEPAGE);
#endif
  return static_cast<std::byte*>(block);
}

class Recycler {
 public:
  std::pair<int64_t, std::byte*> take(int64_t size) {
    const std::lock_guard lock(mutex_);
    const auto fit = kept_.lower_bound(size);
    if (fit == kept_.end() || fit->first > size + size / 2) return {size, fresh_block(size)};
    const std::pair<int64_t, std::byte*> block = *fit;
    kept_bytes_ -= block.first;
    kept_.erase(fit);
    return block;
  }

  void give(int64_t size, std::byte* block) {
    const std::lock_guard lock(mutex_);
    kept_.emplace_hint(kept_.lower_bound(size), size, block);  // first among its size: it is still in the cache
    kept_bytes_ += size;
    while (kept_bytes_ > kMostKept) {
      const auto largest = std::prev(kept_.end());
      kept_bytes_ -= largest->first;
      std::free(largest->second);
      kept_.erase(largest);
    }
  }

 private:
  std::mutex mutex_;
  std::multimap<int64_t, std::byte*> kept_;
  int64_t kept_bytes_ = 0;
};

}  // namespace

Bytes allocate_bytes(int64_t size) {
  size = round_up(std::max<int64_t>(size, 1), kAlignment);
  if (size < kRecycledFrom) {  // one plain allocation is several times as quick as an aligned one and a counter
    const auto block = std::make_shared_for_overwrite<std::byte[]>(size + kAlignment);
    return {block, block.get() + (0 - reinterpret_cast<uintptr_t>(block.get())) % kAlignment};
  }
  static auto* const recycler = new Recycler;  // never destroyed: static tensors may outlive it
  const auto block = recycler->take(size);
  return {block.second, [capacity = block.first](std::byte* data) { recycler->give(capacity, data); }};
}

}  // namespace assay
