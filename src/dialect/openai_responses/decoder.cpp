#include <map>

#include "dialect/common/decoding.hpp"
#include "dialect/common/words.hpp"
#include "dialect/openai_responses/dialect.hpp"

namespace backstop::dialect::openai_responses {
namespace {

Finish finish_of(std::string_view status, std::string_view reason) {
  static constexpr Named<Finish> statuses[] = {{"completed", Finish::stop},
                                               {"queued", Finish::paused},
                                               {"in_progress", Finish::paused},
                                               {"failed", Finish::error},
                                               {"cancelled", Finish::error}};
  static constexpr Named<Finish> reasons[] = {{"max_output_tokens", Finish::length},
                                              {"max_tokens", Finish::length},
                                              {"max_messages", Finish::length},
                                              {"reasoning_deadline_exceeded", Finish::error},
                                              {"content_filter", Finish::filtered}};
  return status == "incomplete" ? look_up(reasons, reason, Finish::unknown)
                                : look_up(statuses, status, Finish::unknown);
}

Usage usage_of(json::Value usage) {
  const json::Value details = usage["input_tokens_details"];
  return {count_of(usage["input_tokens"]), count_of(usage["output_tokens"]),
          count_of(details["cached_tokens"]), count_of(details["cache_write_tokens"]),
          count_of(usage["output_tokens_details"]["reasoning_tokens"])};
}

// A message has a part for each piece of its content, and any other item is one part. A part's id is its
// item's, except that a call has its call_id there, and its item's id as its signature.
class ResponseDecoder final : public BasicDecoder {
 public:
  bool complete() const override { return tally_.finished; }

 private:
  struct OpenPart {
    std::size_t number = 0;
    PartKind kind = PartKind::text;
    std::string text;  // of an answer or a call, to compare with what is said again
    bool has_text = false;
  };
  struct Item {
    std::string id;
    std::string type;
    std::map<std::int64_t, OpenPart> parts;
    bool done = false;
  };

  std::optional<Failure> decode_body(json::Value body) override {
    if (!body["output"].is_array() && !body["status"].is_string()) return junk("has no output");
    emit_start(body["id"].str(), body["model"].str());
    return read_response(body, "completed");
  }

  std::optional<Failure> decode_frame(std::string_view name, json::Value data) override {
    const std::string_view type = first_known(data["type"].str(), name);
    const json::Value response = data["response"];
    if (type == "error") return failure_inside(data);
    if (type == "response.failed") return response["error"] ? failure_inside(response) : junk("failed");
    if (response) emit_start(response["id"].str(), response["model"].str());
    if (ends_stream(type))
      return read_response(response, type == "response.incomplete" ? "incomplete" : "completed");
    if (!type.starts_with("response.") || response) return std::nullopt;
    read_event(type.substr(std::string_view("response.").size()), data);
    return contradiction();
  }

  void read_event(std::string_view type, json::Value data) {
    Item& item = item_at(data["output_index"], first_known(data["item_id"].str(), data["item"]["id"].str()));
    const std::int64_t index = data["content_index"].integer().value_or(0);
    if (type == "output_text.delta") {
      add(part_of(item, index, PartKind::text), data["delta"]);
    } else if (type == "function_call_arguments.delta") {
      add(part_of(item, 0, PartKind::call), data["delta"]);
    } else if (type == "reasoning_summary_text.delta" || type == "reasoning_text.delta" ||
               type == "reasoning.delta") {
      add(part_of(item, 0, PartKind::reasoning), data["delta"]);
    } else if (type == "refusal.delta") {
      add(part_of(item, index, PartKind::refusal), data["delta"]);
    } else if (type == "reasoning_summary_part.added") {
      const OpenPart& part = part_of(item, 0, PartKind::reasoning);
      if (part.has_text) emit_delta(part.number, part.kind).text = "\n\n";
    } else if (type == "output_text.done") {
      settle(part_of(item, index, PartKind::text), data["text"]);
    } else if (type == "function_call_arguments.done") {
      settle(part_of(item, 0, PartKind::call), data["arguments"]);
    } else if (type == "content_part.done") {
      settle_content(item, index, data["part"]);
    } else if (type == "output_item.added") {
      begin_item(item, data["item"]);
    } else if (type == "output_item.done") {
      settle_item(item, data["item"]);
    } else if (!item.parts.empty() && item.parts.begin()->second.kind == PartKind::opaque) {
      emit_delta(item.parts.begin()->second.number, PartKind::opaque);  // a built-in tool is making progress
    }
  }

  // Some compatible servers name an item only by its id.
  Item& item_at(json::Value index, std::string_view id) {
    const auto last = static_cast<std::int64_t>(items_.size()) - 1;
    std::int64_t place = index.integer().value_or(last + 1);
    if (!index) {
      if (const auto known = places_.find(id); known != places_.end()) place = known->second;
      if (id.empty()) place = std::max<std::int64_t>(last, 0);
    }
    const auto [item, is_new] = items_.try_emplace(place);
    if (is_new) item->second.id = id;
    if (is_new && !id.empty()) places_.emplace(id, place);
    return item->second;
  }

  OpenPart& part_of(Item& item, std::int64_t index, PartKind kind) {
    const auto [place, is_new] = item.parts.try_emplace(index);
    if (is_new) {
      place->second = {tally_.parts++, kind};
      tally_.has_calls |= kind == PartKind::call;
      tally_.has_refusal |= kind == PartKind::refusal;
      Event& event = emit_delta(place->second.number, kind);
      (kind == PartKind::call ? event.signature : event.id) = item.id;
    }
    return place->second;
  }

  void add(OpenPart& part, json::Value text) {
    if (text.str().empty()) return;
    part.has_text = true;
    if (part.kind == PartKind::text || part.kind == PartKind::call) part.text += text.str();
    emit_delta(part.number, part.kind, text);
  }

  // `whole` is all the text of a part, which may have come in deltas already.
  void settle(OpenPart& part, json::Value whole) {
    if (!part.has_text && (part.kind != PartKind::call || !whole.str().empty())) {
      add(part, whole);
    } else if (whole.is_string() && (part.kind == PartKind::text || part.kind == PartKind::call)) {
      if (whole.str().size() > part.text.size() && whole.str().starts_with(part.text)) {
        emit_delta(part.number, part.kind).text = whole.str().substr(part.text.size());
        part.text = whole.str();
      }
      // A caller reads either the deltas or this, and only the deltas are held to a schema.
      const std::string_view text = trim(part.text);
      const bool is_data = part.kind == PartKind::call || text.starts_with('{') || text.starts_with('[');
      contradicted_ |= is_data && text != trim(whole.str());
      Event& event = emit_delta(part.number, part.kind, whole);
      event.kind = Event::Kind::restated;
    }
  }

  std::optional<Failure> contradiction() const {
    return contradicted_ ? std::optional(junk("repeats its text differently from its deltas")) : std::nullopt;
  }

  void settle_content(Item& item, std::int64_t index, json::Value content) {
    if (content["type"].str() == "refusal")
      settle(part_of(item, index, PartKind::refusal), content["refusal"]);
    if (content["type"].str() == "output_text") settle(part_of(item, index, PartKind::text), content["text"]);
  }

  void begin_item(Item& item, json::Value value) {
    static constexpr Named<PartKind> kinds[] = {{"function_call", PartKind::call},
                                                {"reasoning", PartKind::reasoning}};
    item.type = value["type"].str();
    if (item.type == "message") return;
    const OpenPart& part = part_of(item, 0, look_up(kinds, item.type, PartKind::opaque));
    if (part.kind != PartKind::call) return;
    Event& event = emit_delta(part.number, part.kind);
    event.id = value["call_id"].str();
    event.name = value["name"].str();
  }

  void settle_item(Item& item, json::Value value) {
    if (!item.done) begin_item(item, value);
    if (item.type == "message") {
      std::int64_t index = 0;
      for (const json::Value content : value["content"]) settle_content(item, index++, content);
    } else if (OpenPart& part = part_of(item, 0, PartKind::opaque); part.kind == PartKind::call) {
      settle(part, value["arguments"]);
    } else if (!item.done && part.kind == PartKind::reasoning) {
      settle_reasoning(part, value);
    } else if (!item.done && part.kind == PartKind::opaque) {
      emit_delta(part.number, part.kind).text = one_line(value);
    }
    if (std::exchange(item.done, true)) return;
    for (const auto& [index, part] : item.parts) emit_part_end(part.number, part.kind);
  }

  void settle_reasoning(OpenPart& part, json::Value value) {
    const json::Value pieces =
        part.has_text ? json::Value() : value[value["summary"].size() > 0 ? "summary" : "content"];
    for (const json::Value piece : pieces) {
      if (part.has_text) emit_delta(part.number, part.kind).text = "\n\n";
      add(part, piece["text"]);
    }
    if (const json::Value encrypted = value["encrypted_content"]) {
      emit_delta(part.number, part.kind).signature = encrypted.str();
    }
  }

  // The last event can leave out items that were streamed, or give them new ids.
  Item& item_for(json::Value value, std::int64_t place) {
    const std::string_view type = value["type"].str();
    const auto is_same_type = [&](const Item& item) { return item.type.empty() || item.type == type; };
    if (const auto known = places_.find(value["id"].str()); known != places_.end()) {
      const auto here = items_.find(place);
      if (here == items_.end() || here->second.id != known->first) place = known->second;
    }
    if (const auto found = items_.find(place); found != items_.end() && is_same_type(found->second))
      return found->second;
    while (items_.contains(spare_place_)) --spare_place_;
    Item& item = items_[spare_place_];
    item.id = value["id"].str();
    return item;
  }

  std::optional<Failure> read_response(json::Value response, std::string_view implied_status) {
    if (response["error"].size() > 0) return failure_inside(response);
    std::int64_t place = 0;
    for (const json::Value value : response["output"]) settle_item(item_for(value, place++), value);
    if (auto failure = contradiction()) return failure;
    if (response["usage"].is_object()) emit_usage(usage_of(response["usage"]));
    const std::string_view status = first_known(response["status"].str(), implied_status);
    const json::Value reason = response["incomplete_details"]["reason"];
    emit_finish(tally_, finish_of(status, reason.str()), reason ? reason : response["status"]);
    emit(Event::Kind::end);
    return std::nullopt;
  }

  ChoiceTally tally_;
  std::map<std::int64_t, Item> items_;  // by output index
  std::map<std::string, std::int64_t, std::less<>> places_;
  std::int64_t spare_place_ = -1;  // for an item that only the last event has
  bool contradicted_ = false;
};

}  // namespace

std::unique_ptr<Decoder> Dialect::make_decoder() const { return std::make_unique<ResponseDecoder>(); }

}  // namespace backstop::dialect::openai_responses
