#include <fmt/format.h>

#include <algorithm>

#include "backstop/config/url.hpp"
#include "backstop/core/text.hpp"
#include "sections.hpp"

namespace backstop::config {
namespace {

std::string credential_of(const Provider& provider) {
  if (provider.passthrough_key) return "the caller's key";
  if (provider.api_keys.size() == 1) return "1 key";
  if (!provider.api_keys.empty()) return fmt::format("{} keys", provider.api_keys.size());
  if (!provider.entra.client_id.empty()) return "Entra ID";
  if (provider.type == ProviderType::vertex) return "Google credentials";
  return provider.type == ProviderType::bedrock ? "SigV4" : "no key";
}

template <class Enum>
std::string_view word_for(Enum value, const Names& names) {
  return names.at(static_cast<std::size_t>(value));
}

// Every key of a policy with its value, in a fixed order.
std::vector<std::string> policy_phrases(const Policy& policy) {
  const auto tokens = [](std::optional<std::int64_t> limit) {
    return limit ? std::to_string(*limit) : "none";
  };
  std::vector<std::string> phrases{
      fmt::format("attempts {}", policy.attempts),
      "attempt timeout " + format_duration(policy.timeouts.attempt),
      "total timeout " + format_duration(policy.timeouts.total),
      "connect timeout " + format_duration(policy.timeouts.connect),
      "first_token timeout " + format_duration(policy.timeouts.first_token),
      "idle timeout " + format_duration(policy.timeouts.idle),
      "backoff " + format_duration(policy.backoff),
      "default tokens " + tokens(policy.max_output_tokens.initial),
      "raise_to " + tokens(policy.max_output_tokens.raise_to),
      "ceiling " + tokens(policy.max_output_tokens.ceiling),
      policy.nonce ? fmt::format("nonce {}", word_for(*policy.nonce, nonce_names)) : "",
      fmt::format("validate {}", policy.validate),
      fmt::format("loop_detection {}", policy.loop_detection),
      fmt::format("watch {}", word_for(policy.watch, when_names)),
      fmt::format("hold {}", word_for(policy.hold, when_names)),
      "keep_alive " + format_duration(policy.keep_alive),
      fmt::format("replay {}", policy.replay),
      policy.hedge_after ? "hedge_after " + format_duration(*policy.hedge_after) : "",
      "schema_profile " + policy.schema_profile,
      fmt::format("breaker failures {}", policy.breaker.failures),
      "breaker cooldown " + format_duration(policy.breaker.cooldown)};
  for (std::size_t kind = 0; kind < failure_kind_count; ++kind) {
    if (const auto reaction = policy.on_failure[kind]) {
      phrases.push_back(fmt::format("on {} {}", name_of(static_cast<FailureKind>(kind)),
                                    word_for(*reaction, reaction_names)));
    }
  }
  return phrases;
}

// The attempts and their time, then whatever differs from the built-in values.
std::string describe_policy(const Policy& policy) {
  constexpr std::size_t always_shown = 3;
  std::vector<std::string> built_in = policy_phrases({});
  built_in.erase(built_in.begin(), built_in.begin() + always_shown);
  std::vector<std::string> phrases = policy_phrases(policy);
  std::erase_if(phrases,
                [&](const std::string& phrase) { return std::ranges::count(built_in, phrase) != 0; });
  return fmt::to_string(fmt::join(phrases, ", "));
}

std::string describe_route(const Route& route, const Settings& settings) {
  std::string text = fmt::format("route {}\n", route.name);
  for (std::size_t place = 0; place < route.chain.size(); ++place) {
    const TargetGroup& group = route.chain[place];
    if (group.size() > 1) text += fmt::format("  {}. a group, in an order drawn by weight\n", place + 1);
    for (const Target& target : group) {
      text += group.size() > 1 ? fmt::format("     weight {}: ", target.weight)
                               : fmt::format("  {}. ", place + 1);
      text += fmt::format("{}/{}  ({})\n", settings.providers[target.provider].name, target.model,
                          describe_policy(target.policy));
    }
  }
  return text;
}

bool carries_secret(std::string_view header) {
  const Names signs{"auth", "key", "token", "secret", "cookie", "passw", "signature", "credential"};
  return std::ranges::any_of(signs, [&](std::string_view sign) { return contains(header, sign); });
}

}  // namespace

std::string describe(const Settings& settings) {
  std::string text = fmt::format("listen {}\n", format_address(settings.listen));
  for (const Client& client : settings.clients) {
    text +=
        fmt::format("client {}: {}\n", shown_key(client.name),
                    client.routes.empty() ? "all routes" : fmt::to_string(fmt::join(client.routes, ", ")));
  }
  for (const Provider& provider : settings.providers) {
    text += fmt::format("provider {}: {} at {}, {}\n", provider.name, provider.vendor, provider.base_url,
                        credential_of(provider));
  }
  for (const Route& route : settings.routes) text += describe_route(route, settings);
  if (settings.routes.empty()) {
    text += fmt::format("no routes: provider/model, or else the provider of the caller's dialect  ({})\n",
                        describe_policy(settings.defaults));
  }
  return text;
}

std::vector<std::string> secrets_of(const Settings& settings) {
  std::vector<std::string> secrets;
  std::ranges::transform(settings.clients, std::back_inserter(secrets), &Client::key);
  for (const Provider& provider : settings.providers) {
    secrets.insert(secrets.end(), provider.api_keys.begin(), provider.api_keys.end());
    secrets.insert(secrets.end(), {provider.entra.client_secret, provider.aws.access_key_id,
                                   provider.aws.secret_access_key, provider.aws.session_token});
    for (const auto& [name, value] : provider.headers) {
      // Of "Bearer abc", the token may be echoed alone.
      if (carries_secret(name)) secrets.push_back(value.substr(value.rfind(' ') + 1));
    }
    if (const auto proxy = parse_proxy_url(provider.proxy.value_or(""))) {
      secrets.push_back(proxy->credentials.substr(proxy->credentials.find(':') + 1));
    }
  }
  std::erase(secrets, "");
  // As an error that quotes a URL or a form spells them.
  for (std::size_t i = secrets.size(); i-- > 0;) {
    if (std::string encoded = percent_encode(secrets[i]); encoded != secrets[i])
      secrets.push_back(std::move(encoded));
  }
  return secrets;
}

}  // namespace backstop::config
