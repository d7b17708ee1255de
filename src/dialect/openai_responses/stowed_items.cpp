#include "dialect/openai_responses/stowed_items.hpp"

#include "dialect/common/words.hpp"
#include "dialect/common/writing.hpp"

namespace backstop::dialect::openai_responses {

std::string stowing_id(std::string_view id, std::string_view items) {
  return concat({id, ".", base64_encode(items)});
}

StowedItems::StowedItems(json::Value input) {
  for (const json::Value item : input) {
    const std::string_view id = item["id"].str();
    if (!is_invented_id(id) || !contains(id, ".") || !is_reference(item)) continue;
    const auto items =
        documents_.emplace_front().adopt(base64_decode(id.substr(id.find('.') + 1)).value_or(""));
    for (const json::Value stowed : items ? *items : json::Value())
      items_.emplace(stowed["id"].str(), stowed);
  }
}

json::Value StowedItems::find(std::string_view id) const {
  const auto found = items_.find(id.substr(0, id.find('.')));
  return found == items_.end() ? json::Value() : found->second;
}

}  // namespace backstop::dialect::openai_responses
