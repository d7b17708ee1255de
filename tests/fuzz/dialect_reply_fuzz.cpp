// Whatever a provider sends, its parts are numbered without gaps, and all that is assembled or written from
// it is JSON. The first byte picks the dialect. Each line is a frame (for Bedrock, after its name and a
// space).
#include <cstdint>
#include <cstdlib>

#include "backstop/dialect/dialect.hpp"
#include "backstop/dialect/providers_fields.hpp"

namespace backstop::dialect {
namespace {

void require_json_reply(std::string_view text) {
  if (!json::Document().parse(text, 1000)) std::abort();
}

void apply_in_order(const std::vector<Event>& events, Reply& reply) {
  for (const Event& event : events) {
    const std::size_t known =
        event.choice < reply.choices.size() ? reply.choices[event.choice].parts.size() : 0;
    if (event.kind == Event::Kind::delta && event.part > known) std::abort();
    const bool needs_part = event.kind == Event::Kind::part_end || event.kind == Event::Kind::restated;
    if (needs_part && event.part >= known) std::abort();
    reply.apply(event);
  }
}

void write_everywhere(const Reply& reply) {
  const RequestView request{.refers_to_items = true};
  for (const Id caller : {Id::openai_chat, Id::openai_responses, Id::gemini, Id::anthropic}) {
    require_json_reply(caller_dialect(caller).write_reply(reply, request));
    const auto writer = caller_dialect(caller).make_stream_writer(request);
    std::string out;
    for (std::size_t choice = 0; choice < reply.choices.size(); ++choice) {
      std::size_t index = 0;
      for (const Part& part : reply.choices[choice].parts) {
        writer->write(
            {Event::Kind::delta, choice, index++, part.kind, part.text, part.id, part.name, part.signature},
            reply.origin, out);
      }
      writer->write({.kind = Event::Kind::finish, .choice = choice, .finish = reply.choices[choice].finish},
                    reply.origin, out);
    }
    const auto reader = make_sse_reader();
    reader->feed(out);
    for (auto frame = *reader->next(); frame; frame = *reader->next()) require_json_reply(frame->data);
  }
}

void try_body(Id id, std::string_view text) {
  json::Document document;
  if (!document.parse(text)) return;
  std::vector<Event> events;
  const auto decoder = provider_dialect(id).make_decoder();
  if (decoder->read_body(document.root(), events)) return;
  Reply reply{.origin = id};
  apply_in_order(events, reply);
  if (reply.choices.empty()) std::abort();
  write_everywhere(reply);
  if (id != Id::bedrock)
    require_json_reply(with_providers_fields(caller_dialect(id).write_reply(reply, {}), text));
}

void try_stream(Id id, std::string_view text) {
  const auto decoder = provider_dialect(id).make_decoder();
  const auto assembler = id == Id::bedrock ? nullptr : caller_dialect(id).make_assembler();
  Reply reply{.origin = id};
  json::Document document;
  while (!text.empty()) {
    Frame frame{.data = text.substr(0, text.find('\n'))};
    text.remove_prefix(std::min(frame.data.size() + 1, text.size()));
    if (const std::size_t space = frame.data.find(' ');
        id == Id::bedrock && space != std::string_view::npos) {
      frame = {frame.data.substr(0, space), frame.data.substr(space + 1)};
    }
    static_cast<void>(document.parse(frame.data));
    std::vector<Event> events;
    if (decoder->read_frame(frame, document.root(), events)) return;
    apply_in_order(events, reply);
    if (assembler) assembler->add(frame, document.root());
  }
  if (!decoder->complete()) return;
  if (assembler) require_json_reply(assembler->body());
  write_everywhere(reply);
}

void try_error(std::string_view body) {
  const Failure failure = classify_error(400, body);
  require_json_reply(caller_dialect(Id::gemini).write_error({400, failure.code, failure.detail}));
  const Changes sent{.stream = true, .max_tokens = 16384, .limit_is_ours = true};
  const auto correction =
      correction_for(failure, {.format = Format::schema}, sent, true, [](const Quirks&) { return true; });
  if (correction && correction->quirks == sent.quirks) std::abort();
}

}  // namespace
}  // namespace backstop::dialect

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return 0;
  const std::string_view text(reinterpret_cast<const char*>(data) + 1, size - 1);
  const auto id = static_cast<backstop::dialect::Id>(data[0] % 6);
  if (data[0] % 6 == 5) {
    backstop::dialect::try_error(text);
  } else {
    backstop::dialect::try_body(id, text);
    backstop::dialect::try_stream(id, text);
  }
  return 0;
}
