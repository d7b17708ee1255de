#pragma once

#include "backstop/policy/attempt_spec.hpp"

namespace backstop::policy {

// A world that says what the test tells it to.
struct FakeConditions : Conditions {
  virtual ~FakeConditions() = default;

  bool fallback_is_up = true;
  BudgetAnswer budget = BudgetAnswer::granted;
  std::optional<Duration> delay = std::chrono::seconds(2);
  Duration patience{};
  bool resumable = true;
  bool splittable = false;
  double fraction = 0.5;

  bool is_up(std::size_t /*target*/, Time /*now*/) override { return fallback_is_up; }
  BudgetAnswer spend_retry(std::size_t /*target*/, Time /*now*/) override { return budget; }
  std::optional<Duration> hedge_delay(std::size_t /*target*/, Silence /*silence*/) override { return delay; }
  Duration patience_before_diverting(std::size_t /*target*/, Silence /*silence*/, Time /*now*/) override {
    return patience;
  }
  bool can_resume() override { return resumable; }
  bool can_split() override { return splittable; }
  double jitter() override { return fraction; }
};

}  // namespace backstop::policy
