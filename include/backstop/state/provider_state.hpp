#pragma once

#include <map>
#include <memory>
#include <string>

#include "backstop/config/provider.hpp"
#include "backstop/state/key_ring.hpp"
#include "backstop/state/retry_budget.hpp"
#include "backstop/state/stated_limits.hpp"
#include "backstop/state/target_state.hpp"

namespace backstop::state {

// What outlives a request about one provider. Safe to share between threads.
class ProviderState {
 public:
  explicit ProviderState(config::Provider provider) : provider_(std::move(provider)) {}

  // Whether what was learned still holds after a reload.
  bool describes(const config::Provider& provider) const;

  std::shared_ptr<TargetState> target(const std::string& model);
  std::map<std::string, std::shared_ptr<TargetState>> targets();

  Guarded<RetryBudget> budget;
  PacerOf<StatedLimits> pacer;

 private:
  config::Provider provider_;
  Guarded<std::map<std::string, std::shared_ptr<TargetState>>> targets_;
};

}  // namespace backstop::state
