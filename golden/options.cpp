#include "golden/options.h"

#include <algorithm>

#include "ir/error.h"
#include "ir/numerals.h"

namespace assay {

Dims parse_dims(const std::vector<std::string>& dims) {
  Dims parsed;
  for (const std::string& dim : dims) {
    const size_t equals = std::min(dim.find('='), dim.size());
    const std::string number = dim.substr(std::min(equals + 1, dim.size()));
    const auto integer = parse_integer(number);
    const auto real = parse_real(number);
    if (!real) throw bad_input("--dim takes NAME=NUMBER, as in --dim n=8, not \"{}\"", dim);
    parsed[dim.substr(0, equals)] = integer ? Value(*integer) : Value(*real);
  }
  return parsed;
}

std::map<std::string, GivenShape> parse_shapes(const std::vector<std::string>& shapes) {
  std::map<std::string, GivenShape> parsed;
  for (const std::string& text : shapes) {
    const auto malformed = [&] {
      return bad_input("--shape takes NAME=SIZES[:DTYPE], as in --shape x=1x64:float16, not \"{}\"", text);
    };
    const size_t equals = text.find('=');
    if (equals == std::string::npos) throw malformed();
    GivenShape& given = parsed[text.substr(0, equals)] = {};
    const size_t colon = std::min(text.find(':', equals), text.size());
    if (colon < text.size()) given.dtype = parse_dtype(text.substr(colon + 1));
    if (colon < text.size() && !given.dtype) throw malformed();
    for (size_t begin = equals + 1; begin < colon;) {
      const size_t end = std::min(text.find_first_of("x,", begin), colon);
      const auto size = parse_integer(text.substr(begin, end - begin));
      if (!size) throw malformed();
      given.shape.push_back(*size);
      begin = end + 1;
    }
    element_count(given.shape);
  }
  return parsed;
}

}  // namespace assay
