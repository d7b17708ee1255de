#include "backstop/dialect/request.hpp"
#include "dialect/common/words.hpp"

namespace backstop::dialect {
namespace {

// OpenRouter, Anthropic and gateways such as LiteLLM take fallbacks and presets in the request, and Vertex a
// model to route to.
bool names_model(std::string_view key) {
  return is_any_spelling(
      key, {"model", "models", "modelid", "modelname", "modellist", "fallbacks", "fallbackmodels",
            "contextwindowfallbacks", "contentpolicyfallbacks", "deploymentid", "engine", "preset",
            "allowedmodels", "analysismodels", "routingconfig", "userconfig"});
}

// The members that hold settings, and not the prompt or a schema.
bool holds_settings(std::string_view key) {
  return is_any_spelling(
      key, {"tools", "plugins", "parameters", "provideroptions", "gateway", "extrabody", "generationconfig"});
}

// These hold whole requests, whose `model` is overwritten like that of any other.
bool holds_requests(std::string_view key) {
  return is_any_spelling(key, {"requests", "generatecontentrequest"});
}

std::string_view find_model_field(json::Value holder, bool is_request) {
  for (const json::Value member : holder) {
    const std::string_view key = member.key();
    const bool is_empty = !member || (member.is_array() && member.size() == 0);
    if (is_empty || (is_request && key == "model")) continue;
    if (names_model(key)) return key;
    std::string_view found;
    if (holder.is_array()) {
      found = find_model_field(member, is_request);
    } else if (holds_settings(key) || holds_requests(key)) {
      found = find_model_field(member, holds_requests(key));
    }
    if (!found.empty()) return found;
  }
  return {};
}

}  // namespace

std::string_view second_model_field(json::Value body) { return find_model_field(body, true); }

}  // namespace backstop::dialect
