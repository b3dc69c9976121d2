#include "io/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include "ir/error.h"

namespace assay {
namespace {

constexpr uintmax_t kLargestText = 1 << 30;

Error failure(std::string_view verb, const fs::path& path, int code = errno) {
  return bad_input("cannot {} {}: {}", verb, path.string(), std::strerror(code));
}

void require_content(std::string_view bytes, const fs::path& path) {
  if (bytes.starts_with("version https://git-lfs")) {
    throw bad_input("{} is a Git LFS pointer, not the file itself", path.string()).note("fetch it with `git lfs pull`");
  }
}

}  // namespace

Bytes MappedFile::slice(uint64_t offset, uint64_t count) const {
  const auto length = static_cast<uint64_t>(size);
  if (offset > length || count > length - offset) {
    throw bad_input("{} is cut short: it has {} bytes, but {} are needed from byte {}", path.string(), size, count,
                    offset);
  }
  return {bytes, bytes.get() + offset};
}

MappedFile map_file(const fs::path& path) {
  if (fs::is_directory(path)) throw failure("read", path, EISDIR);
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status{};
  if (descriptor < 0 || fstat(descriptor, &status) != 0) throw failure("read", path);
  const int64_t size = status.st_size;
  void* const start = size == 0 ? nullptr : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int code = errno;
  close(descriptor);
  if (start == MAP_FAILED) throw failure("map", path, code);
  MappedFile file{path, Bytes(static_cast<std::byte*>(start), [size](std::byte* data) { munmap(data, size); }), size};
  require_content(file.text(), path);
  return file;
}

std::string read_text(const fs::path& path) {
  if (fs::is_directory(path)) throw failure("read", path, EISDIR);
  if (fs::is_regular_file(path) && fs::file_size(path) > kLargestText) {
    throw bad_input("{} is past the limit of 1 GiB for a text", path.string());
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) throw failure("read", path);
  std::ostringstream text;
  text << file.rdbuf();
  require_content(text.view(), path);
  return std::move(text).str();
}

FileWriter::FileWriter(fs::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) throw failure("create", path_);
}

FileWriter::~FileWriter() { close(descriptor_); }

void FileWriter::write_at(int64_t offset, const void* data, int64_t count) const {
  for (int64_t done = 0; done < count;) {
    const ssize_t written = pwrite(descriptor_, static_cast<const char*>(data) + done, count - done, offset + done);
    if (written < 0 && errno != EINTR) throw failure("write", path_);
    done += std::max<ssize_t>(written, 0);
  }
}

}  // namespace assay
