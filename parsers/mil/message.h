// A protobuf message, read by field number.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace assay::mil {

class Message {
 public:
  struct Field {
    uint32_t number = 0;
    uint64_t scalar = 0;     // an integer, or the bits of a float
    std::string_view bytes;  // a string, a message or a packed array
    bool has_bytes = false;
  };

  // Keeps pointing into `bytes`.
  explicit Message(std::string_view bytes);

  const std::vector<Field>& fields() const { return fields_; }
  bool has(uint32_t number) const { return find(number).number != 0; }
  // As in protobuf, an absent field is zero or empty.
  uint64_t scalar(uint32_t number) const { return find(number).scalar; }
  std::string_view text(uint32_t number) const { return find(number).bytes; }
  Message operator[](uint32_t number) const { return Message(text(number)); }

  // Repeated fields.
  std::vector<std::string_view> texts(uint32_t number) const;
  std::vector<Message> all(uint32_t number) const;
  // Packed or not. `width` is 4 or 8 for floats, and 0 for integers.
  std::vector<uint64_t> scalars(uint32_t number, size_t width = 0) const;
  // A map from strings to messages, sorted by key, since the file's order means nothing.
  std::vector<std::pair<std::string_view, Message>> map(uint32_t number) const;

 private:
  const Field& find(uint32_t number) const;

  std::vector<Field> fields_;
};

}  // namespace assay::mil
