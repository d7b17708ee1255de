#include "backstop/policy/course.hpp"

#include <gmock/gmock.h>

#include <random>

namespace backstop::policy {
namespace {

using namespace std::chrono_literals;
using enum FailureKind;
using Verdict = Course::Verdict;

const Time start = Time() + 1h;

// Fails every attempt in the same way, and tells the course taken, as in "0 0:nonce 1:fallback give_up".
std::string course_of(const Setback& setback, const std::vector<config::Policy>& targets,
                      bool side_effects = false) {
  Course course(targets, start, side_effects);
  std::string taken = "0";
  Verdict verdict{};
  for (Time now = start + setback.took; (verdict = course.after(setback, now, 0.5)) == Verdict::attempt;) {
    taken += " " + std::to_string(course.step().target) + ":" += name_of(course.step().cure);
    now += course.step().wait + setback.took;
  }
  return taken + (verdict == Verdict::deliver ? " deliver" : verdict == Verdict::fail ? " fail" : " give_up");
}

std::string course_of(const Setback& setback) { return course_of(setback, {{}, {.attempts = 1}}); }

TEST(Course, FollowsTheTable) {
  const std::string next = " 1:fallback give_up";
  for (const auto kind : {unreachable, unavailable}) EXPECT_EQ(course_of({kind}), "0 0:retry 0:retry" + next);
  for (const auto kind : {loop, empty, malformed_call})
    EXPECT_EQ(course_of({kind}), "0 0:nonce 0:nonce" + next);
  for (const auto kind : {invalid_json, schema_violation})
    EXPECT_EQ(course_of({kind}), "0 0:repair 0:repair" + next);
  for (const auto kind :
       {truncated, schema_rejected, filtered, auth, quota, not_found, context_length, skipped}) {
    EXPECT_EQ(course_of({kind}), "0" + next) << name_of(kind);
  }
  EXPECT_EQ(course_of({timeout}), "0 0:nonce" + next);
  EXPECT_EQ(course_of({.kind = rate_limited, .fallback_is_up = true}), "0" + next);
  EXPECT_EQ(course_of({.kind = refusal, .has_reply = true}), "0 deliver");
  EXPECT_EQ(course_of({bad_request}), "0 give_up");
  EXPECT_EQ(course_of({.kind = bad_request, .translated = true}), "0" + next);
}

TEST(Course, BacksOffWithJitter) {
  const std::vector<config::Policy> targets(1);
  Course course(targets, start, false);
  course.after({unavailable}, start, 0);
  EXPECT_EQ(course.step().wait, 125ms);
  course.after({unavailable}, start, 0.5);
  EXPECT_EQ(course.step().wait, 375ms);
}

TEST(Course, WaitsAsToldIfTheDeadlineAllows) {
  const std::vector<config::Policy> targets{{.timeouts = {.total = 10s}}};
  Course course(targets, start, false);
  ASSERT_EQ(course.after({.kind = rate_limited, .retry_after = 7s}, start, 0), Verdict::attempt);
  EXPECT_EQ(course.step().wait, 7s);
  EXPECT_EQ(course.after({.kind = rate_limited, .retry_after = 7s}, start + 7s, 0), Verdict::give_up);
}

TEST(Course, LeavesForALongWaitOnlyIfTheProviderAskedForIt) {
  const std::vector<config::Policy> targets{{.backoff = 30s}, {}};
  Course course(targets, start, false);
  ASSERT_EQ(course.after({.kind = unavailable, .fallback_is_up = true}, start, 0), Verdict::attempt);
  EXPECT_EQ(course.step().target, 0);
  ASSERT_EQ(course.after({.kind = unavailable, .retry_after = 11s, .fallback_is_up = true}, start, 0),
            Verdict::attempt);
  EXPECT_EQ(course.step().target, 1);
}

TEST(Course, FreeResendsCostNoAttempt) {
  const std::vector<config::Policy> targets{{.attempts = 2}};
  Course course(targets, start, false);
  EXPECT_EQ(course.after({.kind = schema_rejected, .has_plainer_schema = true}, start, 0), Verdict::attempt);
  EXPECT_EQ(course.after({.kind = bad_request, .has_correction = true}, start, 0), Verdict::attempt);
  EXPECT_EQ(course.after({.kind = quota, .has_other_key = true}, start, 0), Verdict::attempt);
  EXPECT_EQ(course.after({.kind = truncated, .limit_can_rise = true}, start, 0), Verdict::attempt);
  EXPECT_TRUE(course.step().raised);
  EXPECT_EQ(course.after({empty}, start, 0), Verdict::give_up);
}

TEST(Course, SavesAThirdOfTheTimeForTheFallback) {
  const std::vector<config::Policy> targets(
      2, {.timeouts = {.attempt = 25s, .total = 60s, .total_is_set = true}});
  EXPECT_EQ(course_of({.kind = timeout, .took = 25s}, targets), "0 1:fallback 1:nonce give_up");
  const Deadlines late = Course(targets, start, false).deadlines(start + 30s);
  EXPECT_EQ(late.silent, start + 40s);
  EXPECT_EQ(late.streaming, start + 40s);
  EXPECT_EQ(late.committed, start + 60s);
}

TEST(Course, TheCallersPatienceBoundsSilenceButNotAStream) {
  const std::vector<config::Policy> targets(2, {.timeouts = {.total = 60s, .total_is_set = true}});
  const Deadlines deadlines = Course(targets, start, false, 9s).deadlines(start);
  EXPECT_EQ(deadlines.silent, start + 6s);
  EXPECT_EQ(deadlines.streaming, start + 40s);
  EXPECT_EQ(deadlines.committed, start + 60s);
}

TEST(Course, BuiltInLimitsNeverEndAStream) {
  const std::vector<config::Policy> targets(1);
  const Deadlines deadlines = Course(targets, start, false).deadlines(start);
  EXPECT_EQ(deadlines.silent, start + 10min);
  EXPECT_EQ(deadlines.streaming, Time::max());
}

TEST(Course, RepeatsASideEffectOnlyIfNothingHappened) {
  EXPECT_EQ(course_of({timeout}, {{}, {}}, true), "0 give_up");
  EXPECT_EQ(course_of({.kind = quota, .did_nothing = true}, {{}, {}}, true), "0 1:fallback give_up");
  EXPECT_EQ(course_of({timeout}, {{.replay = true}}, true), "0 0:nonce give_up");
}

TEST(Course, HeedsTheBudgetAndTheCircuit) {
  EXPECT_EQ(course_of({.kind = unavailable, .within_budget = false}), "0 1:fallback give_up");
  EXPECT_EQ(course_of({.kind = unavailable, .circuit_open = true, .fallback_is_up = true}),
            "0 1:fallback give_up");
  EXPECT_EQ(course_of({.kind = loop, .within_budget = false}), "0 0:nonce 0:nonce 1:fallback give_up");
}

TEST(Course, TakesTheConfiguredReaction) {
  const auto with = [](config::Reaction reaction, const Setback& setback) {
    config::Policy policy{.attempts = 2};
    policy.on_failure.at(static_cast<std::size_t>(setback.kind)) = reaction;
    return course_of(setback, {policy, {.attempts = 1}});
  };
  EXPECT_EQ(with(config::Reaction::retry, {filtered}), "0 0:retry 1:fallback give_up");
  EXPECT_EQ(with(config::Reaction::next, {loop}), "0 1:fallback give_up");
  EXPECT_EQ(with(config::Reaction::fail, {unavailable}), "0 fail");
  EXPECT_EQ(with(config::Reaction::deliver, {.kind = schema_violation, .has_reply = true}), "0 deliver");
}

TEST(Course, ReturnsToAnOpenCircuitIfNothingElseCanServe) {
  const std::vector<config::Policy> targets(2);
  Course course(targets, start, false);
  ASSERT_TRUE(course.may_bypass());
  course.after({.kind = skipped, .circuit_open = true}, start, 0);
  EXPECT_FALSE(course.may_bypass());
  ASSERT_EQ(course.after({skipped}, start, 0), Verdict::attempt);
  EXPECT_EQ(course.step().target, 0);
  EXPECT_FALSE(course.may_bypass());
}

TEST(Course, HedgesOnceOnEachTarget) {
  const std::vector<config::Policy> targets(2);
  Course course(targets, start, false);
  ASSERT_TRUE(course.hedge(start, true));
  EXPECT_TRUE(course.step().nonce);
  ASSERT_TRUE(course.hedge(start, true));
  EXPECT_EQ(course.step().target, 1);
  EXPECT_FALSE(course.hedge(start, false));
  EXPECT_FALSE(Course(targets, start, true).hedge(start, true));
}

TEST(Course, NeverExceedsItsAttemptsOrItsTime) {
  std::mt19937 random(7);
  const std::vector<config::Policy> targets(3, {.timeouts = {.total = 20s}});
  for (int round = 0; round < 2000; ++round) {
    Course course(targets, start, false);
    std::array<int, 3> made{1, 0, 0};
    for (Time now = start;;) {
      const Setback setback{.kind = static_cast<FailureKind>(random() % failure_kind_count),
                            .took = random() % 3000 * 1ms,
                            .limit_can_rise = !course.step().raised};
      now += setback.took;
      if (course.after(setback, now, 0.9) != Verdict::attempt) break;
      now += course.step().wait;
      ASSERT_LT(now, start + 20s);
      ASSERT_LE(++made.at(course.step().target), 3);
    }
  }
}

}  // namespace
}  // namespace backstop::policy
