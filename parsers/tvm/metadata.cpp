#include "parsers/tvm/metadata.h"

#include <modp_b64.h>

#include "io/archive.h"
#include "io/json.h"
#include "ir/numerals.h"

namespace assay::tvm {
namespace {

constexpr std::string_view kCall = "load_json(";
constexpr std::string_view kQuotes = "\"\"\"";

std::string unescaped(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_escape = text[i] == '\\' && i + 1 < text.size();
    const char c = text[is_escape ? ++i : i];
    plain += is_escape && (c == 'n' || c == 'r' || c == 't') ? ' ' : c;
  }
  return plain;
}

Tensor decoded(const Json& base64) {
  const auto& text = base64.get_ref<const std::string&>();
  MappedFile record{"a constant in the metadata", allocate_bytes(modp_b64_decode_len(std::ssize(text)))};
  const size_t size = modp_b64_decode(reinterpret_cast<char*>(record.bytes.get()), text.data(), text.size());
  if (size == SIZE_MAX) throw bad_input("a constant in the metadata is not base64");
  record.size = static_cast<int64_t>(size);
  return read_tensor_record(record);
}

// Up to v0.21: nodes have attributes that are all strings, and the tensors are in a list of their own.
Metadata read_attribute_form(const Json& json) {
  const auto node = [&](const Json& number) -> const Json& { return json.at("nodes").at(number.get<size_t>()); };
  const Json& root = node(json.at("root"));
  Metadata metadata;
  for (size_t i = 0; i < root.at("keys").size(); ++i) {
    std::vector<Tensor>& tensors = metadata[root["keys"][i].get<std::string>()];
    for (const Json& number : node(root.at("data").at(i)).value("data", Json::array())) {
      const Json& entry = node(number);
      Tensor& tensor = tensors.emplace_back();
      if (!entry.at("type_key").get<std::string>().ends_with("Constant")) continue;
      const int64_t place = parse_integer(entry.at("attrs").at("data").get<std::string>()).value_or(-1);
      tensor = decoded(json.at("b64ndarrays").at(static_cast<size_t>(place)));
    }
  }
  return metadata;
}

// From v0.22: each node is a type and its data, and a tensor is a node.
Metadata read_graph_form(const Json& json) {
  const auto node = [&](const Json& number) -> const Json& { return json.at("nodes").at(number.get<size_t>()); };
  const Json& pairs = node(json.at("root_index")).at("data");
  Metadata metadata;
  for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
    std::vector<Tensor>& tensors = metadata[node(pairs.at(i)).at("data").get<std::string>()];
    for (const Json& number : node(pairs.at(i + 1)).at("data")) {
      const Json& entry = node(number);
      Tensor& tensor = tensors.emplace_back();
      if (entry.at("type").get<std::string>().find("Const") == std::string::npos) continue;
      const Json& value = node(entry.at("data").at(entry["data"].contains("value") ? "value" : "data"));
      if (value.at("type") == "ffi.Tensor" || value["type"] == "ffi.NDArray") tensor = decoded(value.at("data"));
    }
  }
  return metadata;
}

}  // namespace

std::optional<Metadata> read_metadata(const Span& text) {
  const std::string_view all = text.text();
  const size_t call = all.rfind(kCall);
  const size_t open = call == all.npos ? call : all.find_first_not_of(" \t\r\n", call + kCall.size());
  if (open == all.npos || !all.substr(open).starts_with(kQuotes)) return std::nullopt;
  const auto begin = static_cast<uint32_t>(text.begin + call);
  const Span place{text.source, begin, static_cast<uint32_t>(begin + kCall.size() - 1)};
  const size_t first = open + kQuotes.size();
  const size_t close = all.find(kQuotes, first);
  const Json json = Json::parse(close == all.npos ? "" : unescaped(all.substr(first, close - first)), nullptr, false);
  try {
    if (json.is_discarded()) throw bad_input("the metadata is cut short, or is not JSON");
    Metadata metadata;
    reading_json("the metadata",
                 [&] { metadata = json.contains("root_index") ? read_graph_form(json) : read_attribute_form(json); });
    return metadata;
  } catch (Error& error) {
    throw error.at(place);
  }
}

}  // namespace assay::tvm
