#include "dialect/common/words.hpp"
#include "dialect/common/write_error.hpp"
#include "dialect/common/writing.hpp"
#include "dialect/openai_responses/dialect.hpp"
#include "dialect/openai_responses/output.hpp"
#include "dialect/openai_responses/relayed_events.hpp"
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

const TextEvents* text_events_of(PartKind kind, bool custom = false) {
  static constexpr TextEvents text{"response.content_part", "response.output_text", "content_index", "text"};
  static constexpr TextEvents refusal{"response.content_part", "response.refusal", "content_index",
                                      "refusal"};
  static constexpr TextEvents call{"", "response.function_call_arguments", "", "arguments"};
  static constexpr TextEvents custom_call{"", "response.custom_tool_call_input", "", "input"};
  static constexpr TextEvents reasoning{"response.reasoning_summary_part", "response.reasoning_summary_text",
                                        "summary_index", "text"};
  switch (kind) {
    case PartKind::text:
      return &text;
    case PartKind::refusal:
      return &refusal;
    case PartKind::call:
      return custom ? &custom_call : &call;
    case PartKind::reasoning:
      return &reasoning;
    default:
      return nullptr;
  }
}

// Text is added to it as it is written; any other part comes whole.
Part part_begun_by(const Event& event) {
  const bool is_whole = event.part_kind == PartKind::call || text_events_of(event.part_kind) == nullptr;
  return {.kind = event.part_kind,
          .text = std::string(is_whole ? event.text : ""),
          .id = std::string(event.id),
          .name = std::string(event.name),
          .signature = std::string(event.signature),
          .commentary = event.commentary};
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
    relayed_.note(frame);
    relay_named(frame, out);
  }

  void end_relay(std::string& /*out*/) override {}

  void take_over(const Reply& sent) override {
    started_ = true;
    seen_.model = sent.model;
    const RelayedEvents::Position position = adopt_relayed();
    if (!position.open_kind) return;
    // The parts of the open item are the last that were sent.
    const std::span<const Part> parts = sent.choices.at(0).parts;
    std::size_t first = parts.size();
    while (first > 0 && !parts[first - 1].ended && parts[first - 1].id == position.open_id) --first;
    Part last{.kind = *position.open_kind, .id = position.open_id};
    if (first < parts.size()) {
      last = parts.back();
      open_part_ = parts.size() - 1;
    }
    open_.emplace(std::move(last), Id::openai_responses, request_);
    // Reasoning that broke off was never stored, so unless it is signed after all it must not go back to
    // OpenAI.
    if (open_->part.kind == PartKind::reasoning) open_->origin = Id::openai_chat;
    json::Writer earlier(open_->earlier_content);
    for (; first + 1 < parts.size(); ++first) {
      OutputItem(parts[first], Id::openai_responses, request_).write_content(earlier, true);
    }
    events_ = text_events_of(open_->part.kind);
    announced_ = position.piece_is_open || (position.pieces == 0 && !open_->part.text.empty());
    piece_index_ = position.pieces - (position.piece_is_open ? 1 : 0);
  }

  void salvage(json::Value frame) override {
    if (ends_stream(frame["type"].str())) keep_object(frame["response"]["usage"], providers_usage_);
  }

  void keep_alive(std::string& out) override { out += ": keep-alive\n\n"; }

  // OpenAI documents the fields of `error` flat and sends them nested; its older SDKs raise only on the
  // nested form. Codex reads only `response.failed`.
  bool fail(const ErrorReply& error, std::string& out) override {
    json::Document document;
    static_cast<void>(document.parse(error_body(Id::openai_responses, error), deepest_output));
    const json::Value nested = document.root()["error"];
    SseObject event = begin("error", out);
    for (const std::string_view key : {"code", "message", "param"}) event.key(key).value(nested[key]);
    event.key("error").value(nested);
    event.finish();

    if (!started_) adopt_relayed();
    SseObject failed = begin("response.failed", out);
    write_response(failed.key("response"),
                   {.id = id_, .model = seen_.model, .created = created_, .output = output_, .error = nested},
                   request_);
    failed.finish();
    return true;
  }

 private:
  RelayedEvents::Position adopt_relayed() {
    RelayedEvents::Position position = relayed_.position();
    id_ = response_id(position.response_id, Id::openai_responses);
    created_ = position.created.value_or(created_);
    output_ = std::move(position.done_items);
    index_ = position.next_index;
    return position;
  }

  SseObject begin(std::string_view type, std::string& out) {
    SseObject event(out, type);
    event.key("sequence_number").integer(sequence_++);
    return event;
  }

  void write_state(std::string_view type, const Choice* choice, std::string& out) {
    SseObject event = begin(type, out);
    write_response(event.key("response"),
                   {.id = id_,
                    .model = seen_.model,
                    .created = created_,
                    .output = output_,
                    .choice = choice,
                    .usage = seen_.usage,
                    .providers_usage = providers_usage_},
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
    if (!events_->index_key.empty()) event.key(events_->index_key).integer(piece_index_);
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
    const bool is_function = open_->part.kind == PartKind::call && !open_->custom;
    if (is_function && step == ".done") event.key("name").string(open_->part.name);
    event.finish();
  }

  void open_item(OutputItem item, std::string& out) {
    open_ = std::move(item);
    events_ = text_events_of(open_->part.kind, open_->custom);
    piece_index_ = 0;
    announced_ = false;
    write_item("response.output_item.added", false, out);
    // A reasoning item may stay without a summary.
    if (events_ != nullptr && open_->part.kind != PartKind::reasoning) announce_part(out);
  }

  void announce_part(std::string& out) {
    if (!std::exchange(announced_, true)) write_part_event(false, out);
  }

  void write_delta(const Event& event, Id origin, std::string& out) {
    const PartKind kind = event.commentary ? PartKind::text : event.part_kind;
    // A relayed stream can stop between the announcement of an item and its first text.
    if (open_ && !open_part_ && open_->part.kind == kind) open_part_ = event.part;
    if (!open_ || open_part_ != event.part) {
      if (!makes_item(event, kind, origin)) return;
      close_item(out);
      // Ahead of the calls, which their results must follow.
      if (kind == PartKind::call) write_stowed(out);
      open_part_ = event.part;
      open_item({part_begun_by(event), origin, request_}, out);
      if (kind == PartKind::call) write_text_event(".delta", "delta", open_->part.text, out);
    }
    if (kind == PartKind::reasoning && !event.signature.empty()) {
      open_->part.signature = event.signature;
      open_->origin = origin;
    }
    if (events_ == nullptr || kind == PartKind::call || event.text.empty()) return;
    announce_part(out);
    open_->part.text += event.text;
    write_text_event(".delta", "delta", event.text, out);
  }

  void close_item(std::string& out) {
    if (!open_) return;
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
    OutputItem carrier({.kind = PartKind::reasoning}, Id::openai_responses, request_);
    carrier.id = stowing_id(carrier.id, concat({"[", std::exchange(stowed_, {}), "]"}));
    open_item(std::move(carrier), out);
    close_item(out);
  }

  const RequestView& request_;
  RelayedEvents relayed_;
  std::string providers_usage_;
  std::int64_t created_ = unix_time();
  bool started_ = false;
  std::string id_;
  Reply seen_;  // all but the content, and refusals
  std::int64_t sequence_ = 0;
  std::string output_;  // the items that are done
  std::string stowed_;  // those of them that the caller will refer to
  std::int64_t index_ = 0;
  std::optional<OutputItem> open_;
  std::optional<std::size_t> open_part_;
  std::int64_t piece_index_ = 0;  // of the open item's content part
  const TextEvents* events_ = nullptr;
  bool announced_ = false;  // the open item's content part
};

}  // namespace

std::unique_ptr<StreamWriter> Dialect::make_stream_writer(const RequestView& request) const {
  return std::make_unique<ResponseStreamWriter>(request);
}

}  // namespace backstop::dialect::openai_responses
