#include <bitset>
#include <map>

#include "backstop/core/json_splice.hpp"
#include "backstop/core/random.hpp"
#include "dialect/common/decoding.hpp"
#include "dialect/common/signature.hpp"
#include "dialect/common/words.hpp"
#include "dialect/common/write_error.hpp"
#include "dialect/common/writing.hpp"
#include "dialect/openai_chat/dialect.hpp"

namespace backstop::dialect::openai_chat {
namespace {

bool uses_legacy_functions(const RequestView& request) { return request.body["functions"].size() > 0; }

bool has_part(const Choice& choice, PartKind kind) {
  return std::ranges::find(choice.parts, kind, &Part::kind) != choice.parts.end();
}

std::string_view finish_reason_of(const Choice& choice, const RequestView& request) {
  switch (choice.finish) {
    case Finish::stop:
      return "stop";
    case Finish::tool_calls:
      return uses_legacy_functions(request) ? "function_call" : "tool_calls";
    case Finish::length:
    case Finish::context_full:
    case Finish::paused:
    case Finish::repetition:
      return "length";
    case Finish::refusal:
      return has_part(choice, PartKind::refusal) ? "stop" : "content_filter";
    case Finish::filtered:
      return "content_filter";
    default:
      return "error";
  }
}

void write_string_or_null(json::Writer& out, std::string_view text) {
  if (text.empty()) {
    out.null();
  } else {
    out.string(text);
  }
}

void write_head(json::Writer& out, std::string_view id, std::string_view object, std::string_view model) {
  out.key("id").string(id.empty() ? "chatcmpl-" + random_hex(24) : id).key("object").string(object);
  out.key("created").integer(unix_time()).key("model").string(model);
}

void write_usage(json::Writer& out, const Usage& usage) {
  out.key("usage").begin_object().key("prompt_tokens").integer(usage.input);
  out.key("completion_tokens").integer(usage.output).key("total_tokens").integer(usage.input + usage.output);
  out.key("prompt_tokens_details").begin_object().key("cached_tokens").integer(usage.cached);
  if (usage.cache_written > 0) out.key("cache_write_tokens").integer(usage.cache_written);
  out.end_object()
      .key("completion_tokens_details")
      .begin_object()
      .key("reasoning_tokens")
      .integer(usage.reasoning);
  out.end_object().end_object();
}

template <class PartOrEvent>
void write_function(json::Writer& out, const PartOrEvent& call) {
  out.begin_object()
      .key("name")
      .string(call.name)
      .key("arguments")
      .string(arguments_or_empty(call.text))
      .end_object();
}

// The members of a tool call.
template <class PartOrEvent>
void write_call(json::Writer& out, const PartOrEvent& call, Id origin, const RequestView& request) {
  const bool keeps_id = origin == Id::openai_chat && !call.id.empty();
  out.key("id").string(keeps_id ? std::string(call.id) : portable_call_id(call.id));
  if (const DeclaredCall declared = as_declared(call.name, call.text, request); declared.custom) {
    out.key("type").string("custom").key("custom").begin_object();
    out.key("name").string(declared.name).key("input").string(declared.input).end_object();
  } else {
    write_function(out.key("type").string("function").key("function"), call);
  }
  write_call_signature(out, Id::openai_chat, origin, call.signature);
}

void write_image(json::Writer& out, std::string_view type, std::string_view data) {
  out.begin_object().key("type").string("image_url").key("image_url").begin_object();
  out.key("url").string(url_of({.type = type, .data = data})).end_object().end_object();
}

struct Reasoning {
  const Part* part;
  Id origin;
};

// In OpenRouter's form, which agents that keep reasoning across turns already send back.
void write_reasoning_details(json::Writer& out, std::span<const Reasoning> all) {
  std::int64_t count = 0;
  for (const auto& [part, origin] : all) {
    if (origin == Id::openai_chat || (part->text.empty() && part->signature.empty())) continue;
    if (count == 0) out.key("reasoning_details").begin_array();
    out.begin_object().key("type").string("reasoning.text").key("index").integer(count++);
    out.key("text").string(part->text);
    out.key("signature").string(wrap_signature(signature_of(*part, origin))).end_object();
  }
  if (count > 0) out.end_array();
}

std::string joined(const Choice& choice, PartKind kind) {
  std::string text;
  for (const Part& part : choice.parts) {
    if (part.kind == kind) text += part.text;
  }
  return text;
}

void write_reply_message(json::Writer& out, const Choice& choice, Id origin, const RequestView& request) {
  const std::string text = joined(choice, PartKind::text);
  const std::string refusal = joined(choice, PartKind::refusal);
  const auto first_call = std::ranges::find(choice.parts, PartKind::call, &Part::kind);
  const bool has_calls = first_call != choice.parts.end();
  out.begin_object().key("role").string("assistant").key("content");
  if (has_calls || !refusal.empty()) {
    write_string_or_null(out, text);
  } else {
    out.string(text);
  }
  write_string_or_null(out.key("refusal"), refusal);
  out.string_if("reasoning_content", joined(choice, PartKind::reasoning));
  std::vector<Reasoning> reasoning;
  for (const Part& part : choice.parts) {
    if (part.kind == PartKind::reasoning) reasoning.push_back({&part, origin});
  }
  write_reasoning_details(out, reasoning);
  if (has_part(choice, PartKind::media)) {
    out.key("images").begin_array();
    for (const Part& part : choice.parts) {
      if (part.kind == PartKind::media) write_image(out, part.name, part.text);
    }
    out.end_array();
  }
  if (has_calls && uses_legacy_functions(request)) {
    write_function(out.key("function_call"), *first_call);
  } else if (has_calls) {
    out.key("tool_calls").begin_array();
    for (const Part& part : choice.parts) {
      if (part.kind != PartKind::call) continue;
      write_call(out.begin_object(), part, origin, request);
      out.end_object();
    }
    out.end_array();
  }
  out.end_object();
}

class ChatStreamWriter final : public StreamWriter {
 public:
  explicit ChatStreamWriter(const RequestView& request) : request_(request) {}

  void write(const Event& event, Id origin, std::string& out) override {
    if (head_.empty()) start(event.id, event.name);
    if (event.kind == Event::Kind::delta) {
      write_delta(event, origin, out);
    } else if (event.kind == Event::Kind::usage) {
      seen_.usage = event.usage;
    } else if (event.kind == Event::Kind::finish) {
      write_finish(event, out);
    } else if (event.kind == Event::Kind::end) {
      if (request_.wants_usage) write_usage_chunk(out);
      out += done;
    }
  }

  void relay(const Frame& frame, std::string& out) override {
    if (frame.data.starts_with("[DONE]")) {
      if (!std::exchange(relayed_done_, true)) out += done;
    } else if (contains(frame.data, calls_key_end) ||
               (relayed_calls_.any() && contains(frame.data, "\"stop\""))) {
      relay_with_true_finish(frame, out);
    } else {
      append_sse(out, frame.name, frame.data);
    }
  }

  void end_relay(std::string& out) override {
    if (!std::exchange(relayed_done_, true)) out += done;
  }

  void take_over(const Reply& sent) override {
    start(sent.id, sent.model);
    for (std::size_t choice = 0; choice < sent.choices.size(); ++choice) {
      opened_[choice] = !sent.choices[choice].parts.empty();
    }
  }

  void salvage(json::Value frame) override {
    keep_object(frame["usage"], providers_usage_);
    if (request_.choices != 1) return;
    // OpenRouter's signatures, without which a model may refuse the next turn.
    for (const json::Value detail : frame["choices"].at(0)["delta"]["reasoning_details"]) {
      if (!providers_details_.empty()) providers_details_ += ',';
      json::Writer(providers_details_).compact(detail);
    }
  }

  void keep_alive(std::string& out) override { out += ": keep-alive\n\n"; }

  bool fail(const ErrorReply& error, std::string& out) override {
    append_sse(out, {}, error_body(Id::openai_chat, error));
    return true;
  }

 private:
  // Of "tool_calls". Every event is searched for it, and a search stops at each match of its first byte.
  static constexpr std::string_view calls_key_end = "_calls\"";
  static constexpr std::string_view done = "data: [DONE]\n\n";

  void start(std::string_view id, std::string_view model) {
    SseObject head(head_);
    write_head(head, id, "chat.completion.chunk", first_known(model, request_.model));
    head.key("choices").begin_array();
  }

  void write_usage_chunk(std::string& out) const {
    out.append(head_).append("],");
    json::Writer tail(out);
    if (providers_usage_.empty()) {
      write_usage(tail, seen_.usage);
    } else {
      tail.key("usage").raw(providers_usage_);
    }
    out += "}\n\n";
  }

  // `fill` writes the members of the delta.
  template <class Fill>
  void write_chunk(std::size_t choice, std::string_view finish_reason, std::string& out, const Fill& fill) {
    out += head_;
    json::Writer chunk(out);
    chunk.begin_object().key("index").integer(static_cast<std::int64_t>(choice)).key("delta").begin_object();
    if (!opened_[choice]) chunk.key("role").string("assistant");
    opened_[choice] = true;
    fill(chunk);
    write_string_or_null(chunk.end_object().key("finish_reason"), finish_reason);
    out += "}]}\n\n";
  }

  void write_delta(const Event& event, Id origin, std::string& out) {
    const PartKind kind = event.part_kind;
    if (kind == PartKind::reasoning) reasoning_origins_.try_emplace({event.choice, event.part}, origin);
    if (kind == PartKind::reasoning || kind == PartKind::refusal) seen_.apply(event);
    if (kind == PartKind::opaque && origin != Id::openai_chat) return;
    if (event.text.empty() && kind != PartKind::call) return;
    write_chunk(event.choice, {}, out, [&](json::Writer& delta) {
      if (kind == PartKind::text) {
        delta.key("content").string(event.text);
      } else if (kind == PartKind::call) {
        write_call_delta(delta, event, origin);
      } else if (kind == PartKind::media) {
        write_image(delta.key("images").begin_array(), event.name, event.text);
        delta.end_array();
      } else if (kind == PartKind::opaque) {
        write_opaque_delta(delta, event);
      } else {
        delta.key(kind == PartKind::refusal ? "refusal" : "reasoning_content").string(event.text);
      }
    });
  }

  void write_call_delta(json::Writer& delta, const Event& event, Id origin) {
    if (uses_legacy_functions(request_)) {
      // That form has room for one call, and a second would be joined to the first.
      if (next_call(event.choice) == 0) write_function(delta.key("function_call"), event);
      return;
    }
    delta.key("tool_calls").begin_array().begin_object().key("index").integer(next_call(event.choice));
    write_call(delta, event, origin, request_);
    delta.end_object().end_array();
  }

  void write_opaque_delta(json::Writer& delta, const Event& event) {
    json::Document document;
    if (!document.parse(event.text)) return;
    json::Splice splice;
    for (const json::Value call : document.root()["tool_calls"]) {
      if (!call["index"]) splice.set(call, "index", std::to_string(next_call(event.choice)));
    }
    for (const json::Value member : document.root()) delta.key(member.key()).raw(splice.apply(member));
  }

  std::int64_t next_call(std::size_t choice) {
    if (calls_.size() <= choice) calls_.resize(choice + 1);
    return calls_[choice]++;
  }

  void write_finish(const Event& event, std::string& out) {
    seen_.apply(event);
    const Choice& choice = seen_.choices[event.choice];
    std::vector<Reasoning> reasoning;
    for (const auto& [place, origin] : reasoning_origins_) {
      if (place.first == event.choice) reasoning.push_back({&choice.parts[place.second], origin});
    }
    // All at once, since the SDKs' helpers keep only the last value of a field that they do not know.
    write_chunk(event.choice, finish_reason_of(choice, request_), out, [&](json::Writer& delta) {
      if (providers_details_.empty()) {
        write_reasoning_details(delta, reasoning);
      } else {
        delta.key("reasoning_details").begin_array().raw(providers_details_).end_array();
      }
    });
  }

  // Some servers end a turn of calls with "stop", on which an agent would not run them.
  void relay_with_true_finish(const Frame& frame, std::string& out) {
    json::Splice splice;
    if (document_.parse(frame.data)) {
      for (const json::Value choice : document_.root()["choices"]) {
        const std::size_t index = choice_index(choice["index"], 0).value_or(0);
        if (choice["delta"]["tool_calls"].size() > 0) relayed_calls_[index] = true;
        const json::Value reason = choice["finish_reason"];
        if (relayed_calls_[index] && reason.str() == "stop") splice.replace(reason, "\"tool_calls\"");
      }
    }
    append_sse(out, frame.name, splice.empty() ? frame.data : splice.apply(document_.root()));
  }

  const RequestView& request_;
  std::string head_;  // of every chunk, up to its first choice
  Reply seen_;        // reasoning, refusals and usage, which the last chunks need
  std::map<std::pair<std::size_t, std::size_t>, Id> reasoning_origins_;  // by choice and part
  std::string providers_usage_;
  std::string providers_details_;  // with commas between them
  std::vector<std::int64_t> calls_;
  std::bitset<most_choices> opened_;
  std::bitset<most_choices> relayed_calls_;
  bool relayed_done_ = false;
  json::Document document_;
};

}  // namespace

std::string Dialect::write_reply(const Reply& reply, const RequestView& request) const {
  std::string body;
  body.reserve(1024);
  json::Writer out(body);
  write_head(out.begin_object(), reply.id, "chat.completion", first_known(reply.model, request.model));
  out.key("choices").begin_array();
  std::int64_t index = 0;
  for (const Choice& choice : reply.choices) {
    out.begin_object().key("index").integer(index++);
    write_reply_message(out.key("message"), choice, reply.origin, request);
    out.key("logprobs").null().key("finish_reason").string(finish_reason_of(choice, request)).end_object();
  }
  write_usage(out.end_array(), reply.usage);
  out.end_object();
  return body;
}

std::unique_ptr<StreamWriter> Dialect::make_stream_writer(const RequestView& request) const {
  return std::make_unique<ChatStreamWriter>(request);
}

std::string Dialect::write_error(const ErrorReply& error) const { return error_body(Id::openai_chat, error); }

}  // namespace backstop::dialect::openai_chat
