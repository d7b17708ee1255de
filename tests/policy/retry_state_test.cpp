#include "backstop/policy/retry_state.hpp"

#include <gmock/gmock.h>

#include <random>

#include "policy/fake_conditions.hpp"

namespace backstop::policy {
namespace {

using namespace std::chrono_literals;
using enum FailureKind;
using Verdict = RetryState::Verdict;
using Policies = std::vector<config::Policy>;

class Retries : public testing::Test {
 protected:
  RetryState make(const Policies& policies) { return {policies, traits, world}; }

  // Fails every attempt in the same way, and tells the way taken, as in "0 0:nonce 1:fallback give_up".
  std::string way(const FailedAttempt& failed, const Policies& policies = {{}, {.attempts = 1}}) {
    RetryState state = make(policies);
    std::string taken = "0";
    Verdict verdict{};
    for (Time now = start + failed.took; (verdict = state.after_failure(failed, now)) == Verdict::attempt;) {
      taken += " " + std::to_string(state.next().target) + ":" += name_of(state.next().cure);
      now += state.next().backoff + failed.took;
    }
    constexpr std::array words{"", " split", " deliver", " give_up", " fail"};
    return taken + words.at(static_cast<std::size_t>(verdict));
  }

  const Time start = Time() + 1h;
  RequestTraits traits{.start = start};
  FakeConditions world;
};

TEST_F(Retries, FollowTheTable) {
  const std::string next = " 1:fallback give_up";
  for (const auto kind : {unreachable, unavailable}) EXPECT_EQ(way({kind}), "0 0:retry 0:retry" + next);
  for (const auto kind : {loop, empty, malformed_call}) EXPECT_EQ(way({kind}), "0 0:nonce 0:nonce" + next);
  for (const auto kind : {invalid_json, schema_violation})
    EXPECT_EQ(way({kind}), "0 0:repair 0:repair" + next);
  for (const auto kind :
       {truncated, schema_rejected, filtered, auth, quota, not_found, context_length, bad_request, skipped}) {
    EXPECT_EQ(way({kind}), "0" + next) << name_of(kind);
  }
  EXPECT_EQ(way({timeout}), "0 0:nonce" + next);
  EXPECT_EQ(way({rate_limited}, {{.queue = {}}, {.attempts = 1, .queue = {}}}), "0" + next);
  EXPECT_EQ(way({.kind = refusal, .has_reply = true}), "0 deliver");
}

TEST_F(Retries, BackOffWithJitter) {
  const Policies policies(1);
  RetryState state = make(policies);
  world.fraction = 0;
  state.after_failure({unavailable}, start);
  EXPECT_EQ(state.next().backoff, 125ms);
  world.fraction = 0.5;
  state.after_failure({unavailable}, start);
  EXPECT_EQ(state.next().backoff, 375ms);
}

TEST_F(Retries, BackOffFromRateLimitsEvenWithNoBackoff) {
  const Policies policies{{.backoff = {}}};
  RetryState state = make(policies);
  Time now = start;
  for (int calls = 0; state.after_failure({.kind = rate_limited, .is_busy = true}, now) == Verdict::attempt;
       ++calls) {
    ASSERT_LT(calls, 50);
    now += state.next().backoff;
  }
}

TEST_F(Retries, WaitAsToldIfTheDeadlineAllows) {
  const Policies policies{{.timeouts = {.total = 10s}}};
  RetryState state = make(policies);
  ASSERT_EQ(state.after_failure({.kind = rate_limited, .retry_after = 7s}, start), Verdict::attempt);
  EXPECT_EQ(state.next().backoff, 7s);
  EXPECT_EQ(state.after_failure({.kind = rate_limited, .retry_after = 7s}, start + 7s), Verdict::give_up);
}

TEST_F(Retries, RateLimitsCostTimeInTheQueueAndNoAttempt) {
  EXPECT_EQ(way({.kind = rate_limited, .retry_after = 25s}, {{.attempts = 1}}),
            "0 0:retry 0:retry 0:retry 0:retry give_up");
}

TEST_F(Retries, GiveUpSoonOnARateLimitThatShowsNoSignOfPassing) {
  EXPECT_EQ(way({rate_limited}, {{}}), "0 0:retry 0:retry give_up");
  EXPECT_GT(way({.kind = rate_limited, .is_busy = true}, {{}}).size(), 100);
}

TEST_F(Retries, ComeBackToARateLimitedTargetIfNoOtherCanServe) {
  const Policies policies(2);
  RetryState state = make(policies);
  ASSERT_EQ(state.after_failure({.kind = rate_limited, .retry_after = 3s}, start), Verdict::attempt);
  EXPECT_EQ(state.next().target, 1);
  ASSERT_EQ(state.after_failure({auth}, start + 1s), Verdict::attempt);
  EXPECT_EQ(state.next().target, 0);
  EXPECT_EQ(state.next().backoff, 2s);
}

TEST_F(Retries, WaitAtTheRateLimitedTargetThatIsReadyFirst) {
  const Policies policies(2);
  RetryState state = make(policies);
  state.after_failure({.kind = rate_limited, .retry_after = 60s}, start);
  ASSERT_EQ(state.after_failure({.kind = rate_limited, .retry_after = 2s}, start), Verdict::attempt);
  EXPECT_EQ(state.next().target, 1);
}

TEST_F(Retries, LeaveForALongWaitOnlyIfTheProviderAskedForIt) {
  const Policies policies{{.backoff = 30s}, {}};
  RetryState state = make(policies);
  ASSERT_EQ(state.after_failure({unavailable}, start), Verdict::attempt);
  EXPECT_EQ(state.next().target, 0);
  ASSERT_EQ(state.after_failure({.kind = unavailable, .retry_after = 11s}, start), Verdict::attempt);
  EXPECT_EQ(state.next().target, 1);
}

TEST_F(Retries, FreeResendsCostNoAttempt) {
  const Policies policies{{.attempts = 2}};
  RetryState state = make(policies);
  EXPECT_EQ(state.after_failure({.kind = schema_rejected, .has_plainer_schema = true}, start),
            Verdict::attempt);
  EXPECT_EQ(state.after_failure({.kind = bad_request, .has_correction = true}, start), Verdict::attempt);
  EXPECT_EQ(state.after_failure({.kind = quota, .has_other_key = true}, start), Verdict::attempt);
  EXPECT_FALSE(state.next().last_chance);
  EXPECT_EQ(state.after_failure({.kind = truncated, .limit_can_rise = true}, start), Verdict::attempt);
  EXPECT_TRUE(state.next().raised);
  EXPECT_TRUE(state.next().last_chance);
  EXPECT_EQ(state.after_failure({empty}, start), Verdict::give_up);
}

TEST_F(Retries, SaveAThirdOfTheTimeForTheFallback) {
  const Policies policies(2, {.timeouts = {.attempt = 25s, .total = 60s, .total_is_set = true}});
  EXPECT_EQ(way({.kind = timeout, .took = 25s}, policies), "0 1:fallback 1:nonce give_up");
  const Deadlines late = make(policies).deadlines(start + 30s);
  EXPECT_EQ(late.silent, start + 40s);
  EXPECT_EQ(late.streaming, start + 40s);
  EXPECT_EQ(late.committed, start + 60s);
}

TEST_F(Retries, TheCallersPatienceBoundsSilenceButNotAStream) {
  const Policies policies(2, {.timeouts = {.total = 60s, .total_is_set = true}});
  traits.patience = 9s;
  const Deadlines deadlines = make(policies).deadlines(start);
  EXPECT_EQ(deadlines.silent, start + 6s);
  EXPECT_EQ(deadlines.streaming, start + 40s);
  EXPECT_EQ(deadlines.committed, start + 60s);
}

TEST_F(Retries, BuiltInLimitsNeverEndAStream) {
  const Policies policies(1);
  const Deadlines deadlines = make(policies).deadlines(start);
  EXPECT_EQ(deadlines.silent, start + 10min);
  EXPECT_EQ(deadlines.streaming, Time::max());
}

TEST_F(Retries, RepeatASideEffectOnlyIfNothingHappened) {
  traits.side_effects = true;
  EXPECT_EQ(way({timeout}, {{}, {}}), "0 give_up");
  EXPECT_EQ(way({.kind = quota, .did_nothing = true}, {{}, {}}), "0 1:fallback give_up");
  EXPECT_EQ(way({timeout}, {{.replay = true}}), "0 0:nonce give_up");
}

TEST_F(Retries, HeedTheBudgetAndTheCircuit) {
  EXPECT_EQ(way({.kind = unavailable, .circuit_open = true}), "0 1:fallback give_up");
  world.budget = BudgetAnswer::refused;
  EXPECT_EQ(way({unavailable}), "0 1:fallback give_up");
  EXPECT_EQ(way({loop}), "0 0:nonce 0:nonce 1:fallback give_up");
  world.budget = BudgetAnswer::wait;
  EXPECT_EQ(way({unavailable}, {{}, {}}), "0 1:fallback 1:retry 1:retry give_up");
}

TEST_F(Retries, TakeTheConfiguredReaction) {
  const auto with = [this](config::Reaction reaction, const FailedAttempt& failed) {
    config::Policy policy{.attempts = 2};
    policy.on_failure.at(static_cast<std::size_t>(failed.kind)) = reaction;
    return way(failed, {policy, {.attempts = 1}});
  };
  EXPECT_EQ(with(config::Reaction::retry, {filtered}), "0 0:retry 1:fallback give_up");
  EXPECT_EQ(with(config::Reaction::next, {loop}), "0 1:fallback give_up");
  EXPECT_EQ(with(config::Reaction::fail, {unavailable}), "0 fail");
  EXPECT_EQ(with(config::Reaction::deliver, {.kind = schema_violation, .has_reply = true}), "0 deliver");
}

TEST_F(Retries, ReturnToAnOpenCircuitIfNothingElseCanServe) {
  const Policies policies(2);
  RetryState state = make(policies);
  ASSERT_TRUE(state.may_bypass());
  state.after_open_circuit(start);
  EXPECT_FALSE(state.may_bypass());
  ASSERT_EQ(state.after_failure({skipped}, start), Verdict::attempt);
  EXPECT_EQ(state.next().target, 0);
  EXPECT_FALSE(state.may_bypass());
}

TEST_F(Retries, HedgeOnceOnEachTargetAndMoreOftenOnTheLast) {
  const Policies policies(2);
  RetryState state = make(policies);
  std::string targets;
  while (state.hedge(start) == Verdict::attempt) targets += std::to_string(state.next().target);
  EXPECT_EQ(targets, "011111");

  const Policies chosen{{.attempts = 2, .attempts_is_set = true}};
  RetryState bounded = make(chosen);
  EXPECT_EQ(bounded.hedge(start), Verdict::attempt);
  EXPECT_TRUE(bounded.next().nonce);
  EXPECT_EQ(bounded.hedge(start), Verdict::give_up);
}

TEST_F(Retries, SplitBeforeAnyFallback) {
  world.splittable = true;
  for (const auto kind : {truncated, context_length}) EXPECT_EQ(way({kind}), "0 split");
  for (const auto kind : {timeout, loop}) EXPECT_EQ(way({kind}), "0 0:nonce split");
  EXPECT_EQ(way({auth}), "0 1:fallback give_up");
  traits.is_part = true;
  EXPECT_EQ(way({timeout}), "0 split");
  EXPECT_EQ(way({schema_violation}), "0 0:repair 0:repair split");
}

TEST_F(Retries, ASingleCallIsNeverFollowedByAnother) {
  traits.single_call = true;
  EXPECT_EQ(way({unavailable}), "0 give_up");
  EXPECT_EQ(way({.kind = bad_request, .has_correction = true}), "0 give_up");
}

TEST_F(Retries, NeverExceedTheirAttemptsOrTheirTime) {
  std::mt19937 random(7);
  const Policies policies(3, {.timeouts = {.total = 20s}});
  for (int round = 0; round < 2000; ++round) {
    RetryState state = make(policies);
    std::array<int, 3> made{};
    for (Time now = start;;) {
      const FailedAttempt failed{.kind = static_cast<FailureKind>(random() % failure_kind_count),
                                 .took = random() % 3000 * 1ms,
                                 .limit_can_rise = !state.next().raised};
      made.at(state.next().target) += failed.kind == rate_limited ? 0 : 1;
      ASSERT_LE(made.at(state.next().target), 3);
      now += failed.took;
      if (state.after_failure(failed, now) != Verdict::attempt) break;
      now += state.next().backoff;
      ASSERT_LT(now, start + 20s);
    }
  }
}

}  // namespace
}  // namespace backstop::policy
