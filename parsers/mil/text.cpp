#include "parsers/mil/text.h"

#include "ir/numerals.h"
#include "ops/op.h"
#include "parsers/mil/literal.h"

namespace assay::mil {
namespace {

// Under ios17, everything on which the older opsets differ is an error and not another answer.
constexpr int kOpsetIfLost = 17;

// The (key, value) pairs anywhere in a dictionary or a tuple of pairs, outermost first.
void for_each_pair(const Payload& payload, const std::function<void(const std::string&, const Payload&)>& visit) {
  if (payload.items.size() == 2 && payload.items[0].kind == Payload::Kind::String)
    return visit(payload.items[0].text, payload.items[1]);
  for (const Payload& item : payload.items) for_each_pair(item, visit);
}

Shape sizes_in(const Payload& list) {
  Shape sizes;
  for (const Payload& size : list.items) sizes.push_back(parse_integer(size.span.text()).value_or(-1));
  return sizes;
}

class Parser {
 public:
  Parser(const Source& source, size_t start, Module& module, Layout* layout = nullptr)
      : cursor_(source, start), module_(module), layout_(layout) {}

  // program = "program" "(" version ")" [attributes] "{" function+ "}"
  void program() {
    cursor_.word();
    const Payload version = parse_payload(cursor_);
    if (layout_ && !version.items.empty()) layout_->version = version.items[0].span.text();
    metadata([&](std::string_view key, const Payload& payload) {
      if (key == "defaultFunctionName" && payload.items.size() == 1) module_.default_function = payload.items[0].text;
    });
    cursor_.expect('{');
    do {
      function();
    } while (!cursor_.accept('}'));
  }

 private:
  // attributes = "[" (NAME "=" type payload),* "]"
  void metadata(const std::function<void(std::string_view, const Payload&)>& visit) {
    if (!cursor_.accept('[')) return;
    cursor_.list(']', [&] {
      const Span key = cursor_.word();
      cursor_.expect('=');
      parse_type(cursor_, cursor_.word("a type"));
      visit(key.text(), parse_payload(cursor_));
    });
  }

  // function = "func" NAME "<" opset ">" "(" declaration,* ")" [attributes] body ";"
  void function() {
    if (const Span word = cursor_.word("`func`"); word.text() != "func") throw bad_input("expected `func`").at(word);
    const Span name = cursor_.word();
    if (module_.find_function(name.text())) throw bad_input("{} is defined twice", name.text()).at(name);
    function_ =
        &module_.functions.emplace_back(Function{.name = std::string(name.text()), .dialect = "mil", .span = name});
    opset_ = kOpsetIfLost;
    if (layout_) layout_->opsets[function_->name] = fmt::format("ios{}", opset_);
    if (cursor_.accept('<')) {
      const Span tag = cursor_.word("an opset");
      const int64_t version = tag.text().starts_with("ios") ? parse_integer(tag.text().substr(3)).value_or(0) : 0;
      if (version < 15) throw bad_input("expected an opset such as ios18").at(tag);
      opset_ = static_cast<int>(std::min<int64_t>(version, 18));
      if (layout_) layout_->opsets[function_->name] = tag.text();
      cursor_.expect('>');
    }
    function_->body = block();
    cursor_.accept(';');
  }

  void note_inputs(std::string_view key, const Payload& payload) {
    for_each_pair(payload, [&](const std::string& name, const Payload& value) {
      if (key == "CoreML_InputDefaultValues")
        function_->default_values[name] = parse_real(value.span.text()).value_or(0);
      if (key == "FlexibleShapeInformation") note_shapes(name, value);
    });
  }

  void note_shapes(const std::string& kind, const Payload& by_input) {
    for_each_pair(by_input, [&](const std::string& name, const Payload& value) {
      if (kind == "EnumeratedShapes") return note_shapes("choice", value);  // `name` is that of a set of shapes
      if (kind == "choice") function_->flexible_shapes[name].choices.push_back(sizes_in(value));
      if (kind == "DefaultShapes") function_->flexible_shapes[name].usual = sizes_in(value);
      for (size_t axis = 0; kind == "RangeDims" && axis < value.items.size(); ++axis) {
        const Shape range = sizes_in(value.items[axis]);
        if (range.size() != 2) throw bad_input("expected a lower and an upper bound").at(value.items[axis].span);
        function_->flexible_shapes[name].least.push_back(range[0]);
        function_->flexible_shapes[name].most.push_back(range[1]);
      }
    });
  }

  // block = "(" declaration,* ")" [attributes] "{" statement* "}" "->" "(" NAME,* ")"
  Region block() {
    const Nesting nesting(cursor_.depth, cursor_.here());
    const size_t scope = names_.open();
    Region region;
    cursor_.expect('(');
    cursor_.list(')', [&] { region.parameters.push_back(declaration(cursor_.word("a type"))); });
    define(region.parameters);
    metadata([&](std::string_view key, const Payload& payload) { note_inputs(key, payload); });
    cursor_.expect('{');
    while (!cursor_.accept('}')) region.nodes.push_back(statement());
    cursor_.expect('-');
    cursor_.expect('>');
    cursor_.expect('(');
    cursor_.list(')', [&] { region.results.push_back(variable(cursor_.word())); });
    names_.close(scope);
    return region;
  }

  // declaration = type NAME
  int declaration(const Span& first_word) {
    Type type = parse_type(cursor_, first_word);
    if (type.kind == Type::Kind::Any && first_word.text() == "tensor") type.kind = Type::Kind::Lost;
    const Span spelled = cursor_.since(first_word);
    const Span name = cursor_.word();
    if (layout_) layout_->types[name.begin] = spelled;
    function_->variables.push_back({std::string(name.text()), std::move(type), name});
    return static_cast<int>(function_->variables.size()) - 1;
  }

  void define(const std::vector<int>& variables) {
    for (const int id : variables) names_.define(function_->variables[id].span.text(), id);
  }

  Arg variable(const Span& name) const {
    const int* id = names_.find(name.text());
    if (!id) throw bad_input("`{}` is not defined", name.text()).at(name);
    return Arg::variable(*id);
  }

  // statement = [declaration,+ "="] OP "(" operand,* ")" ["[" operand,* "]"] block* ";"
  Node statement() {
    Node node{.opset = opset_};
    const Span start = cursor_.here();
    const bool bracketed = cursor_.accept('(');
    Span op = cursor_.word("a statement or `}`");
    if (cursor_.peek() != '(') {
      node.results.push_back(declaration(op));
      while (cursor_.accept(',')) node.results.push_back(declaration(cursor_.word("a type")));
      if (bracketed) cursor_.expect(')');
      cursor_.expect('=');
      op = cursor_.word("an op");
    }
    node.callee = op.text();
    std::vector<Operand> attributes;
    cursor_.expect('(');
    cursor_.list(')', [&] { node.operands.push_back(operand(node)); });
    node.span = (node.results.empty() ? op : function_->variables[node.results[0]].span).to(cursor_.since(op));
    if (cursor_.accept('[')) cursor_.list(']', [&] { attributes.push_back(operand(node)); });
    while (cursor_.peek() == '(') node.regions.push_back(block());
    cursor_.expect(';');
    if (layout_) layout_->statements[node.span.begin] = cursor_.since(start);
    define(node.results);
    interpret(node, std::move(attributes));
    return node;
  }

  // operand = NAME "=" argument
  Operand operand(const Node& node) {
    std::string key(cursor_.word().text());
    cursor_.expect('=');
    Arg arg = argument(node, key);
    return {std::move(key), std::move(arg)};
  }

  // argument = NAME | type payload | "(" argument,* ")"
  Arg argument(const Node& node, const std::string& key) {
    const Nesting nesting(cursor_.depth, cursor_.here());
    if (cursor_.accept('(')) {
      Arg tuple{.kind = Arg::Kind::Tuple};
      cursor_.list(')', [&] { tuple.items.push_back(argument(node, key)); });
      return tuple;
    }
    const Span word = cursor_.word("an operand");
    if (cursor_.peek() != '(' && cursor_.peek() != '<') return variable(word);
    const Type type = parse_type(cursor_, word);
    const Span spelled = cursor_.since(word);
    const Payload payload = parse_payload(cursor_);
    const std::string& owner = node.results.empty() ? node.callee : function_->variables[node.results[0]].name;
    Arg arg = to_arg(type, payload, key == "val" || key == "name" ? owner : owner + "." + key, module_);
    const bool is_blob = arg.kind == Arg::Kind::Constant && module_.constants[arg.id].kind == Constant::Kind::Blob;
    if (layout_) layout_->literals[word.begin] = {key, spelled, payload.span, arg, is_blob};
    return arg;
  }

  void interpret(Node& node, std::vector<Operand> attributes) {
    if (!node.results.empty()) node.label = function_->variables[node.results[0]].name;
    for (const Operand& attribute : attributes) {
      if (const auto* label = attribute.arg.value.get<std::string>(); label && attribute.name == "name")
        node.label = *label;
    }
    // An op that lists the operand `->` is told the declared type of its result.
    if (const auto dtype = node.results.empty() ? std::nullopt : function_->variables[node.results[0]].type.dtype)
      attributes.push_back({"->", Arg::literal(std::string(name_of(*dtype)))});
    if (!bind_op(node, "mil", std::move(attributes)))
      return module_.unsupported.push_back({function_->name, node.callee, node.span});
    const size_t blocks = node.kind == Node::Kind::Branch || node.kind == Node::Kind::Loop ? 2 : 0;
    if (node.regions.size() != blocks) throw bad_input("{} takes {} blocks", node.callee, blocks).at(node.span);
    if (Arg& first = node.operands[0].arg; node.kind == Node::Kind::Loop && first.kind != Arg::Kind::Tuple)
      first = {.kind = Arg::Kind::Tuple, .items = {first}};
    // No op computes a string but classify, whose label is held as its bytes.
    for (const int id : node.results) {
      Type& type = function_->variables[id].type;
      if (node.kind == Node::Kind::Op && type.kind == Type::Kind::String) type = {};
    }
  }

  Cursor cursor_;
  Module& module_;
  Layout* layout_;
  Function* function_ = nullptr;
  int opset_ = 0;
  Scopes<int> names_;
};

}  // namespace

std::optional<size_t> find_program(std::string_view text) {
  for (size_t at = text.find("program"); at != std::string_view::npos; at = text.find("program", at + 1)) {
    std::string head(text.substr(at + 7, 80));
    std::erase_if(head, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
    const size_t close = head.find(')');
    if (head.starts_with('(') && close != std::string::npos && parse_real(head.substr(1, close - 1)) &&
        (head[close + 1] == '[' || head[close + 1] == '{' || head.substr(close + 1, 2) == "\\n")) {
      return at;
    }
  }
  return std::nullopt;
}

void parse(const Source& source, size_t start, Module& module) { Parser(source, start, module).program(); }

Layout layout_of(const Source& source) {
  Module module;
  Layout layout;
  Parser(source, find_program(source.text).value_or(0), module, &layout).program();
  return layout;
}

}  // namespace assay::mil
