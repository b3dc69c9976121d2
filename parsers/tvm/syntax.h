// The part of Python's syntax that TVMScript uses, as a tree with no meaning attached. Nothing is ever run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/source.h"

namespace assay::tvm {

struct Py {
  enum class Kind : uint8_t {
    Absent,     // an omitted part of a slice or statement
    Name,       // `text`, with its dots: T.axis.spatial
    Number,     // `text`
    String,     // `string`
    Attribute,  // items[0].`text`, where items[0] is not a name
    Call,       // items[0](items[1...])
    Keyword,    // `text` = items[0], in a call
    Subscript,  // items[0][items[1...]]
    Slice,      // items[0]:items[1]:items[2]
    Tuple,
    List,
    Dict,      // keys and values alternate
    Lambda,    // parameters, then the body
    Operator,  // `text` applied to one or two items. "if" has three: condition, then, else.
  };

  Kind kind = Kind::Absent;
  std::string_view text;
  std::string string;
  std::vector<Py> items;
  Span span;

  explicit operator bool() const { return kind != Kind::Absent; }
  bool is_sequence() const { return kind == Kind::Tuple || kind == Kind::List; }
  bool is_name(std::string_view name) const { return kind == Kind::Name && text == name; }
  // The name that is spelled or called, without its prefix, which the printer lets users choose: "axis.spatial".
  std::string_view builtin() const;
  // The argument of a call at `position` or under `keyword`, or one that is absent. None counts as absent.
  const Py& argument(size_t position, std::string_view keyword = {}) const;
  // Likewise, but it is an error if there is none.
  const Py& required(size_t position, std::string_view keyword = {}) const;
  const std::string& as_string() const;
  // The items of a tuple or list, and otherwise this alone.
  std::vector<const Py*> elements() const;

  static constexpr size_t kByKeywordOnly = SIZE_MAX;
};

struct PyStatement {
  enum class Kind : uint8_t { Expression, Assign, Return, Assert, If, For, While, With, Def, Class };

  Kind kind = Kind::Expression;
  Py target;      // Assign, For, With; Def and Class: the name
  Py annotation;  // Assign; Def: of the result; Assert: the message
  Py value;
  std::vector<Py> decorators;
  std::vector<PyStatement> parameters;       // Def, each as an Assign
  std::vector<PyStatement> type_parameters;  // Def: the `n` and `m: T.int32` of `def f[n, m: T.int32]`, likewise
  std::vector<PyStatement> body;
  std::vector<PyStatement> otherwise;
  Span span;  // the first line
};

// Parses the decorated definition or the statement whose line starts at `position`, and moves past it.
// What follows it need not be Python.
PyStatement parse_statement(const Source& source, size_t& position);
// The expression between the quotes of a string, such as a dimension "n + 1".
Py parse_quoted(const Py& string);

}  // namespace assay::tvm
