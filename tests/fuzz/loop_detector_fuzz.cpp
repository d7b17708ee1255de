#include <cstdint>
#include <cstdlib>
#include <string>

#include "backstop/inspect/loop_detector.hpp"

// The input is four bytes of settings, then an opening and a unit to repeat, since a fuzzer seldom writes
// long repetitions by itself. The verdict must not depend on how the text is cut up.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-naming)
  using namespace backstop;
  if (size < 6) return 0;
  const std::string_view input(reinterpret_cast<const char*>(data) + 4, size - 4);
  const std::size_t opening = data[1] % input.size();
  std::string text(input.substr(0, opening));
  for (int copy = 0; text.size() < data[2] * std::size_t{80}; ++copy) {
    for (const char c : input.substr(opening)) text += c == '#' ? std::to_string(copy) : std::string(1, c);
  }

  json::Document schema;
  const auto root = schema.parse(R"({"maxItems":9,"items":{"$ref":"#"},"properties":{"a":{"anyOf":[
      {"minItems":900},{"maxLength":9},{"$ref":"#/properties/a"}]},"b":{"maxLength":9,"uniqueItems":true}}})");
  const inspect::LoopHints hints{static_cast<inspect::LoopHints::Channel>(data[0] % 3), *root};
  inspect::LoopDetector whole(hints);
  inspect::LoopDetector chunked(hints);
  const std::size_t chunk = data[3] + std::size_t{1};
  for (std::size_t at = 0; at < text.size(); at += chunk)
    chunked.feed(std::string_view(text).substr(at, chunk));
  whole.feed(text);
  if (chunked.loop() != whole.loop() || chunked.loop_at_limit() != whole.loop_at_limit()) std::abort();
  if (whole.loop() && !whole.loop_at_limit()) std::abort();
  return 0;
}
