#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backstop/config/load.hpp"
#include "backstop/cost/prices.hpp"
#include "backstop/limits/limiter.hpp"
#include "backstop/observe/observer.hpp"
#include "backstop/provider/provider.hpp"
#include "backstop/state/failed_requests.hpp"
#include "backstop/state/provider_state.hpp"

namespace backstop::gateway {

struct Upstream {
  std::shared_ptr<provider::Provider> provider;
  std::shared_ptr<state::ProviderState> state;
  std::shared_ptr<state::Guarded<state::KeyRing>> keys;
  std::map<std::string_view, std::string>
      target_names;  // provider/model, for each model as the config spells it
};

// One version of the configuration, ready for use. A request keeps the one it began with.
struct Setup {
  // What `previous`, which may be null, has learned about a provider carries over if that is unchanged.
  static Result<std::shared_ptr<const Setup>> make(config::Settings settings,
                                                   const config::Environment& environment,
                                                   const Setup* previous);

  // Puts it in force: opens the store, and hands the settings to the limiter and the observer, which outlives
  // every setup. After an error, nothing has changed.
  std::optional<Error> activate(observe::Observer& observer, const config::Environment& environment) const;

  std::string_view target_name(std::size_t provider, std::string_view configured_model) const {
    return upstreams[provider].target_names.at(configured_model);
  }
  std::vector<observe::TargetHealth> health() const;
  std::vector<observe::Allowance> allowances() const;
  // Strikes every credential from what a provider said.
  void redact(std::string& text, std::string_view caller_key) const;

  config::Settings settings;
  std::vector<Upstream> upstreams;  // one for each of the settings' providers
  std::vector<std::string> secrets;
  cost::PriceBook prices;
  std::shared_ptr<limits::Limiter> limiter;  // null until a config has limits or a store
  bool counts_tokens = false;  // for a price, a limit or a trace, so that streams are asked for their usage
  // By a hash of their ids.
  using ResumedResponses = state::Guarded<state::ExpiringMap<std::monostate, 65536>>;
  std::shared_ptr<ResumedResponses> resumed_responses = std::make_shared<ResumedResponses>();
  // It starts empty after a reload, which may have mended the chain.
  std::unique_ptr<state::FailedRequests> failed_requests = std::make_unique<state::FailedRequests>();
};

}  // namespace backstop::gateway
