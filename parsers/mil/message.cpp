#include "parsers/mil/message.h"

#include <algorithm>
#include <cstring>
#include <protozero/pbf_reader.hpp>

namespace assay::mil {

Message::Message(std::string_view bytes) {
  using Wire = protozero::pbf_wire_type;
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    Field& field =
        fields_.emplace_back(Field{.number = reader.tag(), .has_bytes = reader.wire_type() == Wire::length_delimited});
    if (field.has_bytes) {
      const protozero::data_view view = reader.get_view();
      field.bytes = {view.data(), view.size()};
    } else {
      field.scalar = reader.wire_type() == Wire::varint    ? reader.get_uint64()
                     : reader.wire_type() == Wire::fixed32 ? reader.get_fixed32()
                                                           : reader.get_fixed64();
    }
  }
}

const Message::Field& Message::find(uint32_t number) const {
  static const Field absent;
  const auto last = std::ranges::find(fields_.rbegin(), fields_.rend(), number, &Field::number);
  return last == fields_.rend() ? absent : *last;
}

std::vector<std::string_view> Message::texts(uint32_t number) const {
  std::vector<std::string_view> found;
  for (const Field& field : fields_) {
    if (field.number == number) found.push_back(field.bytes);
  }
  return found;
}

std::vector<Message> Message::all(uint32_t number) const {
  std::vector<Message> found;
  for (const std::string_view bytes : texts(number)) found.emplace_back(bytes);
  return found;
}

std::vector<uint64_t> Message::scalars(uint32_t number, size_t width) const {
  std::vector<uint64_t> found;
  for (const Field& field : fields_) {
    if (field.number != number) continue;
    if (!field.has_bytes) found.push_back(field.scalar);
    const char* const end = field.bytes.data() + field.bytes.size();
    for (const char* at = field.bytes.data(); at != end; at += width) {
      if (static_cast<size_t>(end - at) < width) throw protozero::end_of_buffer_exception();
      width == 0 ? found.push_back(protozero::decode_varint(&at, end))
                 : void(std::memcpy(&found.emplace_back(), at, width));
    }
  }
  return found;
}

std::vector<std::pair<std::string_view, Message>> Message::map(uint32_t number) const {
  std::vector<std::pair<std::string_view, Message>> entries;
  for (const Message& entry : all(number)) entries.emplace_back(entry.text(1), entry[2]);
  std::ranges::stable_sort(entries, {}, &std::pair<std::string_view, Message>::first);
  return entries;
}

}  // namespace assay::mil
