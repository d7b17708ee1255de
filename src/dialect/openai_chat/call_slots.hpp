#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "backstop/core/json.hpp"

namespace backstop::dialect::openai_chat {

// Says which call each piece of a streamed `tool_calls` belongs to. Compatible servers leave out the index,
// give every call index 0, or repeat the id and the name in every piece.
class CallSlots {
 public:
  // Counts from 0; a new call gets the next number.
  std::size_t slot_of(json::Value piece) {
    const std::string_view id = piece["id"].str();
    const json::Value function = piece["function"];
    const bool named = !function["name"].str().empty();
    const std::int64_t index = piece["index"].integer().value_or(-1);
    const auto known = by_index_.find(index);
    std::size_t slot = known != by_index_.end() ? known->second : calls_.size();
    if (index < 0 && !calls_.empty()) slot = calls_.size() - 1;
    const std::string_view arguments = function["arguments"].str();
    if (slot < calls_.size() && named) {
      const Call& call = calls_[slot];
      const bool other_id = !id.empty() && !call.id.empty() && id != call.id;
      const bool starts_over = id.empty() && call.looks_closed && arguments.starts_with('{');
      if (other_id || starts_over) slot = calls_.size();
    }
    if (slot == calls_.size()) calls_.emplace_back();
    by_index_[index] = slot;
    if (calls_[slot].id.empty()) calls_[slot].id = id;
    if (!arguments.empty()) calls_[slot].looks_closed = arguments.ends_with('}');
    return slot;
  }

 private:
  struct Call {
    std::string id;
    bool looks_closed = false;
  };
  std::vector<Call> calls_;
  std::map<std::int64_t, std::size_t> by_index_;
};

}  // namespace backstop::dialect::openai_chat
