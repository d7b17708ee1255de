#include "dialect/openai_chat/call_slots.hpp"

#include "backstop/core/text.hpp"

namespace backstop::dialect::openai_chat {

bool CallSlots::Call::is_followed_by(std::string_view new_id, std::string_view new_name,
                                     std::string_view arguments) const {
  if (new_name.empty()) return false;
  // Some servers give each piece the name and a new id.
  const bool goes_on =
      has_arguments && new_name == name && !arguments.empty() && !trim(arguments).starts_with('{');
  if (!new_id.empty() && !id.empty() && new_id != id) return !goes_on;
  if (has_arguments && !name.empty() && new_name != name) return true;
  if (closing_arguments.empty() || !arguments.starts_with('{')) return false;
  // Under one id, arguments that come again are the same call's.
  return new_id.empty() || (closing_arguments != "{}" && !contains(arguments, closing_arguments));
}

CallSlots::Slot CallSlots::slot_of(json::Value piece) {
  const std::string_view id = trim(piece["id"].str());
  const json::Value function = piece["function"];
  const std::string_view name = trim(function["name"].str());
  const json::Value given = function["arguments"];
  const std::string_view arguments = given.is_object() ? given.raw() : given.str();
  const std::int64_t index = piece["index"].integer().value_or(-1);

  const auto known = by_index_.find(index);
  std::size_t slot = known != by_index_.end() ? known->second : calls_.size();
  if (!calls_.empty() && (index < 0 || known == by_index_.end())) {
    // Some servers count the pieces, not the calls.
    const bool goes_on = name.empty() && !arguments.empty() && (id.empty() || id == calls_.back().id);
    if (index < 0 || goes_on) slot = calls_.size() - 1;
  }
  if (const auto same = by_id_.find(id);
      same != by_id_.end() && name.empty() && slot < calls_.size() && calls_[slot].id != id) {
    slot = same->second;
  }
  if (slot < calls_.size() && calls_[slot].is_followed_by(id, name, arguments)) slot = calls_.size();
  const bool is_new = slot == calls_.size();
  Call& call = is_new ? calls_.emplace_back() : calls_[slot];
  by_index_[index] = slot;

  if (call.id.empty() && !id.empty()) {
    call.id = id;
    by_id_[call.id] = slot;
  }
  if (name.starts_with(call.name)) call.name.clear();
  call.name += name;
  if (!arguments.empty()) {
    call.has_arguments = true;
    call.closing_arguments = arguments.ends_with('}') ? arguments : "";
  }
  return {slot, is_new};
}

}  // namespace backstop::dialect::openai_chat
