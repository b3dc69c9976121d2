// MIL text, as in a compiled Core ML model's model.mil.
#pragma once

#include "ir/graph.h"

namespace assay::mil {

// Where `program(VERSION)` starts.
std::optional<size_t> find_program(std::string_view text);
void parse(const Source& source, size_t start, Module& module);

// How a program is spelled, for tools that copy parts of its text. Positions are those of first bytes.
struct Layout {
  struct Literal {
    std::string key;  // of the operand or attribute that holds it
    Span type;
    Span payload;
    Arg arg;
    bool is_blob = false;
  };

  std::string version;
  std::map<std::string, std::string> opsets;  // by function
  std::map<uint32_t, Span> statements;        // by the position of their node
  std::map<uint32_t, Span> types;             // by the position of the name that they declare
  std::map<uint32_t, Literal> literals;       // by their own position
};

// Reads the program once more. Constants have the numbers that they have in a module that begins with it.
Layout layout_of(const Source& source);

}  // namespace assay::mil
