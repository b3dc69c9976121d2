#include "ir/numerals.h"

#include <charconv>
#include <limits>

namespace assay {
namespace {

bool strip_sign(std::string_view& text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  return negative;
}

bool strip_hexadecimal(std::string_view& text) {
  const bool hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  if (hexadecimal) text.remove_prefix(2);
  return hexadecimal;
}

}  // namespace

std::optional<double> parse_real(std::string_view text) {
  const bool negative = strip_sign(text);
  const auto format = strip_hexadecimal(text) ? std::chars_format::hex : std::chars_format::general;
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, format);
  if (error == std::errc::invalid_argument || end != text.data() + text.size() || text.starts_with('-'))
    return std::nullopt;
  if (error == std::errc::result_out_of_range) {
    value = text.find('-') == std::string_view::npos ? std::numeric_limits<double>::infinity() : 0;
  }
  return negative ? -value : value;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  const bool negative = strip_sign(text);
  const int base = strip_hexadecimal(text) ? 16 : 10;
  uint64_t magnitude = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), magnitude, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  if (negative && magnitude > uint64_t{1} << 63) return std::nullopt;
  return static_cast<int64_t>(negative ? 0 - magnitude : magnitude);
}

}  // namespace assay
