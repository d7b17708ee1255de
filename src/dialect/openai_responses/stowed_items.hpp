#pragma once

#include <forward_list>
#include <string>
#include <string_view>
#include <unordered_map>

#include "backstop/core/json.hpp"

// Some callers send earlier output back as ids alone, trusting OpenAI to have stored it. Nobody stored what
// another provider wrote, and Backstop keeps nothing, so for such callers the content travels inside an id:
// the item's own, or in a live stream, where ids go out before content, that of an empty reasoning item.
namespace backstop::dialect::openai_responses {

// `id`, which Backstop invented, with `items` (a JSON array of output items) stowed in it.
std::string stowing_id(std::string_view id, std::string_view items);

inline bool is_reference(json::Value item) {
  return item["type"].str() == "item_reference" || (item.size() == 1 && item["id"]);
}

// What is stowed in the references of a request's `input`.
class StowedItems {
 public:
  explicit StowedItems(json::Value input);
  // The item that `id` refers to, or a missing value.
  json::Value find(std::string_view id) const;

 private:
  std::forward_list<json::Document> documents_;
  std::unordered_map<std::string_view, json::Value> items_;
};

}  // namespace backstop::dialect::openai_responses
