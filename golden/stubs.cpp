#include "golden/stubs.h"

#include <algorithm>

#include "golden/session.h"
#include "interp/entry.h"
#include "ir/error.h"
#include "parsers/load.h"
#include "parsers/nesting.h"

namespace assay {
namespace {

using Strings = std::vector<std::string>;

std::string joined(const Strings& items) { return listed(items, SIZE_MAX); }

bool is_one_of(const std::string& word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// The ops that a name lists: "fused_relax_permute_dims_relax_matmul1_cublas" gives permute and matmul.
Strings words_of(const std::string& name) {
  Strings words(1);
  for (const char c : name) {
    if (c == '_' || c == '.') words.emplace_back();
    if (c >= 'a' && c <= 'z') words.back() += c;
  }
  std::erase_if(words, [](const std::string& word) {
    return is_one_of(word, {"", "fused", "relax", "nn", "cublas", "cutlass", "dims", "norm"});
  });
  return words;
}

class Stub {
 public:
  explicit Stub(const MissingCallee& callee) : callee_(callee), symbols_(callee.caller->symbols) {
    const Node& call = *callee.call;
    for (const Operand& operand : call.operands) operands_.push_back(declared_type(*callee.caller, operand.arg));
    tensor_count_ = operands_.size();
    if (call.trailing) operands_.push_back(declared_type(*callee.caller, *call.trailing));
    result_ = call.destination.value_or(callee.caller->variables[call.results[0]].type);
    identifier_ = call.callee;
    std::ranges::replace_if(identifier_, [](char c) { return !is_name_character(c) || c < 0; }, '_');
    if (identifier_.empty() || is_digit(identifier_[0])) identifier_.insert(0, "_");
  }

  std::string text() const {
    for (const Draft& draft : drafts()) {
      if (draft.used == tensor_count_ && fits(function("return " + draft.value))) {
        return function("# REVIEW: proposed from the name and the shapes alone." + draft.doubts + "\n        return " +
                        draft.value);
      }
    }
    return function("# TODO: the name and the shapes suggest no body.\n        ...");
  }

 private:
  // The name's words applied so far.
  struct Draft {
    std::string value;
    size_t used = 1;  // operands
    std::string doubts;
  };

  std::string sizes(const Type& type, bool quoted) const {
    Strings dims;
    for (const Dim& dim : type.dims.value_or(std::vector<Dim>())) {
      dims.push_back(!dim.expr ? std::to_string(dim.size)
                               : fmt::format("{1}{0}{1}", to_string(*dim.expr, symbols_), quoted ? "\"" : ""));
    }
    return joined(dims);
  }

  std::string spelled(const Type& type) const {
    const bool is_sized = type.dims && std::ranges::none_of(*type.dims, &Dim::is_unknown);
    const std::string_view dtype = type.dtype ? name_of(*type.dtype) : "void";
    Strings elements;
    for (const Type& element : type.elements) elements.push_back(spelled(element));
    switch (type.kind) {
      case Type::Kind::Tensor:
        return is_sized ? fmt::format("R.Tensor(({}{}), \"{}\")", sizes(type, true), type.dims->size() == 1 ? "," : "",
                                      dtype)
                        : fmt::format("R.Tensor(dtype=\"{}\")", dtype);
      case Type::Kind::Shape: return is_sized ? fmt::format("R.Shape([{}])", sizes(type, true)) : "R.Shape";
      case Type::Kind::Scalar: return fmt::format("R.Prim(\"{}\")", dtype);
      case Type::Kind::Tuple: return fmt::format("R.Tuple({})", joined(elements));
      default: return "R.Object";
    }
  }

  Strings symbol_names() const {
    Type all{.kind = Type::Kind::Tuple, .elements = operands_};
    all.elements.push_back(result_);
    Strings names = Symbols(symbols_).open_symbols(all);
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
    return names;
  }

  std::string function(const std::string& body) const {
    Strings parameters;
    for (const Type& type : operands_) parameters.push_back(fmt::format("x{}: {}", parameters.size(), spelled(type)));
    std::string text =
        fmt::format("    @R.function\n    def {}({}) -> {}:\n", identifier_, joined(parameters), spelled(result_));
    if (identifier_ != callee_.call->callee) {
      std::string escaped;
      for (const char c : callee_.call->callee)
        escaped += c == '\n' ? "\\n" : c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
      text += fmt::format("        R.func_attr({{\"global_symbol\": \"{}\"}})\n", printable(escaped));
    }
    for (const std::string& name : symbol_names()) text += fmt::format("        {} = T.int64()\n", name);
    return text + "        " + body + "\n";
  }

  // Whether the function passes the interpreter's own check of types.
  bool fits(const std::string& function) const {
    RunOptions options{.seed = 0};
    for (const std::string& name : symbol_names())
      options.dims.push_back(fmt::format("{}={}", name, 101 + 2 * options.dims.size()));
    try {
      const Session checked(options, parse_module({{"stub", function}}));
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  std::vector<Draft> drafts() const {
    const Strings words = words_of(callee_.call->callee);
    if (words.empty() || tensor_count_ == 0 || words.size() > kMostWords) return {};
    std::vector<Draft> drafts = {{"x0"}};
    for (size_t i = 0; i < words.size(); ++i) {
      const bool transposes =
          is_one_of(words[i], {"permute", "nt"}) && i + 1 < words.size() && words[i + 1] == "matmul";
      std::vector<Draft> next;
      for (const Draft& draft : drafts)
        std::ranges::move(transposes ? transposed_products(draft) : steps(draft, words[i]), std::back_inserter(next));
      drafts = std::move(next);
      i += transposes ? 1 : 0;
    }
    return drafts;
  }

  std::string swapped(size_t operand) const {
    const size_t rank = operand < operands_.size() && operands_[operand].dims ? operands_[operand].dims->size() : 0;
    Strings axes;
    for (size_t axis = 0; axis < rank; ++axis) axes.push_back(std::to_string(axis));
    if (rank >= 2) std::swap(axes[rank - 1], axes[rank - 2]);
    return fmt::format("R.permute_dims(x{}, [{}])", operand, joined(axes));
  }

  std::vector<Draft> transposed_products(const Draft& draft) const {
    const std::string doubts = draft.doubts + " This sums in float32.";
    return {{fmt::format("R.matmul(x1, {})", swapped(0)), 2, doubts},
            {fmt::format("R.matmul(x0, {})", swapped(1)), 2, doubts}};
  }

  // The ways in which one more word could be applied.
  std::vector<Draft> steps(const Draft& draft, const std::string& word) const {
    const auto apply = [&](const std::string& op, const std::string& rest, size_t operands,
                           const std::string& doubt = "") {
      const std::string second = operands > 0 ? fmt::format(", x{}", draft.used) : "";
      return Draft{fmt::format("R.{}({}{}{})", op, draft.value, second, rest), draft.used + operands,
                   draft.doubts + doubt};
    };
    if (is_one_of(word, {"reshape", "squeeze", "flatten"})) {
      if (draft.value.starts_with("R.reshape(")) return {draft};
      return {apply("reshape", fmt::format(", R.shape([{}])", sizes(result_, false)), 0)};
    }
    if (is_one_of(word, {"transpose", "permute"})) {
      const std::string doubt = " Other orders of the axes may fit too.";
      return {apply("permute_dims", ", [0, 2, 1, 3]", 0, doubt), apply("permute_dims", ", [0, 2, 1]", 0, doubt),
              apply("permute_dims", "", 0, doubt)};
    }
    if (is_one_of(word, {"add", "subtract", "multiply", "divide", "maximum", "minimum"})) return {apply(word, "", 1)};
    if (is_one_of(word, {"exp", "sqrt", "sigmoid", "tanh"})) return {apply(word, "", 0)};
    if (is_one_of(word, {"relu", "silu", "softmax"})) return {apply("nn." + word, "", 0)};
    if (word == "matmul") return {apply(word, "", 1, " This sums in float32.")};
    if (word == "take") return {apply(word, ", axis=0", 1)};
    if (word == "rms") return {apply("nn.rms_norm", ", axes=[-1], epsilon=1e-5", 1, " The epsilon is a guess.")};
    if (is_one_of(word, {"cast", "astype"}) && result_.dtype)
      return {apply("astype", fmt::format(", \"{}\"", name_of(*result_.dtype)), 0)};
    std::vector<Draft> splits;
    for (size_t axis = 0; word == "split" && !result_.elements.empty() && axis < kMostWords; ++axis) {
      Strings cuts;
      int64_t position = 0;
      for (const Type& part : result_.elements) {
        if (part.dims && axis < part.dims->size()) cuts.push_back(std::to_string(position += (*part.dims)[axis].size));
      }
      if (!cuts.empty())
        splits.push_back(apply(word, fmt::format(", [{}], axis={}", joined({cuts.begin(), cuts.end() - 1}), axis), 0));
    }
    return splits;
  }

  static constexpr size_t kMostWords = 6;

  const MissingCallee& callee_;
  const std::vector<Symbol>& symbols_;
  std::vector<Type> operands_;
  size_t tensor_count_ = 0;
  Type result_;
  std::string identifier_;
};

}  // namespace

std::string stubs_for(const Module& module) {
  std::string text =
      "# Definitions for `assay run --link`. Review each body: a name does not say what a kernel computes.\n"
      "# A function whose body is `...` still counts as missing. Any function may be a @T.prim_func instead.\n"
      "from tvm.script import ir as I\nfrom tvm.script import relax as R\nfrom tvm.script import tir as T\n\n\n"
      "@I.ir_module\nclass Module:\n";
  const std::vector<MissingCallee> missing = missing_callees(module);
  for (const MissingCallee& callee : missing) text += (&callee == missing.data() ? "" : "\n") + Stub(callee).text();
  return missing.empty() ? text + "    pass  # the dump defines everything that it calls\n" : text;
}

}  // namespace assay
