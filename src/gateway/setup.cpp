#include "backstop/gateway/setup.hpp"

#include <algorithm>

#include "backstop/core/text.hpp"

namespace backstop::gateway {
namespace {

bool counts_tokens_under(const config::Settings& settings) {
  const auto client_counts = [](const config::Client& client) {
    return client.budget || client.limits.tokens_per_minute;
  };
  const auto provider_counts = [](const config::Provider& provider) {
    return provider.limits.tokens_per_minute.has_value();
  };
  return !settings.prices.empty() || !settings.prices_file.empty() || !settings.otel.traces_url.empty() ||
         settings.budget || settings.rate_limits.tokens_per_minute ||
         std::ranges::any_of(settings.clients, client_counts) ||
         std::ranges::any_of(settings.providers, provider_counts);
}

observe::TargetHealth health_of(std::string name, state::TargetState& target, Time now) {
  observe::TargetHealth health{.target = std::move(name)};
  {
    const auto facts = target.facts.lock();
    health.circuit = facts->circuits.worst().name(now);
    health.failures_in_a_row = facts->circuits.worst().failures_in_a_row();
    for (const auto& [key, kind] : facts->silences.all()) {
      const state::SilenceModel& model = kind.model;
      health.hedge_thresholds.push_back(
          {.route = kind.route,
           .kind = kind.description,
           .before_output = model.before_output.threshold(),
           .within_output = model.within_output.count() > 0 ? model.within_output.threshold() : std::nullopt,
           .samples = model.before_output.count()});
    }
  }
  const state::Pace pace = target.pace(now);
  if (pace.requests_per_second) health.requests_per_minute = *pace.requests_per_second * 60;
  if (pace.tokens_per_second) health.tokens_per_minute = *pace.tokens_per_second * 60;
  health.queued = pace.queued;
  return health;
}

void append_allowances(std::vector<observe::Allowance>& all, const std::string& client,
                       const limits::Balance& balance) {
  for (const limits::Meter meter : limits::meters) {
    if (!balance.limits[meter]) continue;
    const double unit = meter == limits::budget_usd ? cost::Money::per_dollar : 1;
    all.push_back({.client = client,
                   .name = limits::meter_names[meter],
                   .limit = static_cast<double>(*balance.limits[meter]) / unit,
                   .remaining = static_cast<double>(balance.remaining[meter]) / unit});
    if (limits::is_budget(meter))
      all.back().resets_in = balance.budget_resets - std::chrono::system_clock::now();
  }
}

}  // namespace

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
    Upstream upstream{
        .provider = std::move(*provider),
        .state = std::make_shared<state::ProviderState>(wanted),
        .keys = std::make_shared<state::Guarded<state::KeyRing>>(state::KeyRing(wanted.api_keys.size()))};
    for (std::size_t i = 0; previous != nullptr && i < previous->upstreams.size(); ++i) {
      const Upstream& old = previous->upstreams[i];
      if (!old.state->describes(wanted)) continue;
      upstream.state = old.state;
      if (previous->settings.providers[i].api_keys == wanted.api_keys) upstream.keys = old.keys;
    }
    upstream.target_names["*"] = wanted.name + "/*";
    setup->upstreams.push_back(std::move(upstream));
  }
  for (const config::Route& route : setup->settings.routes) {
    for (const config::TargetGroup& group : route.chain) {
      for (const config::Target& target : group) {
        setup->upstreams[target.provider].target_names[target.model] =
            setup->settings.providers[target.provider].name + '/' + target.model;
      }
    }
  }
  auto prices = cost::PriceBook::load(setup->settings);
  if (!prices) return prices.error();
  setup->prices = std::move(*prices);
  setup->counts_tokens = counts_tokens_under(setup->settings);
  if (previous != nullptr) {
    setup->limiter = previous->limiter;
    setup->resumed_responses = previous->resumed_responses;
  }
  if (!setup->limiter && limits::Limiter::is_needed(setup->settings))
    setup->limiter = std::make_shared<limits::Limiter>();
  return std::shared_ptr<const Setup>(std::move(setup));
}

std::optional<Error> Setup::activate(observe::Observer& observer,
                                     const config::Environment& environment) const {
  const auto tell_of_store = [&observer](const std::optional<Error>& failure) {
    if (failure) {
      observer.event(observe::Observer::Level::error, "store_failed", failure->message);
    } else {
      observer.event(observe::Observer::Level::info, "store_recovered", "the store is up to date again");
    }
  };
  auto store = limiter ? limiter->open_store(settings.store, tell_of_store) : nullptr;
  if (!store) return store.error();
  if (auto error = observer.configure(settings, environment)) return error;

  std::vector<std::shared_ptr<state::ProviderState>> states;
  for (std::size_t i = 0; i < upstreams.size(); ++i) {
    states.push_back(upstreams[i].state);
    states.back()->pacer.with_throttle(
        [&](state::StatedLimits& stated) { stated.set(settings.providers[i].limits); });
  }
  if (limiter) limiter->configure(settings, std::move(*store), states);
  return std::nullopt;
}

std::vector<observe::Allowance> Setup::allowances() const {
  std::vector<observe::Allowance> all;
  if (!limiter) return all;
  append_allowances(all, "", limiter->balances("").all_traffic);
  for (const config::Client& client : settings.clients)
    append_allowances(all, client.name, limiter->balances(client.name).own);
  return all;
}

std::vector<observe::TargetHealth> Setup::health() const {
  std::vector<observe::TargetHealth> targets;
  const Time now = Clock::now();
  for (std::size_t i = 0; i < upstreams.size(); ++i) {
    for (const auto& [model, target] : upstreams[i].state->targets()) {
      targets.push_back(health_of(settings.providers[i].name + '/' + model, *target, now));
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
