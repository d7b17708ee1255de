#include "dialect/openai_responses/relayed_events.hpp"

#include "dialect/common/words.hpp"
#include "dialect/common/writing.hpp"

namespace backstop::dialect::openai_responses {

namespace {

bool opens_or_closes(std::string_view type) {
  return !type.ends_with(".delta") && contains_any(type, {".created", ".output_item.", "_part."});
}

}  // namespace

void RelayedEvents::note(const Frame& frame) {
  if (frame.name.empty() ? !contains(frame.data, ".delta\"") : opens_or_closes(frame.name)) {
    events_.emplace_back(frame.data);
  }
}

RelayedEvents::Position RelayedEvents::position() const {
  Position position;
  json::Writer done_items(position.done_items);
  json::Document document;
  for (const std::string& text : events_) {
    if (!document.parse(text, deepest_output)) continue;
    const json::Value event = document.root();
    const std::string_view type = event["type"].str();
    const json::Value item = event["item"];
    const auto index =
        std::min(event["output_index"].integer().value_or(position.next_index), std::ssize(events_));
    if (const json::Value response = event["response"]) {
      position.response_id = response["id"].str();
      position.created = response["created_at"].integer();
    } else if (type == "response.output_item.added") {
      position.next_index = index;
      position.open_kind = item["type"].str() == "reasoning" ? PartKind::reasoning : PartKind::text;
      position.open_id = item["id"].str();
      position.pieces = 0;
      position.piece_is_open = false;
      if (!is_one_of(item["type"].str(), {"reasoning", "message"})) position.open_kind.reset();
    } else if (type == "response.output_item.done" && item.is_object()) {
      done_items.compact(item);
      position.next_index = index + 1;
      position.open_kind.reset();
    } else if (type.ends_with("_part.added")) {
      ++position.pieces;
      position.piece_is_open = true;
    } else if (type.ends_with("_part.done")) {
      position.piece_is_open = false;
    }
  }
  return position;
}

}  // namespace backstop::dialect::openai_responses
