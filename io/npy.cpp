#include "io/npy.h"

#include <algorithm>

#include "ir/error.h"
#include "ir/numerals.h"

namespace assay {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

std::string descriptor_of(DType dtype) {
  const char kind = dtype == DType::Bool ? 'b' : is_float(dtype) ? 'f' : is_signed_int(dtype) ? 'i' : 'u';
  return fmt::format("{}{}", kind, bits_of(dtype) / 8);
}

// The text between `open` and `close` that follows `key` in the header's dictionary.
std::string_view field(std::string_view header, std::string_view key, std::string_view open, std::string_view close) {
  const size_t begin = header.find_first_of(open, header.find(':', header.find(key)));
  if (begin == std::string_view::npos) return "?";
  return header.substr(begin + 1, header.find_first_of(close, begin + 1) - begin - 1);
}

Bytes swapped(const Bytes& bytes, int64_t count, int64_t width) {
  Bytes copy = allocate_bytes(count * width);
  for (int64_t i = 0; i < count * width; i += width)
    std::reverse_copy(bytes.get() + i, bytes.get() + i + width, copy.get() + i);
  return copy;
}

}  // namespace

DType numpy_dtype(DType dtype) {
  return is_float(dtype) && dtype != DType::F16 && bits_of(dtype) < 32 ? DType::F32 : unpacked(dtype);
}

Tensor read_npy(const MappedFile& file) {
  if (!file.text().starts_with(kMagic)) throw bad_input("{} is not a .npy file", file.path.string());
  const bool is_version_1 = file.read<uint8_t>(6) == 1;
  const uint64_t start = is_version_1 ? 10 : 12;
  const uint64_t length = is_version_1 ? file.read<uint16_t>(8) : file.read<uint32_t>(8);
  const std::string_view header(reinterpret_cast<const char*>(file.slice(start, length).get()), length);

  const std::string_view descriptor = field(header, "descr", "'\"[", "'\"]");
  std::optional<DType> dtype;
  for (size_t i = 0; i < kDTypes.size() && !descriptor.empty(); ++i) {
    const auto candidate = static_cast<DType>(i);
    if (numpy_dtype(candidate) == candidate && descriptor.substr(1) == descriptor_of(candidate)) dtype = candidate;
  }
  if (!dtype)
    throw bad_input("{} holds elements of type '{:.20}', which are not plain numbers", file.path.string(), descriptor);

  std::string sizes(field(header, "shape", "(", ")"));
  std::erase_if(sizes, [](char c) { return c == ' ' || c == 'L'; });
  Shape shape;
  for (size_t begin = 0; begin < sizes.size();) {
    const size_t end = std::min(sizes.find(',', begin), sizes.size());
    const auto size = parse_integer(sizes.substr(begin, end - begin));
    if (!size) throw bad_input("the header of {} is damaged", file.path.string());
    shape.push_back(*size);
    begin = end + 1;
  }

  const int64_t count = element_count(shape);
  Bytes bytes = file.slice(start + length, bytes_for(*dtype, count));
  if (descriptor[0] == '>') bytes = swapped(bytes, count, bytes_for(*dtype, 1));
  Tensor tensor({*dtype, shape}, std::make_shared<Storage>(*dtype, count, std::move(bytes)));
  if (field(header, "fortran_order", ":", ",}").find("True") == std::string_view::npos) return tensor;
  Strides strides = row_major_strides(Shape(shape.rbegin(), shape.rend()));
  std::ranges::reverse(strides);
  return tensor.view(shape, strides, 0);
}

std::string npy_header(const TensorType& type) {
  std::string sizes;
  for (const int64_t size : type.shape) sizes += fmt::format("{}, ", size);
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 bits_of(type.dtype) == 8 ? '|' : '<', descriptor_of(type.dtype), sizes);
  text.resize(round_up(std::ssize(text) + 11, 64) - 10, ' ');
  text.back() = '\n';
  return std::string(kMagic) + '\1' + '\0' + static_cast<char>(text.size()) + static_cast<char>(text.size() >> 8) +
         text;
}

}  // namespace assay
