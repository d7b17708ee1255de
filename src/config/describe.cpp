#include <fmt/format.h>

#include <algorithm>

#include "backstop/config/url.hpp"
#include "backstop/core/json.hpp"
#include "backstop/core/text.hpp"
#include "sections.hpp"

namespace backstop::config {
namespace {

std::string credential_of(const Provider& provider) {
  if (provider.passthrough_key) return "the caller's key";
  if (provider.api_keys.size() == 1) return "1 key";
  if (!provider.api_keys.empty()) return fmt::format("{} keys", provider.api_keys.size());
  if (provider.entra.way == Entra::Way::client) return "Entra ID";
  if (provider.entra.way == Entra::Way::managed_identity) return "a managed identity";
  if (provider.aws.way == Aws::Way::web_identity) return "SigV4 by web identity";
  if (provider.aws.way == Aws::Way::container) return "SigV4 by container credentials";
  if (provider.type == ProviderType::vertex) return "Google credentials";
  return provider.type == ProviderType::bedrock ? "SigV4" : "no key";
}

template <class Enum>
std::string_view word_for(Enum value, const Names& names) {
  return names.at(static_cast<std::size_t>(value));
}

std::string duration_or_off(std::optional<Duration> duration) {
  return duration ? format_duration(*duration) : "off";
}

void add_body_phrases(const Policy& policy, std::vector<std::string>& phrases) {
  for (std::size_t index = 0; policy.params && index < param_names.size(); ++index) {
    const auto param = static_cast<Param>(index);
    const Params& params = *policy.params;
    if (!params.defaults[param].empty())
      phrases.push_back(fmt::format("default {} {}", param_names[index], params.defaults[param]));
    if (!params.set[param].empty())
      phrases.push_back(fmt::format("set {} {}", param_names[index], params.set[param]));
    if (params.drops(param)) phrases.push_back(fmt::format("drop {}", param_names[index]));
  }
  // Only the names, since a value may come from the environment.
  if (json::Document document; policy.extra_body && document.parse(*policy.extra_body)) {
    for (const json::Value member : document.root())
      phrases.push_back("extra_body " + shown_key(member.key()));
  }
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
      policy.max_output_tokens.initial_is_set ? "default tokens " + tokens(policy.max_output_tokens.initial)
                                              : "",
      "raise_to " + tokens(policy.max_output_tokens.raise_to),
      "ceiling " + tokens(policy.max_output_tokens.ceiling),
      policy.nonce ? fmt::format("nonce {}", word_for(*policy.nonce, nonce_names)) : "",
      fmt::format("validate {}", policy.validate),
      fmt::format("loop_detection {}", policy.loop_detection),
      policy.watch_is_set ? fmt::format("watch {}", word_for(policy.watch, when_names)) : "",
      fmt::format("hold {}", word_for(policy.hold, when_names)),
      "keep_alive " + format_duration(policy.keep_alive),
      fmt::format("replay {}", policy.replay),
      "hedge_after " + (policy.auto_hedge ? "auto" : duration_or_off(policy.hedge_after)),
      "queue " + duration_or_off(policy.queue),
      fmt::format("resume {}", policy.resume),
      fmt::format("builtin_tools {}", word_for(policy.builtin_tools, builtin_tools_names)),
      "schema_profile " + policy.schema_profile,
      fmt::format("breaker failures {}", policy.breaker.failures),
      "breaker cooldown " + format_duration(policy.breaker.cooldown)};
  for (std::size_t kind = 0; kind < failure_kind_count; ++kind) {
    if (const auto reaction = policy.on_failure[kind]) {
      phrases.push_back(fmt::format("on {} {}", name_of(static_cast<FailureKind>(kind)),
                                    word_for(*reaction, reaction_names)));
    }
  }
  add_body_phrases(policy, phrases);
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

std::string describe_items(const Split& split) {
  if (split.items == ItemForm::tag) return fmt::format("each <{}>", split.tag);
  if (split.items == ItemForm::json) return "the array at " + format_path(split.items_path);
  if (split.items == ItemForm::lines) return fmt::format("lines that match '{}'", split.line_pattern);
  return "attached files";
}

std::string describe_split(const Split& split) {
  std::string text = fmt::format("  split: {} into {}", describe_items(split), format_path(split.into));
  if (split.key) text += ", key " + format_path(*split.key);
  for (const MergeField& field : split.merge) {
    text += fmt::format(", {} {}", word_for(field.rule, merge_rule_names), format_path(field.path));
  }
  return text + fmt::format(", {} at once, {} calls in all\n", split.parallel, split.calls);
}

// Each phrase starts with a comma.
std::string describe_allowance(const RateLimits& limits, const std::optional<Budget>& budget) {
  std::string text;
  if (limits.requests_per_minute) text += fmt::format(", {} requests a minute", *limits.requests_per_minute);
  if (limits.tokens_per_minute) text += fmt::format(", {} tokens a minute", *limits.tokens_per_minute);
  if (limits.concurrent) text += fmt::format(", {} at once", *limits.concurrent);
  if (!budget) return text;
  const std::string_view period = word_for(budget->per, period_names);
  if (budget->micro_usd)
    text += fmt::format(", ${} each {}", static_cast<double>(*budget->micro_usd) / 1e6, period);
  if (budget->tokens) text += fmt::format(", {} tokens each {}", *budget->tokens, period);
  return text;
}

std::string describe_store(const Store& store) {
  if (!store.server) return store.file.empty() ? "" : fmt::format("store: the file {}\n", store.file);
  const StoreServer& server = *store.server;
  return fmt::format("store: {}://{}/{}, on_outage {}\n", server.tls ? "rediss" : "redis",
                     format_address({server.host, server.port}), server.database,
                     word_for(store.on_outage, outage_names));
}

std::string describe_observability(const Settings& settings) {
  std::string text;
  for (const Price& price : settings.prices) {
    text += fmt::format("price {}: ${} in, ${} out, for a million tokens\n", price.pattern, price.input,
                        price.output);
  }
  if (!settings.prices_file.empty()) text += fmt::format("prices_file: {}\n", settings.prices_file);
  if (const Otel& otel = settings.otel; !otel.traces_url.empty()) {
    text += fmt::format("otel: {} as {}, {} content\n", otel.traces_url, otel.service_name,
                        otel.content ? "with" : "without");
  }
  if (const Capture& capture = settings.capture; !capture.file.empty()) {
    text += fmt::format("capture: {}, {} requests\n", capture.file, capture.requests ? "with" : "without");
  }
  return text;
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
  return route.split ? text + describe_split(*route.split) : text;
}

bool carries_secret(std::string_view header) {
  const Names signs{"auth", "key", "token", "secret", "cookie", "passw", "signature", "credential"};
  return std::ranges::any_of(signs, [&](std::string_view sign) { return contains(header, sign); });
}

}  // namespace

std::string describe(const Settings& settings) {
  std::string text = fmt::format("listen {}\n", format_address(settings.listen));
  text += describe_store(settings.store);
  if (const std::string all = describe_allowance(settings.rate_limits, settings.budget); !all.empty()) {
    text += fmt::format("all traffic:{}\n", all.substr(1));
  }
  text += describe_observability(settings);
  for (const Client& client : settings.clients) {
    text += fmt::format("client {}: {}{}\n", shown_key(client.name),
                        client.routes.empty() ? "all routes" : fmt::to_string(fmt::join(client.routes, ", ")),
                        describe_allowance(client.limits, client.budget));
  }
  for (const Provider& provider : settings.providers) {
    text += fmt::format("provider {}: {} at {}, {}{}\n", provider.name, provider.vendor, provider.base_url,
                        credential_of(provider), describe_allowance(provider.limits, std::nullopt));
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
    secrets.insert(secrets.end(), {provider.entra.client_secret, provider.entra.identity_header,
                                   provider.aws.container_token, provider.aws.access_key_id,
                                   provider.aws.secret_access_key, provider.aws.session_token});
    for (const auto& [name, value] : provider.headers) {
      // Of "Bearer abc", the token may be echoed alone.
      if (carries_secret(name)) secrets.push_back(value.substr(value.rfind(' ') + 1));
    }
    if (const auto proxy = parse_proxy_url(provider.proxy.value_or(""))) {
      secrets.push_back(proxy->credentials.substr(proxy->credentials.find(':') + 1));
    }
  }
  if (settings.store.server) secrets.push_back(settings.store.server->password);
  for (const auto& [name, value] : settings.otel.headers)
    secrets.push_back(value.substr(value.rfind(' ') + 1));
  std::erase(secrets, "");
  // As an error that quotes a URL or a form spells them.
  for (std::size_t i = secrets.size(); i-- > 0;) {
    if (std::string encoded = percent_encode(secrets[i]); encoded != secrets[i])
      secrets.push_back(std::move(encoded));
  }
  return secrets;
}

}  // namespace backstop::config
