#include "provider/header_lines.hpp"

#include <algorithm>
#include <array>

#include "backstop/core/text.hpp"
#include "provider/paths.hpp"

namespace backstop::provider {
namespace {

using config::ProviderType;

enum class Travels {
  always,
  in_family,     // to a provider of the caller's own dialect
  with_own_key,  // as in_family, but it names an account, so only beside the caller's key
  relayed,       // on an endpoint that is passed through
};

struct Allowed {
  std::string_view name;
  Travels travels;
};

// No other header of the caller's reaches a provider.
constexpr auto allowed_headers = std::to_array<Allowed>({
    {"traceparent", Travels::always},
    {"tracestate", Travels::always},
    {"anthropic-version", Travels::in_family},
    {"anthropic-beta", Travels::in_family},
    {"openai-beta", Travels::in_family},
    {"x-client-request-id", Travels::in_family},
    {"http-referer", Travels::in_family},
    {"x-title", Travels::in_family},
    {"x-anthropic-beta", Travels::in_family},
    {"x-vertex-ai-llm-request-type", Travels::in_family},
    {"x-vertex-ai-llm-shared-request-type", Travels::in_family},
    {"api-revision", Travels::in_family},
    {"openai-organization", Travels::with_own_key},
    {"openai-project", Travels::with_own_key},
    {"anthropic-workspace-id", Travels::with_own_key},
    {"x-goog-user-project", Travels::with_own_key},
    {"content-type", Travels::relayed},
    {"accept", Travels::relayed},
    {"range", Travels::relayed},
    {"idempotency-key", Travels::relayed},
    {"last-event-id", Travels::relayed},
    {"x-goog-upload-protocol", Travels::relayed},
    {"x-goog-upload-command", Travels::relayed},
    {"x-goog-upload-offset", Travels::relayed},
    {"x-goog-upload-file-name", Travels::relayed},
    {"x-goog-upload-header-content-length", Travels::relayed},
    {"x-goog-upload-header-content-type", Travels::relayed},
});

// Empty where the key is a bearer token.
std::string_view key_header(ProviderType type) {
  if (type == ProviderType::azure) return "api-key";
  if (type == ProviderType::anthropic) return "x-api-key";
  return family_of(type) == Family::google ? "x-goog-api-key" : "";
}

}  // namespace

HeaderLines::HeaderLines(const config::Provider& settings, std::string_view quota_project)
    : type_(settings.type), passthrough_(settings.passthrough_key) {
  std::string common;
  for (const auto& [name, value] : settings.headers) {
    net::append_header(common, name, value);
    // Betas add up: the caller's go beside the config's.
    if (name != "anthropic-beta") configured_.push_back(name);
  }
  if (!is_configured("user-agent")) net::append_header(common, "user-agent", "backstop/" BACKSTOP_VERSION);
  if (!quota_project.empty() && !is_configured("x-goog-user-project")) {
    net::append_header(common, "x-goog-user-project", quota_project);
  }
  for (const std::string& key : settings.api_keys) add_key(fixed_.emplace_back(common), key, false);
  if (fixed_.empty()) fixed_.push_back(common);
}

std::string HeaderLines::lines_for(const CallSpec& call) const {
  constexpr std::size_t usual_extras = 128;
  const std::string& fixed = fixed_[call.key % fixed_.size()];
  std::string lines;
  lines.reserve(fixed.size() + usual_extras);
  lines += fixed;
  if (!is_relayed(call)) lines += "content-type: application/json\r\n";
  if (passthrough_ && !call.caller_key.empty()) add_callers_key(lines, call);
  add_callers_headers(lines, call);
  if (!call.traceparent.empty() && !is_configured("traceparent")) {
    net::append_header(lines, "traceparent", call.traceparent);
  }

  // A translated request is written for this version.
  const bool needs_version = type_ == ProviderType::anthropic && !is_configured("anthropic-version") &&
                             (call.endpoint.dialect != dialect::Id::anthropic ||
                              call.caller.headers.get("anthropic-version").empty());
  if (needs_version) lines += "anthropic-version: 2023-06-01\r\n";
  return lines;
}

bool HeaderLines::is_configured(std::string_view name) const {
  return std::ranges::find(configured_, name) != configured_.end();
}

void HeaderLines::add_key(std::string& lines, std::string_view key, bool as_bearer) const {
  const std::string_view name = as_bearer ? "" : key_header(type_);
  if (is_configured(name.empty() ? "authorization" : name)) return;
  if (name.empty()) {
    net::append_header(lines, "authorization", "Bearer " + std::string(key));
  } else {
    net::append_header(lines, name, key);
  }
}

// A caller's credential may be an OAuth token, which a provider takes only as a bearer token.
void HeaderLines::add_callers_key(std::string& lines, const CallSpec& call) const {
  const std::string_view key = call.caller_key;
  const bool came_as_bearer = call.caller.headers.get("authorization").ends_with(key) &&
                              call.caller.headers.get(key_header(type_)) != key;
  // OpenAI's SDK has no other way to send an Azure key, so there the form of the key decides.
  const Family callers = call.endpoint.vertex ? Family::google : family_of(call.endpoint.dialect);
  const bool as_sent = type_ != ProviderType::azure && callers == family_of(type_);
  add_key(lines, key, as_sent ? came_as_bearer : key.starts_with("eyJ") || key.starts_with("ya29."));
}

void HeaderLines::add_callers_headers(std::string& lines, const CallSpec& call) const {
  // Claude on Vertex takes both Anthropic's headers and Google's.
  const Family callers = family_of(call.endpoint.dialect);
  const bool in_family = callers == family_of(type_) || callers == family_of(call.dialect);
  const std::array<bool, 4> may_travel{true, in_family, in_family && passthrough_ && !call.caller_key.empty(),
                                       is_relayed(call)};
  for (std::size_t index = 0; index < call.caller.headers.size(); ++index) {
    const auto [name, value] = call.caller.headers[index];
    if (name == "traceparent" && !call.traceparent.empty()) continue;
    const auto* allowed = std::ranges::find(allowed_headers, name, &Allowed::name);
    if (allowed != allowed_headers.end() && may_travel[static_cast<std::size_t>(allowed->travels)] &&
        !value.empty() && !is_configured(name)) {
      net::append_header(lines, name, value);
    }
  }
}

}  // namespace backstop::provider
