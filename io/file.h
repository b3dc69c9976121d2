// Whole files, mapped or written.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string_view>

#include "ir/memory.h"

namespace assay {

namespace fs = std::filesystem;

// The bytes of a file. Tensors that point into it keep it mapped.
struct MappedFile {
  fs::path path;
  Bytes bytes;
  int64_t size = 0;

  std::string_view text() const { return {reinterpret_cast<const char*>(bytes.get()), static_cast<size_t>(size)}; }
  // Refuses a range that runs past the end, as in a truncated download.
  Bytes slice(uint64_t offset, uint64_t count) const;
  template <class T>
  T read(uint64_t offset) const {
    T value{};
    std::copy_n(slice(offset, sizeof value).get(), sizeof value, reinterpret_cast<std::byte*>(&value));
    return value;
  }
};

MappedFile map_file(const fs::path& path);
// The whole of a file or a pipe.
std::string read_text(const fs::path& path);

class FileWriter {
 public:
  explicit FileWriter(fs::path path);
  FileWriter(const FileWriter&) = delete;
  FileWriter& operator=(const FileWriter&) = delete;
  ~FileWriter();

  // Threads may write different ranges at once.
  void write_at(int64_t offset, const void* data, int64_t count) const;
  void append(const void* data, int64_t count) { write_at(skip(count), data, count); }
  void append(std::string_view text) { append(text.data(), std::ssize(text)); }
  template <class T>
  void append_value(const T& value) {
    append(&value, sizeof value);
  }
  // Leaves room for `count` bytes, and returns where it starts.
  int64_t skip(int64_t count) { return (size_ += count) - count; }
  int64_t size() const { return size_; }

 private:
  fs::path path_;
  int descriptor_;
  int64_t size_ = 0;
};

}  // namespace assay
