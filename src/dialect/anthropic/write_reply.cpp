#include "dialect/anthropic/dialect.hpp"
#include "dialect/common/claude.hpp"
#include "dialect/common/signature.hpp"
#include "dialect/common/write_error.hpp"
#include "dialect/common/writing.hpp"

namespace backstop::dialect::anthropic {
namespace {

// Claude's own blocks are all kept, so that their numbers stay as they were.
template <class PartOrEvent>
bool opens_block(const PartOrEvent& part, PartKind kind, Id origin) {
  if (kind == PartKind::opaque) return origin == Id::anthropic && !part.text.empty();
  return origin == Id::anthropic || kind == PartKind::call || !part.text.empty() ||
         (kind == PartKind::reasoning && !part.signature.empty());
}

// This API has no block for a picture that the model made.
template <class PartOrEvent>
std::string as_markdown(const PartOrEvent& media) {
  return concat({"![](", url_of({.type = media.name, .data = media.text}), ")"});
}

// Whole, or as a stream starts it.
void write_block(json::Writer& out, const Part& part, Id origin, bool whole) {
  if (part.kind == PartKind::opaque) {
    out.raw(part.text);
    return;
  }
  out.begin_object().key("type");
  if (part.kind == PartKind::call) {
    const bool keeps_id = origin == Id::anthropic && !part.id.empty();
    out.string("tool_use")
        .key("id")
        .string(keeps_id ? part.id : portable_call_id(part.id))
        .key("name")
        .string(part.name);
    write_arguments(out.key("input"), whole ? part.text : std::string_view());
    write_call_signature(out, Id::anthropic, origin, part.signature);
  } else if (part.kind != PartKind::reasoning) {
    const std::string_view text = whole ? part.text : std::string_view();
    out.string("text").key("text").string(whole && part.kind == PartKind::media ? as_markdown(part) : text);
  } else if (part.name == redacted_reasoning) {
    out.string("redacted_thinking")
        .key("data")
        .string(signature_for(Id::anthropic, signature_of(part, origin)));
  } else {
    out.string("thinking").key("thinking").string(whole ? part.text : std::string_view());
    out.key("signature").string(whole ? signature_for(Id::anthropic, signature_of(part, origin)) : "");
  }
  out.end_object();
}

void write_stop_reason(json::Writer& out, const Choice& choice, Id origin) {
  Finish finish = choice.finish;
  // Only Claude's own pause can be resumed by the caller.
  if (finish == Finish::paused || finish == Finish::repetition) finish = Finish::length;
  if (finish == Finish::filtered) finish = Finish::refusal;
  const bool keeps_word = origin == Id::anthropic && !choice.native_finish.empty() &&
                          look_up(stop_reasons, choice.native_finish, Finish::unknown) == choice.finish;
  out.key("stop_reason").string(keeps_word ? choice.native_finish : name_in(stop_reasons, finish, "error"));
  out.key("stop_sequence").null();
}

void write_usage(json::Writer& out, const Usage& usage) {
  // Some providers report more cached tokens than input, and the three counts here must add up to the input.
  const std::int64_t read = std::min(usage.cached, usage.input);
  const std::int64_t written = std::min(usage.cache_written, usage.input - read);
  out.key("usage").begin_object().key("input_tokens").integer(usage.input - read - written);
  out.key("cache_creation_input_tokens").integer(written).key("cache_read_input_tokens").integer(read);
  out.key("output_tokens").integer(usage.output).end_object();
}

// Up to the items of its content.
json::Writer& begin_message(json::Writer& out, const Reply& reply, const RequestView& request) {
  out.begin_object()
      .key("id")
      .string(reply.id.empty() ? invented_id("msg") : reply.id)
      .key("type")
      .string("message");
  out.key("role").string("assistant").key("model").string(first_known(reply.model, request.model));
  return out.key("content").begin_array();
}

// One block is open at a time. A delta that returns to an earlier part opens a new block.
class MessageStreamWriter final : public StreamWriter {
 public:
  explicit MessageStreamWriter(const RequestView& request) : request_(request) {}

  void write(const Event& event, Id origin, std::string& out) override {
    if (event.choice != 0) return;
    if (event.kind != Event::Kind::delta && event.kind != Event::Kind::part_end) seen_.apply(event);
    if (!std::exchange(started_, true)) write_start(out);
    if (event.kind == Event::Kind::delta) {
      write_delta(event, origin, out);
    } else if (event.kind == Event::Kind::part_end && open_part_ == event.part) {
      close_block(out);
    } else if (event.kind == Event::Kind::finish) {
      close_block(out);
      write_finish(origin, out);
    } else if (event.kind == Event::Kind::end) {
      SseObject(out, "message_stop").finish();
    }
  }

  void relay(const Frame& frame, std::string& out) override { relay_named(frame, out); }
  void end_relay(std::string& /*out*/) override {}

  void take_over(const Reply& sent) override {
    started_ = true;
    if (sent.choices.empty() || sent.choices.front().parts.empty()) return;
    const std::vector<Part>& parts = sent.choices.front().parts;
    index_ = std::ssize(parts);
    if (parts.back().ended) return;
    open_part_ = static_cast<std::size_t>(--index_);
    open_ = {.kind = parts.back().kind, .name = parts.back().name};
  }

  void salvage(json::Value frame) override { keep_object(frame["usage"], providers_usage_); }
  void keep_alive(std::string& out) override { SseObject(out, "ping").finish(); }

  bool fail(const ErrorReply& error, std::string& out) override {
    append_sse(out, "error", error_body(Id::anthropic, error));
    return true;
  }

 private:
  void write_start(std::string& out) {
    SseObject start(out, "message_start");
    begin_message(start.key("message"), seen_, request_)
        .end_array()
        .key("stop_reason")
        .null()
        .key("stop_sequence")
        .null();
    write_usage(start, seen_.usage);
    start.end_object();
    start.finish();
  }

  void write_finish(Id origin, std::string& out) const {
    SseObject delta(out, "message_delta");
    write_stop_reason(delta.key("delta").begin_object(), seen_.choices.front(), origin);
    delta.end_object();
    if (providers_usage_.empty()) {
      write_usage(delta, seen_.usage);
    } else {
      delta.key("usage").raw(providers_usage_);
    }
    delta.finish();
  }

  void write_delta(const Event& event, Id origin, std::string& out) {
    const PartKind kind = event.part_kind;
    if (open_part_ != event.part) {
      if (!opens_block(event, kind, origin)) return;
      close_block(out);
      open_part_ = event.part;
      open_origin_ = origin;
      open_ = {kind, kind == PartKind::opaque ? std::string(event.text) : "", std::string(event.id),
               std::string(event.name), std::string(event.signature)};
      SseObject start(out, "content_block_start");
      write_block(start.key("index").integer(index_).key("content_block"), open_, origin, false);
      start.finish();
    }
    if (!event.signature.empty()) open_.signature = event.signature;
    if (kind == PartKind::call) {
      write_piece("input_json_delta", "partial_json", event.text, out);
    } else if (kind == PartKind::reasoning) {
      write_piece("thinking_delta", "thinking", event.text, out);
    } else if (kind != PartKind::opaque) {
      write_piece("text_delta", "text", kind == PartKind::media ? as_markdown(event) : event.text, out);
    }
  }

  void write_piece(std::string_view type, std::string_view key, std::string_view text,
                   std::string& out) const {
    if (text.empty()) return;
    SseObject delta(out, "content_block_delta");
    delta.key("index").integer(index_).key("delta").begin_object().key("type").string(type).key(key).string(
        text);
    delta.end_object();
    delta.finish();
  }

  void close_block(std::string& out) {
    if (!std::exchange(open_part_, std::nullopt)) return;
    if (open_.kind == PartKind::reasoning && open_.name != redacted_reasoning) {
      write_piece("signature_delta", "signature",
                  signature_for(Id::anthropic, signature_of(open_, open_origin_)), out);
    }
    SseObject stop(out, "content_block_stop");
    stop.key("index").integer(index_++);
    stop.finish();
  }

  const RequestView& request_;
  Reply seen_;  // all but the content
  bool started_ = false;
  std::int64_t index_ = 0;  // of the open block, or else of the next
  std::optional<std::size_t> open_part_;
  Part open_;
  Id open_origin_ = Id::anthropic;
  std::string providers_usage_;
};

}  // namespace

std::string Dialect::write_reply(const Reply& reply, const RequestView& request) const {
  static const Choice nothing;
  const Choice& choice = reply.choices.empty() ? nothing : reply.choices.front();
  std::string body;
  json::Writer out(body);
  begin_message(out, reply, request);
  for (const Part& part : choice.parts) {
    if (opens_block(part, part.kind, reply.origin)) write_block(out, part, reply.origin, true);
  }
  write_stop_reason(out.end_array(), choice, reply.origin);
  write_usage(out, reply.usage);
  out.end_object();
  return body;
}

std::unique_ptr<StreamWriter> Dialect::make_stream_writer(const RequestView& request) const {
  return std::make_unique<MessageStreamWriter>(request);
}

std::string Dialect::write_error(const ErrorReply& error) const { return error_body(Id::anthropic, error); }

}  // namespace backstop::dialect::anthropic
