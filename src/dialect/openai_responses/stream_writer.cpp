#include "dialect/common/words.hpp"
#include "dialect/common/write_error.hpp"
#include "dialect/common/writing.hpp"
#include "dialect/openai_responses/dialect.hpp"
#include "dialect/openai_responses/output.hpp"
#include "dialect/openai_responses/stowed_items.hpp"

namespace backstop::dialect::openai_responses {
namespace {

// The events that carry one kind of item's text.
struct TextEvents {
  std::string_view part;  // followed by .added and .done; a call has none
  std::string_view text;  // followed by .delta and .done
  std::string_view index_key;
  std::string_view text_key;
};

const TextEvents* text_events_of(PartKind kind) {
  static constexpr TextEvents text{"response.content_part", "response.output_text", "content_index", "text"};
  static constexpr TextEvents refusal{"response.content_part", "response.refusal", "content_index",
                                      "refusal"};
  static constexpr TextEvents call{"", "response.function_call_arguments", "", "arguments"};
  static constexpr TextEvents reasoning{"response.reasoning_summary_part", "response.reasoning_summary_text",
                                        "summary_index", "text"};
  switch (kind) {
    case PartKind::text:
      return &text;
    case PartKind::refusal:
      return &refusal;
    case PartKind::call:
      return &call;
    case PartKind::reasoning:
      return &reasoning;
    default:
      return nullptr;
  }
}

std::string response_id_in(const Frame& first) {
  json::Document document;
  static_cast<void>(document.parse(first.data));
  return response_id(document.root()["response"]["id"].str(), Id::openai_responses);
}

// One item is open at a time. A delta that returns to an earlier part opens a new item.
class ResponseStreamWriter final : public StreamWriter {
 public:
  explicit ResponseStreamWriter(const RequestView& request) : request_(request) {}

  void write(const Event& event, Id origin, std::string& out) override {
    if (event.choice != 0) return;
    const bool is_content = event.kind == Event::Kind::delta || event.kind == Event::Kind::part_end;
    if (!is_content || event.part_kind == PartKind::refusal) seen_.apply(event);
    if (!std::exchange(started_, true)) {
      id_ = response_id(seen_.id, origin);
      write_state("response.created", nullptr, out);
      write_state("response.in_progress", nullptr, out);
    }
    if (event.kind == Event::Kind::delta) {
      write_delta(event, origin, out);
    } else if (event.kind == Event::Kind::part_end && open_ && open_part_ == event.part) {
      close_item(out);
    } else if (event.kind == Event::Kind::finish) {
      const Choice& choice = seen_.choices.front();
      if (open_) open_->cut_off = !is_complete(choice);
      close_item(out);
      write_stowed(out);
      write_state(is_complete(choice) ? "response.completed" : "response.incomplete", &choice, out);
    }
  }

  void relay(const Frame& frame, std::string& out) override {
    ++sequence_;
    if (id_.empty()) id_ = response_id_in(frame);
    relay_named(frame, out);
  }

  void end_relay(std::string& /*out*/) override {}
  void keep_alive(std::string& out) override { out += ": keep-alive\n\n"; }

  // OpenAI documents the fields of `error` flat and sends them nested; its older SDKs raise only on the
  // nested form. Codex reads only `response.failed`.
  bool fail(const ErrorReply& error, std::string& out) override {
    json::Document document;
    static_cast<void>(document.parse(error_body(Id::openai_responses, error), deepest_error));
    const json::Value nested = document.root()["error"];
    SseObject event = begin("error", out);
    for (const std::string_view key : {"code", "message", "param"}) event.key(key).value(nested[key]);
    event.key("error").value(nested);
    event.finish();

    if (id_.empty()) id_ = invented_id("resp");
    SseObject failed = begin("response.failed", out);
    write_response(failed.key("response"),
                   {.id = id_, .model = seen_.model, .created = created_, .output = output_, .error = nested},
                   request_);
    failed.finish();
    return true;
  }

 private:
  SseObject begin(std::string_view type, std::string& out) {
    SseObject event(out, type);
    event.key("sequence_number").integer(sequence_++);
    return event;
  }

  void write_state(std::string_view type, const Choice* choice, std::string& out) {
    SseObject event = begin(type, out);
    write_response(event.key("response"), {id_, seen_.model, created_, output_, choice, seen_.usage},
                   request_);
    event.finish();
  }

  void write_item(std::string_view type, bool whole, std::string& out) {
    SseObject event = begin(type, out);
    open_->write(event.key("output_index").integer(index_).key("item"), whole);
    event.finish();
  }

  SseObject begin_text_event(std::string_view type, std::string_view step, std::string& out) {
    SseObject event = begin(concat({type, step}), out);
    event.key("item_id").string(open_->id).key("output_index").integer(index_);
    if (!events_->index_key.empty()) event.key(events_->index_key).integer(0);
    return event;
  }

  void write_part_event(bool whole, std::string& out) {
    if (events_->part.empty()) return;
    SseObject event = begin_text_event(events_->part, whole ? ".done" : ".added", out);
    open_->write_content(event.key("part"), whole);
    event.finish();
  }

  void write_text_event(std::string_view step, std::string_view key, std::string_view text,
                        std::string& out) {
    SseObject event = begin_text_event(events_->text, step, out);
    event.key(key).string(text);
    if (open_->part.kind == PartKind::text) event.key("logprobs").raw("[]");
    if (open_->part.kind == PartKind::call && step == ".done") event.key("name").string(open_->part.name);
    event.finish();
  }

  void open_item(OutputItem item, std::string& out) {
    open_ = std::move(item);
    events_ = text_events_of(open_->part.kind);
    announced_ = false;
    write_item("response.output_item.added", false, out);
    // A reasoning item may stay without a summary.
    if (events_ != nullptr && open_->part.kind != PartKind::reasoning) announce_part(out);
  }

  void announce_part(std::string& out) {
    if (!std::exchange(announced_, true)) write_part_event(false, out);
  }

  void write_delta(const Event& event, Id origin, std::string& out) {
    const PartKind kind = event.part_kind;
    if (!open_ || open_part_ != event.part) {
      if (!makes_item(event, kind, origin)) return;
      close_item(out);
      // Ahead of the calls, which their results must follow.
      if (kind == PartKind::call) write_stowed(out);
      open_part_ = event.part;
      Part part{kind, text_events_of(kind) == nullptr ? std::string(event.text) : "", std::string(event.id),
                std::string(event.name), std::string(event.signature)};
      open_item({std::move(part), origin}, out);
    }
    if (kind == PartKind::reasoning && !event.signature.empty()) open_->part.signature = event.signature;
    if (events_ == nullptr || event.text.empty()) return;
    announce_part(out);
    open_->part.text += event.text;
    write_text_event(".delta", "delta", event.text, out);
  }

  void close_item(std::string& out) {
    if (!open_) return;
    if (open_->part.kind == PartKind::call && open_->part.text.empty()) {
      open_->part.text = "{}";
      write_text_event(".delta", "delta", open_->part.text, out);
    }
    if (announced_) {
      write_text_event(".done", events_->text_key, open_->part.text, out);
      write_part_event(true, out);
    }
    write_item("response.output_item.done", true, out);
    const std::string text = open_->text();
    output_.append(output_.empty() ? "" : ",").append(text);
    if (request_.refers_to_items && open_->needs_stowing())
      stowed_.append(stowed_.empty() ? "" : ",").append(text);
    open_.reset();
    ++index_;
  }

  void write_stowed(std::string& out) {
    if (stowed_.empty()) return;
    OutputItem carrier({.kind = PartKind::reasoning}, Id::openai_responses);
    carrier.id = stowing_id(carrier.id, concat({"[", std::exchange(stowed_, {}), "]"}));
    open_item(std::move(carrier), out);
    close_item(out);
  }

  const RequestView& request_;
  const std::int64_t created_ = unix_time();
  bool started_ = false;
  std::string id_;
  Reply seen_;  // all but the content, and refusals
  std::int64_t sequence_ = 0;
  std::string output_;  // the items that are done
  std::string stowed_;  // those of them that the caller will refer to
  std::int64_t index_ = 0;
  std::optional<OutputItem> open_;
  std::size_t open_part_ = 0;
  const TextEvents* events_ = nullptr;
  bool announced_ = false;  // the open item's content part
};

}  // namespace

std::unique_ptr<StreamWriter> Dialect::make_stream_writer(const RequestView& request) const {
  return std::make_unique<ResponseStreamWriter>(request);
}

}  // namespace backstop::dialect::openai_responses
