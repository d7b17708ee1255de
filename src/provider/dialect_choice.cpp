#include "provider/dialect_choice.hpp"

#include "backstop/dialect/quirks.hpp"

namespace backstop::provider {
namespace {

bool has_responses_api(const config::Provider& provider) {
  if (provider.type != config::ProviderType::azure) return provider.vendor == "openai";
  // Of Azure's dated versions, only the previews from March 2025 on have it.
  const std::string& version = provider.api_version;
  return !version.starts_with("20") || (version >= "2025-03" && version.ends_with("-preview"));
}

bool generates_by_responses(const config::Provider& provider, dialect::Id callers, std::string_view model,
                            bool has_tools) {
  if (provider.api != config::Api::unset) return provider.api == config::Api::responses;
  if (!has_responses_api(provider)) return false;
  if (callers == dialect::Id::openai_responses) return true;
  const dialect::Quirks quirks = dialect::known_quirks(provider.vendor, model);
  if (quirks.only_responses) return true;
  if (!has_tools) return false;
  // Some take tools through chat only with their reasoning off, which only a chat caller expects.
  return quirks.tools_need_responses ||
         (quirks.no_reasoning_with_tools && callers != dialect::Id::openai_chat);
}

}  // namespace

dialect::Id choose_dialect(const config::Provider& provider, const dialect::Endpoint& endpoint,
                           std::string_view model, bool has_tools) {
  using dialect::Id;
  switch (provider.type) {
    case config::ProviderType::gemini:
    case config::ProviderType::vertex:
      return config::is_claude_on_vertex(provider, model) ? Id::anthropic : Id::gemini;
    case config::ProviderType::anthropic:
      return Id::anthropic;
    case config::ProviderType::bedrock:
      return Id::bedrock;
    case config::ProviderType::openai:
    case config::ProviderType::azure:
      break;
  }
  if (endpoint.operation == dialect::Operation::count_tokens) return Id::openai_responses;
  if (endpoint.operation != dialect::Operation::generate) return Id::openai_chat;
  return generates_by_responses(provider, endpoint.dialect, model, has_tools) ? Id::openai_responses
                                                                              : Id::openai_chat;
}

}  // namespace backstop::provider
