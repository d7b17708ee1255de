#include "dialect/common/signature.hpp"
#include "dialect/common/write_error.hpp"
#include "dialect/common/writing.hpp"
#include "dialect/gemini/dialect.hpp"
#include "dialect/gemini/fields.hpp"
#include "dialect/gemini/finish_reasons.hpp"

namespace backstop::dialect::gemini {
namespace {

template <class PartOrEvent>
bool is_written(const PartOrEvent& part, PartKind kind, Id origin) {
  if (kind == PartKind::opaque) return origin == Id::gemini && !part.text.empty();
  const bool keeps_signature = origin == Id::gemini || kind == PartKind::reasoning;
  return kind == PartKind::call || !part.text.empty() || (keeps_signature && !part.signature.empty());
}

template <class PartOrEvent>
void write_part(json::Writer& out, const PartOrEvent& part, PartKind kind, Id origin) {
  if (kind == PartKind::opaque) {
    out.raw(part.text);
    return;
  }
  std::string signature(origin == Id::gemini ? part.signature : "");
  out.begin_object();
  if (kind == PartKind::call) {
    out.key("functionCall").begin_object();
    if (!part.id.empty())
      out.key("id").string(origin == Id::gemini ? std::string(part.id) : portable_call_id(part.id));
    write_arguments(out.key("name").string(part.name).key("args"), part.text);
    out.end_object();
    if (origin != Id::gemini) {
      signature = part.signature.empty() ? placeholder_signature : wrap_signature({origin, part.signature});
    }
  } else if (kind == PartKind::media) {
    out.key("inlineData")
        .begin_object()
        .key("mimeType")
        .string(part.name)
        .key("data")
        .string(part.text)
        .end_object();
  } else {
    out.key("text").string(part.text);
  }
  if (kind == PartKind::reasoning) {
    out.key("thought").boolean(true);
    signature = signature_for(Id::gemini, signature_of(part, origin));
  }
  out.string_if("thoughtSignature", signature).end_object();
}

void write_finish(json::Writer& out, const Choice& choice, Id origin) {
  const bool keeps_word =
      origin == Id::gemini && look_up(finish_reasons, choice.native_finish, Finish::unknown) == choice.finish;
  // Only Gemini's own pause can be continued by the caller.
  const Finish finish =
      origin != Id::gemini && choice.finish == Finish::paused ? Finish::length : choice.finish;
  out.key("finishReason")
      .string(first_known(keeps_word ? choice.native_finish : std::string_view(),
                          name_in(finish_reasons, finish, "OTHER")));
  out.string_if("continuationToken", choice.continuation);
}

// Gemini says that a prompt was blocked by giving no candidates.
bool is_blocked_prompt(const Choice& choice, Id origin) {
  return origin == Id::gemini && choice.finish == Finish::refusal && choice.native_finish != "MODEL_ARMOR";
}

void write_block_reason(json::Writer& out, const Choice& choice) {
  out.key("promptFeedback")
      .begin_object()
      .key("blockReason")
      .string(first_known(choice.native_finish, "OTHER"));
  out.end_object();
}

void write_usage(json::Writer& out, const Usage& usage) {
  out.key("usageMetadata").begin_object().key("promptTokenCount").integer(usage.input);
  out.key("candidatesTokenCount").integer(std::max<std::int64_t>(usage.output - usage.reasoning, 0));
  out.key("totalTokenCount").integer(usage.input + usage.output);
  if (usage.cached > 0) out.key("cachedContentTokenCount").integer(usage.cached);
  if (usage.reasoning > 0) out.key("thoughtsTokenCount").integer(std::min(usage.reasoning, usage.output));
  out.end_object();
}

void write_identity(json::Writer& out, const Reply& reply, const RequestView& request) {
  out.string_if("modelVersion", first_known(reply.model, request.model)).string_if("responseId", reply.id);
}

json::Writer& begin_candidate(json::Writer& out) {
  return out.begin_object()
      .key("content")
      .begin_object()
      .key("role")
      .string("model")
      .key("parts")
      .begin_array();
}

class GeminiStreamWriter final : public StreamWriter {
 public:
  explicit GeminiStreamWriter(const RequestView& request) : request_(request) {}

  void write(const Event& event, Id origin, std::string& out) override {
    if (event.kind == Event::Kind::delta) {
      if (is_written(event, event.part_kind, origin)) write_delta(event, origin, out);
      return;
    }
    seen_.apply(event);
    if (event.kind == Event::Kind::finish) write_last_chunk(event.choice, origin, out);
    if (event.kind == Event::Kind::end) end_relay(out);
  }

  void relay(const Frame& frame, std::string& out) override {
    const std::string_view chunk = trim(frame.data);
    if (!chunk.starts_with('{')) return;  // [DONE] from a proxy on the way, on which Google's SDKs throw
    open_chunk(out);
    const std::size_t start = out.size();
    out += chunk.substr(1);
    // The SDKs read an event as one line, and in JSON a line break is only ever white space.
    if (contains(chunk, "\n")) {
      const auto is_break = [](char c) { return c == '\n' || c == '\r'; };
      std::replace_if(out.begin() + static_cast<std::ptrdiff_t>(start), out.end(), is_break, ' ');
    }
    close_chunk(out);
  }

  void end_relay(std::string& out) override {
    if (in_chunk_) relay({.data = "{}"}, out);
    if (request_.stream_as_array) out += has_chunks_ ? "]" : "[]";
  }

  void take_over(const Reply& sent) override {
    seen_.id = sent.id;
    seen_.model = sent.model;
  }

  void salvage(json::Value frame) override {
    keep_object(frame["usageMetadata"], providers_usage_);
    if (request_.choices == 1) keep_object(frame["candidates"].at(0)["groundingMetadata"], grounding_);
  }

  // White space inside the chunk to come. Some SDK of Google's raises on anything between two events, be it
  // a comment or a blank line, and an empty chunk makes the chat helpers throw the turn away.
  void keep_alive(std::string& out) override {
    open_chunk(out);
    out += ' ';
  }

  // LangChain and version 6 of the Vercel AI SDK ignore the event.
  bool fail(const ErrorReply& error, std::string& out) override {
    relay({.data = error_body(Id::gemini, error)}, out);
    return false;
  }

 private:
  // Up to its first member.
  void open_chunk(std::string& out) {
    if (std::exchange(in_chunk_, true)) return;
    if (request_.stream_as_array) {
      out += has_chunks_ ? ",\r\n{" : "[{";
    } else {
      out += "data: {";
    }
    has_chunks_ = true;
  }

  // After its closing brace.
  void close_chunk(std::string& out) {
    in_chunk_ = false;
    if (!request_.stream_as_array) out += "\r\n\r\n";
  }

  // Calls wait for the next chunk. The SDKs' chat helpers make a turn of each chunk, and Gemini wants
  // parallel calls in one turn, with nothing between them and their results.
  void write_delta(const Event& event, Id origin, std::string& out) {
    hold_for(event.choice, out);
    if (!held_.empty()) held_ += ',';
    json::Writer part(held_);
    write_part(part, event, event.part_kind, origin);
    if (event.part_kind != PartKind::call) write_held(out);
  }

  void hold_for(std::size_t choice, std::string& out) {
    if (choice != held_choice_ && !held_.empty()) write_held(out);
    held_choice_ = choice;
  }

  void write_held(std::string& out) {
    open_chunk(out);
    json::Writer chunk(out);
    begin_candidate(chunk.key("candidates").begin_array()).raw(held_).end_array().end_object();
    chunk.key("index").integer(static_cast<std::int64_t>(held_choice_)).end_object().end_array();
    write_identity(chunk, seen_, request_);
    chunk.end_object();
    close_chunk(out);
    held_.clear();
  }

  void write_last_chunk(std::size_t index, Id origin, std::string& out) {
    const Choice& choice = seen_.choices[index];
    hold_for(index, out);
    const std::string parts = std::exchange(held_, {});
    open_chunk(out);
    json::Writer chunk(out);
    if (is_blocked_prompt(choice, origin)) {
      write_block_reason(chunk, choice);
    } else {
      // Without a part, the SDKs' chat helpers would throw the whole turn away as invalid.
      begin_candidate(chunk.key("candidates").begin_array())
          .raw(first_known(parts, R"({"text":""})"))
          .end_array()
          .end_object();
      write_finish(chunk, choice, origin);
      if (!grounding_.empty()) chunk.key("groundingMetadata").raw(grounding_);
      chunk.key("index").integer(static_cast<std::int64_t>(index)).end_object().end_array();
    }
    if (providers_usage_.empty()) {
      write_usage(chunk, seen_.usage);
    } else {
      chunk.key("usageMetadata").raw(providers_usage_);
    }
    write_identity(chunk, seen_, request_);
    chunk.end_object();
    close_chunk(out);
  }

  const RequestView& request_;
  Reply seen_;  // all but the content
  bool has_chunks_ = false;
  bool in_chunk_ = false;
  std::string held_;  // parts, with commas between them
  std::size_t held_choice_ = 0;
  std::string providers_usage_;
  std::string grounding_;
};

}  // namespace

std::string Dialect::write_reply(const Reply& reply, const RequestView& request) const {
  std::string body;
  json::Writer out(body);
  out.begin_object();
  if (reply.choices.size() == 1 && is_blocked_prompt(reply.choices.front(), reply.origin)) {
    write_block_reason(out, reply.choices.front());
  } else {
    out.key("candidates").begin_array();
    std::int64_t index = 0;
    for (const Choice& choice : reply.choices) {
      begin_candidate(out);
      for (const Part& part : choice.parts) {
        if (is_written(part, part.kind, reply.origin)) write_part(out, part, part.kind, reply.origin);
      }
      write_finish(out.end_array().end_object(), choice, reply.origin);
      out.key("index").integer(index++).end_object();
    }
    out.end_array();
  }
  write_usage(out, reply.usage);
  write_identity(out, reply, request);
  out.end_object();
  return body;
}

std::unique_ptr<StreamWriter> Dialect::make_stream_writer(const RequestView& request) const {
  return std::make_unique<GeminiStreamWriter>(request);
}

std::string Dialect::write_error(const ErrorReply& error) const { return error_body(Id::gemini, error); }

}  // namespace backstop::dialect::gemini
