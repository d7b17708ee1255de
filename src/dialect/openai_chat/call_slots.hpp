#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "backstop/core/json.hpp"

namespace backstop::dialect::openai_chat {

// Says which call each piece of a streamed `tool_calls` belongs to. Compatible servers leave out the index,
// give every call index 0 or one id, or repeat the id and the name in every piece.
class CallSlots {
 public:
  struct Slot {
    std::size_t number = 0;  // counts from 0; a new call gets the next
    bool is_new = false;
  };
  Slot slot_of(json::Value piece);

  // All of the name so far, which can come in pieces too.
  const std::string& name(std::size_t slot) const { return calls_[slot].name; }

 private:
  struct Call {
    std::string id;
    std::string name;
    std::string closing_arguments;  // the last piece, if it ends as an object does
    bool has_arguments = false;

    bool is_followed_by(std::string_view new_id, std::string_view new_name, std::string_view arguments) const;
  };
  std::vector<Call> calls_;
  std::map<std::int64_t, std::size_t> by_index_;
  std::map<std::string, std::size_t, std::less<>> by_id_;
};

}  // namespace backstop::dialect::openai_chat
