// Memory for tensors. Large blocks are recycled, because a fresh page costs more than most ops spend on it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace assay {

using Bytes = std::shared_ptr<std::byte>;

// Uninitialised, and aligned for any vector width.
Bytes allocate_bytes(int64_t size);

}  // namespace assay
