#include <deque>
#include <map>
#include <unordered_map>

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
  return {.input = count_of(usage["input_tokens"]),
          .output = count_of(usage["output_tokens"]),
          .cached = count_of(details["cached_tokens"]),
          .cache_written = count_of(details["cache_write_tokens"]),
          .reasoning = count_of(usage["output_tokens_details"]["reasoning_tokens"])};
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
    std::string text;  // of all but reasoning, to compare with what is said again
    bool has_text = false;
    bool commentary = false;
  };
  struct Item {
    std::string id;
    std::string type;
    std::map<std::int64_t, OpenPart> parts;  // by content index
    bool commentary = false;
    bool announced = false;
    bool done = false;
    bool in_last_event = false;
  };

  std::optional<Failure> decode_body(json::Value body) override {
    if (!body["output"].is_array() && !body["status"].is_string()) return junk("has no output");
    emit_start(body["id"].str(), body["model"].str());
    return read_response(body, "completed");
  }

  std::optional<Failure> decode_frame(std::string_view name, json::Value data) override {
    const std::string_view type = first_known(data["type"].str(), name);
    const json::Value response = data["response"];
    streamed_ = true;
    if (type == "error") return reported_failure(data);
    if (type == "response.failed") return response["error"] ? reported_failure(response) : junk("failed");
    if (response) emit_start(response["id"].str(), response["model"].str());
    if (ends_stream(type))
      return read_response(response, type == "response.incomplete" ? "incomplete" : "completed");
    if (!type.starts_with("response.") || response) return std::nullopt;
    read_event(type.substr(std::string_view("response.").size()), data);
    return contradiction();
  }

  void read_event(std::string_view type, json::Value data) {
    std::string_view id = data["item_id"].str();
    if (id.empty()) id = data["item"]["id"].str();
    Item& item = item_at(data["output_index"].integer(), id, type == "output_item.added");
    const std::int64_t index = count_of(data["content_index"]);
    if (type == "output_text.delta") {
      add(part_of(item, index, PartKind::text), data["delta"]);
      if (!item.announced) mark_irregular();  // clients drop text that belongs to no item
    } else if (type == "function_call_arguments.delta") {
      add(part_of(item, 0, PartKind::call), data["delta"]);
    } else if (type == "reasoning_summary_text.delta" || type == "reasoning_text.delta" ||
               type == "reasoning.delta") {
      add(part_of(item, 0, PartKind::reasoning), data["delta"]);
    } else if (type == "refusal.delta") {
      add(part_of(item, index, PartKind::refusal), data["delta"]);
    } else if (type == "reasoning_summary_part.added") {
      const OpenPart& part = part_of(item, 0, PartKind::reasoning);
      if (part.has_text) emit_piece(part).text = "\n\n";
    } else if (type == "output_text.done") {
      settle(part_restated(item, index, PartKind::text, data["text"]), data["text"]);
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

  Item& add_item(std::optional<std::int64_t> index, std::string_view id) {
    Item& item = items_.emplace_back(Item{.id = std::string(id)});
    if (index) by_index_[*index] = &item;
    if (!id.empty()) by_id_[item.id] = &item;
    return item;
  }

  // Compatible servers name an item only by its id, give each event a new id, give all items one id, or
  // number an item differently from one event to the next.
  Item& item_at(std::optional<std::int64_t> index, std::string_view id, bool announces) {
    const auto numbered = index ? by_index_.find(*index) : by_index_.end();
    Item* item = numbered == by_index_.end() ? nullptr : numbered->second;
    if (item == nullptr || item->id != id) {
      const auto named = by_id_.find(id);
      if (named != by_id_.end() && (item != nullptr || !index || !named->second->done)) item = named->second;
    }
    if (item == nullptr && !index && id.empty() && !items_.empty()) item = &items_.back();
    const bool is_next = announces && item != nullptr && item->announced &&
                         (item->done || item->id != id || (index && numbered == by_index_.end()));
    if (item == nullptr || is_next) item = &add_item(index, id);
    item->announced = item->announced || announces;
    return *item;
  }

  Event& emit_piece(const OpenPart& part, json::Value source = {}) {
    Event& event = emit_delta(part.number, part.kind, source);
    event.commentary = part.commentary;
    return event;
  }

  OpenPart& part_of(Item& item, std::int64_t index, PartKind kind) {
    static constexpr Named<PartKind> types[] = {{"message", PartKind::text},
                                                {"message", PartKind::refusal},
                                                {"function_call", PartKind::call},
                                                {"reasoning", PartKind::reasoning}};
    const auto [place, is_new] = item.parts.try_emplace(index);
    if (is_new) {
      if (item.type.empty()) item.type = name_in(types, kind, "");
      place->second = {.number = tally_.parts++, .kind = kind, .commentary = item.commentary};
      tally_.has_calls |= kind == PartKind::call;
      tally_.has_refusal |= kind == PartKind::refusal;
      Event& event = emit_piece(place->second);
      (kind == PartKind::call ? event.signature : event.id) = item.id;
    }
    return place->second;
  }

  // Text that is said again under a new index is still the part that was just streamed.
  OpenPart& part_restated(Item& item, std::int64_t index, PartKind kind, json::Value whole) {
    if (!item.parts.empty() && !item.parts.contains(index)) {
      OpenPart& last = item.parts.rbegin()->second;
      if (last.kind == kind && last.text == whole.str()) return last;
    }
    return part_of(item, index, kind);
  }

  void add(OpenPart& part, json::Value text) {
    if (text.str().empty()) return;
    part.has_text = true;
    if (streamed_ && part.kind != PartKind::reasoning) part.text += text.str();
    emit_piece(part, text);
  }

  // `whole` is all the text of a part, which may have come in deltas already.
  void settle(OpenPart& part, json::Value whole) {
    if (!part.has_text && (part.kind != PartKind::call || !whole.str().empty())) {
      add(part, whole);
    } else if (whole.is_string() && (part.kind == PartKind::text || part.kind == PartKind::call)) {
      if (whole.str().size() > part.text.size() && whole.str().starts_with(part.text)) {
        emit_piece(part).text = whole.str().substr(part.text.size());
        part.text = whole.str();
      }
      if (trim(part.text) != trim(whole.str())) resolve_difference(part, whole);
      emit_piece(part, whole).kind = Event::Kind::restated;
    }
  }

  // A caller reads either the deltas or the whole, and both must be what was validated.
  void resolve_difference(OpenPart& part, json::Value whole) {
    if (part.kind != PartKind::call) {
      contradicted_ = contradicted_ || trim(part.text).starts_with('{') || trim(part.text).starts_with('[');
    } else if (is_one_of(trim(whole.str()), {"", "{}"})) {
      emit_piece(part).irregular = true;
    } else {
      // No call has reached the caller yet, so the last word can count.
      emit_piece(part, whole).replaces = true;
      part.text = whole.str();
    }
  }

  std::optional<Failure> contradiction() const {
    return contradicted_ ? std::optional(junk("repeats its text differently from its deltas")) : std::nullopt;
  }

  void settle_content(Item& item, std::int64_t index, json::Value content) {
    const std::string_view type = content["type"].str();
    if (type != "refusal" && type != "output_text") return;
    const json::Value text = content[type == "refusal" ? "refusal" : "text"];
    settle(part_restated(item, index, type == "refusal" ? PartKind::refusal : PartKind::text, text), text);
  }

  // The pieces of `content` are the streamed parts in their order, however those were numbered.
  void settle_message(Item& item, json::Value content) {
    std::vector<std::int64_t> indexes;
    std::string streamed;
    for (const auto& [index, part] : item.parts) {
      indexes.push_back(index);
      if (item.parts.size() != content.size()) streamed += part.text;
    }
    if (!streamed.empty()) {
      std::string whole;
      for (const json::Value piece : content) whole += piece["text"].str();
      if (whole == streamed || content.size() == 0) {  // cut up in another way, or left out
        emit_piece(item.parts.rbegin()->second).irregular = true;
        return;
      }
    }
    std::size_t place = 0;
    for (const json::Value piece : content) {
      if (place == indexes.size()) indexes.push_back(indexes.empty() ? 0 : indexes.back() + 1);
      settle_content(item, indexes[place++], piece);
    }
  }

  void begin_item(Item& item, json::Value value) {
    static constexpr Named<PartKind> kinds[] = {{"function_call", PartKind::call},
                                                {"reasoning", PartKind::reasoning}};
    item.type = value["type"].str();
    if (value["phase"]) item.commentary = value["phase"].str() == "commentary";
    if (item.type == "message") return;
    const OpenPart& part = part_of(item, 0, look_up(kinds, item.type, PartKind::opaque));
    if (part.kind != PartKind::call) return;
    Event& event = emit_delta(part.number, part.kind);
    event.id = value["call_id"].str();
    event.name = value["name"].str();
    // A deferred tool that is in no namespace gets its own name for one.
    if (const std::string_view space = value["namespace"].str(); !space.empty() && space != event.name) {
      event.name = keep(qualified_tool_name(space, event.name));
    }
  }

  void settle_item(Item& item, json::Value value) {
    if (!item.done) begin_item(item, value);
    if (item.type == "message") {
      settle_message(item, value["content"]);
    } else if (OpenPart& part = part_of(item, 0, PartKind::opaque); part.kind == PartKind::call) {
      settle(part, value["arguments"]);
    } else if (!item.done && part.kind == PartKind::reasoning) {
      settle_reasoning(part, value);
    } else if (!item.done && part.kind == PartKind::opaque) {
      emit_delta(part.number, part.kind).text = one_line(value);
    }
    if (std::exchange(item.done, true)) return;
    for (const auto& [index, part] : item.parts)
      emit_part_end(part.number, part.kind).commentary = item.commentary;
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

  // The last event can leave out items that were streamed, or give them new ids. Those of one type keep
  // their order.
  void settle_streamed_output(json::Value output) {
    std::map<std::string, std::deque<Item*>, std::less<>> by_type;
    for (Item& item : items_) {
      if (!item.parts.empty()) by_type[item.type].push_back(&item);
    }
    for (const json::Value value : output) {
      const std::string_view type = value["type"].str();
      std::deque<Item*>& waiting = by_type[std::string(type)];
      while (!waiting.empty() && waiting.front()->in_last_event) waiting.pop_front();
      Item* item = waiting.empty() ? nullptr : waiting.front();
      const auto named = by_id_.find(value["id"].str());
      if (named != by_id_.end() && (item == nullptr || item->id != named->first) &&
          named->second->type == type && !named->second->in_last_event) {
        item = named->second;
      }
      if (item == nullptr) item = &add_item({}, value["id"].str());
      item->in_last_event = true;
      // Codex takes an item only from its own last event.
      lacks_item_events_ |= !item->done && is_one_of(type, {"message", "function_call"});
      settle_item(*item, value);
    }
  }

  bool last_event_lacks_output() const {
    return std::ranges::any_of(items_, [](const Item& item) {
      return !item.in_last_event && !item.parts.empty() && is_one_of(item.type, {"message", "function_call"});
    });
  }

  std::optional<Failure> read_response(json::Value response, std::string_view implied_status) {
    if (response["error"].size() > 0) return reported_failure(response);
    if (streamed_) {
      settle_streamed_output(response["output"]);
    } else {
      for (const json::Value value : response["output"]) {
        Item& item = items_.emplace_back(Item{.id = std::string(value["id"].str())});
        settle_item(item, value);
      }
    }
    if (auto failure = contradiction()) return failure;
    const std::string_view status = first_known(response["status"].str(), implied_status);
    const json::Value reason = response["incomplete_details"]["reason"];
    emit_finish(tally_, finish_of(status, reason.str()), reason ? reason : response["status"]).irregular =
        streamed_ && (lacks_item_events_ || last_event_lacks_output());
    if (response["usage"].is_object()) emit_usage(usage_of(response["usage"]));
    emit(Event::Kind::end);
    return std::nullopt;
  }

  ChoiceTally tally_;
  std::deque<Item> items_;  // in order of appearance
  std::unordered_map<std::int64_t, Item*> by_index_;
  std::unordered_map<std::string_view, Item*> by_id_;
  bool streamed_ = false;
  bool lacks_item_events_ = false;
  bool contradicted_ = false;
};

}  // namespace

std::unique_ptr<Decoder> Dialect::make_decoder() const { return std::make_unique<ResponseDecoder>(); }

}  // namespace backstop::dialect::openai_responses
