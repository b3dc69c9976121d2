// Numbers as text, in any locale.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace assay {

// Decimal or C99 hexadecimal, `inf` or `nan`, with an optional sign. All of `text` must be the number.
std::optional<double> parse_real(std::string_view text);
// Decimal or hexadecimal. Values from 2^63 to 2^64 - 1 keep their bits.
std::optional<int64_t> parse_integer(std::string_view text);

}  // namespace assay
