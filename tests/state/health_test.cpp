#include <gtest/gtest.h>

#include "backstop/state/provider_state.hpp"

namespace backstop::state {
namespace {

using namespace std::chrono_literals;
const Time dawn = Time() + 1h;

TEST(Circuit, OpensAndThenProbesOnceForEachCooldown) {
  const config::Breaker breaker{.failures = 2, .cooldown = 10s};
  Circuit circuit;
  circuit.failed(dawn, breaker);
  EXPECT_TRUE(circuit.admit(dawn, breaker));
  circuit.failed(dawn, breaker);
  EXPECT_FALSE(circuit.admit(dawn + 9s, breaker));
  EXPECT_EQ(circuit.name(dawn), "open");
  EXPECT_TRUE(circuit.admit(dawn + 10s, breaker));
  EXPECT_FALSE(circuit.admit(dawn + 11s, breaker));
  EXPECT_EQ(circuit.name(dawn + 11s), "half_open");
  circuit.succeeded();
  EXPECT_TRUE(circuit.admit(dawn + 11s, breaker));
}

// Each request in a total outage wants two retries.
int retries_granted(int requests, Duration apart) {
  RetryBudget budget;
  int granted = 0;
  for (int i = 0; i < requests; ++i) {
    const Time now = dawn + i * apart;
    budget.count_first_attempt(now);
    for (int retry = 0; retry < 2 && budget.allows_retry(now, 0.2); ++retry, ++granted)
      budget.count_retry(now);
  }
  return granted;
}

TEST(RetryBudget, BoundsAnOutageAndSparesAQuietProxy) {
  EXPECT_LE(retries_granted(6000, 10ms), 1200);
  EXPECT_GE(retries_granted(6000, 10ms), 1100);
  EXPECT_EQ(retries_granted(100, 1s), 200);
}

TEST(RetryBudget, HoldsWheneverAModestLoadIsMeasured) {
  for (int requests = 150; requests <= 1000; requests += 10) {
    EXPECT_LE(retries_granted(requests, 50ms), requests / 5) << requests;
    EXPECT_GE(retries_granted(requests, 50ms), requests / 6) << requests;
  }
}

TEST(RetryBudget, LetsABusyProxyRetryAllOfAShortBurstOfFailures) {
  RetryBudget budget;
  for (int i = 0; i < 1000; ++i) budget.count_first_attempt(dawn);
  int granted = 0;
  for (; budget.allows_retry(dawn + 1s, 0.2); ++granted) budget.count_retry(dawn + 1s);
  EXPECT_EQ(granted, 200);
}

TEST(KeyRing, SkipsKeysThatAreCooling) {
  KeyRing keys(2);
  EXPECT_NE(keys.pick(dawn), keys.pick(dawn));
  EXPECT_TRUE(keys.cool(0, dawn, 5s));
  EXPECT_EQ(keys.pick(dawn), 1);
  EXPECT_EQ(keys.pick(dawn), 1);
  EXPECT_FALSE(keys.cool(1, dawn, 9s));
  EXPECT_EQ(keys.pick(dawn), 0);
}

TEST(ProviderState, StaysBoundedAndKeepsWhatIsFailing) {
  ProviderState state({.name = "p", .vendor = "openai"});
  state.target("down")->lock()->circuit.failed(dawn, {});
  for (int i = 0; i < 2000; ++i) state.target("model-" + std::to_string(i));
  EXPECT_LE(state.targets().size(), 512);
  EXPECT_EQ(state.target("down")->lock()->circuit.failures_in_a_row(), 1);
}

}  // namespace
}  // namespace backstop::state
