// The JSON tree accepts all that simdjson's validating parser does and nothing that it finds malformed. Any
// string survives being written and read again.
#include <simdjson.h>

#include <cstdint>
#include <cstdlib>

#include "backstop/core/json_writer.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace json = backstop::json;
  const auto require = [](bool holds) { holds ? void() : std::abort(); };
  const std::string text(reinterpret_cast<const char*>(data), size);
  json::Document document;
  if (simdjson::validate_utf8(text)) require(document.parse(json::quote(text))->str() == text);

  constexpr std::size_t deepest = 2000;
  const auto root = document.parse(text, deepest);
  simdjson::dom::parser validating;
  const auto verdict = validating.parse(text).error();
  // JSON allows numbers of any size and lone surrogates; simdjson does not.
  const bool too_strict = verdict == simdjson::NUMBER_ERROR || verdict == simdjson::STRING_ERROR ||
                          verdict == simdjson::DEPTH_ERROR;
  require(root.has_value() == (verdict == simdjson::SUCCESS) || too_strict);
  if (!root) return 0;
  std::string compact;
  json::Writer(compact).compact(*root);
  json::Document again;
  require(again.parse(compact, deepest) && again.root().node()->span == root->node()->span);
  return 0;
}
