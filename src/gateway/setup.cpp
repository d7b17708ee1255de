#include "backstop/gateway/setup.hpp"

#include <algorithm>

#include "backstop/core/text.hpp"

namespace backstop::gateway {

Result<std::shared_ptr<const Setup>> Setup::make(config::Settings settings,
                                                 const config::Environment& environment,
                                                 const Setup* previous) {
  auto setup = std::make_shared<Setup>(Setup{.settings = std::move(settings)});
  setup->secrets = config::secrets_of(setup->settings);
  // Longest first, so that a key that begins with another is struck whole.
  std::ranges::sort(setup->secrets, std::greater(), &std::string::size);
  for (const config::Provider& wanted : setup->settings.providers) {
    auto provider = provider::Provider::make(wanted, environment);
    if (!provider) return provider.error();
    Upstream upstream{std::move(*provider), std::make_shared<state::ProviderState>(wanted)};
    for (const Upstream& old :
         previous != nullptr ? std::span(previous->upstreams) : std::span<const Upstream>()) {
      if (old.state->describes(wanted)) upstream.state = old.state;
    }
    upstream.target_names["*"] = wanted.name + "/*";
    setup->upstreams.push_back(std::move(upstream));
  }
  for (const config::Route& route : setup->settings.routes) {
    for (const config::Step& step : route.chain) {
      for (const config::Target& target : step) {
        setup->upstreams[target.provider].target_names[target.model] =
            setup->settings.providers[target.provider].name + '/' + target.model;
      }
    }
  }
  return std::shared_ptr<const Setup>(std::move(setup));
}

std::vector<observe::TargetHealth> Setup::health() const {
  std::vector<observe::TargetHealth> targets;
  const Time now = Clock::now();
  for (std::size_t i = 0; i < upstreams.size(); ++i) {
    for (const auto& [model, target] : upstreams[i].state->targets()) {
      const state::Circuit circuit = target->lock()->circuit;
      targets.push_back(
          {settings.providers[i].name + '/' + model, circuit.name(now), circuit.failures_in_a_row()});
    }
  }
  return targets;
}

void Setup::redact(std::string& text, std::string_view caller_key) const {
  const auto strike = [&](std::string_view secret) {
    // A placeholder such as "x" is no secret, and striking it would garble every message.
    constexpr std::size_t shortest_secret = 5;
    if (secret.size() >= shortest_secret) replace_all(text, secret, "[redacted]");
  };
  for (const std::string& secret : secrets) strike(secret);
  strike(caller_key);
  strike(percent_encode(caller_key));
  for (const Upstream& upstream : upstreams) upstream.provider->redact(text);
}

}  // namespace backstop::gateway
