// The threads that a kernel's loops are bound to.
#pragma once

#include <array>
#include <map>

#include "interp/tir/launch.h"

namespace assay::tir {

inline constexpr std::array<std::string_view, 9> kThreadAxes = {"blockIdx.x",  "blockIdx.y",  "blockIdx.z",
                                                                "threadIdx.x", "threadIdx.y", "threadIdx.z",
                                                                "vthread.x",   "vthread.y",   "vthread.z"};
inline constexpr size_t kBlockAxes = 3;   // the first ones
inline constexpr size_t kLaunchAxes = 6;  // those that are not virtual
using AxisSet = uint32_t;                 // a bit for each

// The place in kThreadAxes of the axis that a loop is bound to.
std::optional<size_t> thread_axis(const Stmt& stmt);
bool has_threads(const Body& body);
// For each block, the thread axes that its reduce axes run over. TVM makes those a cross-thread
// reduction.
std::map<const Stmt*, AxisSet> reduced_axes(const Kernel& kernel);

// Who sees the same copy of a buffer.
enum class Sharing : uint8_t { Thread, Block, Grid };
Sharing sharing_of(const Buffer& buffer);

// Whether the indices alone show that no two threads meet at an element. If not, there may or may not be a race.
bool threads_keep_apart(const Launch& launch);

}  // namespace assay::tir
