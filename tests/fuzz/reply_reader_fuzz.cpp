// Whatever a provider sends, the reply can be read, normalized and judged. Whatever a model writes, no markup
// that becomes a call has been let through to a live stream. The first byte picks the dialect and the size of
// the pieces. Each line is a frame.
#include <cstdint>
#include <cstdlib>

#include "backstop/dialect/errors.hpp"
#include "backstop/inspect/call_markup.hpp"
#include "backstop/inspect/reply_reader.hpp"
#include "inspect/markup_reader.hpp"

namespace backstop::inspect {
namespace {

void try_reply(dialect::Id id, std::string_view text, const Expectation& expectation) {
  ReplyReader reader({.dialect = id, .assemble = !expectation.request->stream, .most_event_bytes = 1 << 20},
                     expectation, nullptr);
  reader.begin("text/event-stream");
  std::string bytes;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    append_sse(bytes, {}, line);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  if (reader.feed(bytes) || reader.finish()) return;
  amend(reader.reply(), inspect(reader.reply(), expectation).amendments);
}

void try_markup(std::string_view text, std::size_t piece_size, const Expectation& expectation) {
  CallMarkupWatch watch(expectation);
  std::size_t relayed = 0;
  for (std::size_t at = 0; at < text.size(); at += piece_size) {
    if (!watch.feed(text.substr(at, piece_size))) relayed = std::min(text.size(), at + piece_size);
  }
  const auto found = find_calls_in(text, expectation);
  if (found && found->start < relayed) std::abort();
}

}  // namespace
}  // namespace backstop::inspect

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace backstop;
  if (size == 0) return 0;
  const std::string_view text(reinterpret_cast<const char*>(data) + 1, size - 1);
  const dialect::RequestView request{.stream = data[0] % 8 < 4,
                                     .tools = {{.name = "weather"}, {.name = "a.b"}}};
  const inspect::Expectation expectation{.request = &request, .tools = {{}, {}}};
  inspect::try_reply(static_cast<dialect::Id>(data[0] % 4), text, expectation);
  inspect::try_markup(text, 1 + data[0] % 7, expectation);
  static_cast<void>(dialect::overflow_in(text));
  return 0;
}
