#include "backstop/dialect/providers_fields.hpp"

#include <map>

#include "backstop/core/json_splice.hpp"
#include "dialect/common/words.hpp"
#include "dialect/common/writing.hpp"

namespace backstop::dialect {
namespace {

// The text of a block, or of all the blocks in a message of Responses.
std::string text_in(json::Value block) {
  std::string text(block["text"].str());
  for (const json::Value inner : block["content"]) text += inner["text"].str();
  return text;
}

// A block whose text has not changed keeps its citations, annotations and log probabilities.
std::string with_original_blocks(json::Value written, json::Value original) {
  if (!written.is_array()) return std::string(written.raw());
  const auto is_text = [](json::Value block) { return is_one_of(block["type"].str(), {"text", "message"}); };
  std::multimap<std::string, json::Value> by_text;
  for (const json::Value block : original) {
    if (is_text(block)) by_text.emplace(text_in(block), block);
  }
  json::Splice splice;
  for (const json::Value block : written) {
    const std::string text = is_text(block) ? text_in(block) : "";
    const auto same = by_text.lower_bound(text);
    if (text.empty() || same == by_text.end() || same->first != text) continue;
    splice.replace(block, std::string(same->second.raw()));
    by_text.erase(same);
  }
  return splice.apply(written);
}

void take_modelled_members(json::Value written, json::Value original, json::Splice& splice) {
  for (const std::string_view key : {"content", "refusal", "tool_calls", "function_call", "finish_reason",
                                     "finishReason", "stop_reason", "output", "output_text", "status"}) {
    if (written[key].exists()) {
      splice.set(original, key, with_original_blocks(written[key], original[key]));
    } else {
      splice.erase(original[key]);
    }
  }
}

void take_choice(json::Value written, json::Value original, json::Splice& splice) {
  const json::Value message = written["message"];
  if (!original.is_object() || (message && !original["message"].is_object())) {
    splice.replace(original, std::string(written.raw()));
    return;
  }
  take_modelled_members(written, original, splice);
  if (!message) return;
  take_modelled_members(message, original["message"], splice);
  // The answer was in the reasoning, or else the reasoning was in the answer.
  const bool has_own_reasoning = original["message"]["reasoning"] || original["message"]["reasoning_content"];
  if (const json::Value reasoning = message["reasoning_content"]; !reasoning) {
    splice.erase(original["message"]["reasoning"]);
    splice.erase(original["message"]["reasoning_content"]);
  } else if (!has_own_reasoning) {
    splice.set(original["message"], "reasoning_content", std::string(reasoning.raw()));
  }
}

}  // namespace

std::string with_providers_fields(std::string_view written, std::string_view original) {
  json::Document ours;
  json::Document theirs;
  if (!ours.parse(written, deepest_output) || !theirs.parse(original, deepest_output) ||
      !theirs.root().is_object()) {
    return std::string(written);
  }
  json::Splice splice;
  take_modelled_members(ours.root(), theirs.root(), splice);
  if (const json::Value details = ours.root()["incomplete_details"]; details.exists()) {
    splice.set(theirs.root(), "incomplete_details", std::string(details.raw()));
  }
  for (const std::string_view key : {"choices", "candidates"}) {
    const json::Value choices = ours.root()[key];
    if (!choices) continue;
    if (choices.size() != theirs.root()[key].size()) return std::string(written);
    auto their_choice = theirs.root()[key].begin();
    for (const json::Value choice : choices) take_choice(choice, *their_choice++, splice);
  }
  return splice.apply(theirs.root());
}

}  // namespace backstop::dialect
