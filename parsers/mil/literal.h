// MIL's types and literals. Where a web page ate everything between `<` and `>`, a type is only the word `tensor`.
#pragma once

#include "ir/graph.h"
#include "parsers/mil/cursor.h"

namespace assay::mil {

// The inside of a literal, before its type gives it a meaning.
struct Payload {
  enum class Kind : uint8_t { Word, String, Group, Blob };

  Kind kind = Kind::Word;
  Span span;
  std::string text;            // String; Blob: the path
  int64_t offset = 0;          // Blob
  std::vector<Payload> items;  // Group: in any kind of bracket
};

// The rest of a type whose first word has been read.
Type parse_type(Cursor& cursor, const Span& word);
// "(" payload,* ")", as a group.
Payload parse_payload(Cursor& cursor);
// A literal operand. One that is not all in the text is added to the module's constants, under `name`.
Arg to_arg(const Type& type, const Payload& payload, const std::string& name, Module& module);

}  // namespace assay::mil
