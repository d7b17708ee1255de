// The JSON tree accepts all that simdjson's validating parser does and nothing that it finds malformed, and
// reads the same keys and strings. Any string survives being written and read again.
#include <simdjson.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "backstop/core/json_escapes.hpp"
#include "backstop/core/json_writer.hpp"

namespace backstop::json {
namespace {

bool has_same_texts(Value ours, simdjson::dom::element theirs) {
  std::vector<std::pair<std::string_view, simdjson::dom::element>> children;
  if (theirs.is_object()) {
    for (const auto [key, value] : theirs.get_object().value_unsafe()) children.emplace_back(key, value);
  } else if (theirs.is_array()) {
    for (const auto item : theirs.get_array().value_unsafe()) children.emplace_back("", item);
  }
  const auto is_same = [](Value child, const auto& other) {
    return child.key() == other.first && has_same_texts(child, other.second);
  };
  return ours.str() == (theirs.is_string() ? theirs.get_string().value_unsafe() : "") &&
         std::equal(ours.begin(), ours.end(), children.begin(), children.end(), is_same);
}

}  // namespace
}  // namespace backstop::json

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace json = backstop::json;
  const auto require = [](bool holds) { holds ? void() : std::abort(); };
  std::string text(reinterpret_cast<const char*>(data), size);
  json::Document document;
  if (simdjson::validate_utf8(text)) require(document.parse(json::quote(text))->str() == text);
  // A document's own room for this lies in a pool, where the sanitizer would not see an overrun.
  std::vector<char> padded(size + 1 + json::padding);  // with the closing quote
  std::vector<char> room(padded.size());
  std::ranges::copy(text, padded.begin());
  require(json::unescape({padded.data(), size}, room.data()).size() <= size);

  constexpr std::size_t deepest = 2000;
  const auto root = document.parse(text, deepest);
  // JSON allows lone surrogates and numbers of any size; simdjson does not.
  json::replace_lone_surrogates(text);
  simdjson::dom::parser validating;
  simdjson::dom::element theirs;
  const auto verdict = validating.parse(text).get(theirs);
  const bool too_strict = verdict == simdjson::NUMBER_ERROR || verdict == simdjson::DEPTH_ERROR;
  require(root.has_value() == (verdict == simdjson::SUCCESS) || too_strict);
  if (!root) return 0;
  require(too_strict || json::has_same_texts(*root, theirs));
  std::string compact;
  json::Writer(compact).compact(*root);
  json::Document again;
  require(again.parse(compact, deepest) && again.root().node()->span == root->node()->span);
  return 0;
}
