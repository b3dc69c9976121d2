// NumPy's .npz: a zip archive of .npy files.
#include <zip.h>

#include <cstring>
#include <deque>

#include "io/archive.h"
#include "io/npy.h"
#include "ir/error.h"

namespace assay {
namespace {

Error failure(const fs::path& path, zip_error_t* error) {
  return bad_input("{}: {}", path.string(), zip_error_strerror(error));
}

Tensor read_member(const MappedFile& file, zip_t* zip, const zip_stat_t& member) {
  const auto size = static_cast<int64_t>(std::min<uint64_t>(member.size, kMaxElements));
  const MappedFile content{file.path / member.name, allocate_bytes(size + 1), size};
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> stream(zip_fopen_index(zip, member.index, 0), zip_fclose);
  if (!stream) throw failure(content.path, zip_get_error(zip));
  // Asking for one byte more reaches the end, where the checksum is tested.
  if (zip_fread(stream.get(), content.bytes.get(), size + 1) != size ||
      zip_fread(stream.get(), content.bytes.get() + size, 1) != 0) {
    throw bad_input("{} is damaged", content.path.string());
  }
  return read_npy(content);
}

// Feeds libzip one .npy file, a piece at a time, so that a synthetic tensor is never whole.
struct MemberSource {
  std::string header;
  Tensor tensor;
  int64_t position = 0;

  int64_t size() const { return std::ssize(header) + stored_bytes(tensor); }

  int64_t read(std::byte* out, int64_t most) {
    if (position < std::ssize(header))
      return static_cast<int64_t>(header.copy(reinterpret_cast<char*>(out), most, position));
    const int64_t width = bytes_for(tensor.dtype(), 1);
    const int64_t byte = position - std::ssize(header);
    const int64_t count = std::min(most, size() - position);
    std::vector<std::byte> scratch(count + 2 * width);
    if (count == 0) return 0;
    const std::byte* elements =
        tensor.storage().read(tensor.offset() + byte / width, ceil_div(byte % width + count, width), scratch.data());
    std::memcpy(out, elements + byte % width, count);
    return count;
  }

  static zip_int64_t serve(void* state, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    MemberSource& self = *static_cast<MemberSource*>(state);
    if (command == ZIP_SOURCE_SUPPORTS) return ZIP_SOURCE_SUPPORTS_READABLE;
    if (command == ZIP_SOURCE_OPEN) self.position = 0;
    if (command == ZIP_SOURCE_READ) {
      const int64_t count = self.read(static_cast<std::byte*>(data), static_cast<int64_t>(length));
      self.position += count;
      return count;
    }
    if (command != ZIP_SOURCE_STAT) return 0;
    auto* status = static_cast<zip_stat_t*>(data);
    zip_stat_init(status);
    status->size = self.size();
    status->valid = ZIP_STAT_SIZE;
    return sizeof(zip_stat_t);
  }
};

}  // namespace

Archive read_npz(const MappedFile& file) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* const source = zip_source_buffer_create(file.bytes.get(), file.size, 0, &error);
  const std::shared_ptr<zip_t> zip(source ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr, zip_discard);
  if (!zip) {
    zip_source_free(source);
    throw bad_input("{} is not a whole zip archive; it may be cut short", file.path.string());
  }
  Archive archive;
  for (int64_t i = 0; i < zip_get_num_entries(zip.get(), 0); ++i) {
    zip_stat_t member;
    if (zip_stat_index(zip.get(), i, 0, &member) != 0) throw failure(file.path, zip_get_error(zip.get()));
    const std::string name = member.name;
    if (name.ends_with(".npy"))
      archive[name.substr(0, name.size() - 4)] = [=] { return read_member(file, zip.get(), member); };
  }
  return archive;
}

void write_npz(const fs::path& path, const NamedTensors& tensors) {
  std::deque<MemberSource> members;
  std::unique_ptr<zip_t, decltype(&zip_discard)> zip(zip_open(path.c_str(), ZIP_CREATE | ZIP_EXCL, nullptr),
                                                     zip_discard);
  if (!zip) throw bad_input("cannot create {}", path.string());
  for (const auto& [name, tensor] : tensors) {
    members.push_back({npy_header(tensor.type()), tensor});
    const int64_t index = zip_file_add(zip.get(), (name + ".npy").c_str(),
                                       zip_source_function(zip.get(), MemberSource::serve, &members.back()), 0);
    if (index < 0 || zip_set_file_compression(zip.get(), index, ZIP_CM_STORE, 0) != 0)
      throw failure(path, zip_get_error(zip.get()));
  }
  if (zip_close(zip.get()) != 0) throw failure(path, zip_get_error(zip.get()));
  std::ignore = zip.release();  // closing has freed it
}

}  // namespace assay
