#include <gtest/gtest.h>

#include "backstop/state/failed_requests.hpp"
#include "backstop/state/provider_state.hpp"

namespace backstop::state {
namespace {

using namespace std::chrono_literals;
const Time dawn = Time() + 1h;

TEST(Circuit, OpensAndThenProbesOnceForEachCooldown) {
  const config::Breaker breaker{.failures = 2, .cooldown = 10s};
  Circuit circuit;
  for (int repeat = 0; repeat < 5; ++repeat) circuit.failed(1, dawn, breaker);
  EXPECT_FALSE(circuit.blocks(dawn));
  circuit.failed(2, dawn, breaker);
  EXPECT_TRUE(circuit.blocks(dawn + 9s));
  EXPECT_EQ(circuit.name(dawn), "open");
  EXPECT_FALSE(circuit.blocks(dawn + 10s));
  circuit.admit(dawn + 10s, breaker);
  EXPECT_TRUE(circuit.blocks(dawn + 11s));
  EXPECT_EQ(circuit.name(dawn + 11s), "half_open");
  circuit.succeeded();
  EXPECT_FALSE(circuit.blocks(dawn + 11s));
}

TEST(Circuits, KeepTimeoutsToTheirRoute) {
  const config::Breaker breaker{.failures = 1};
  Circuits circuits;
  circuits.fed_by(FailureKind::timeout, "batch").failed(1, dawn, breaker);
  EXPECT_TRUE(circuits.blocks("batch", dawn));
  EXPECT_FALSE(circuits.blocks("chat", dawn));
  circuits.fed_by(FailureKind::unavailable, "batch").failed(1, dawn, breaker);
  EXPECT_TRUE(circuits.blocks("chat", dawn));
}

// Each request in a total outage wants two retries.
int retries_granted(int requests, Duration apart) {
  RetryBudget budget;
  int granted = 0;
  for (int i = 0; i < requests; ++i) {
    const Time now = dawn + i * apart;
    budget.count_first_attempt(now);
    for (int retry = 0; retry < 2 && budget.try_spend(now, 0.2); ++retry, ++granted)
      budget.note_result(false, now);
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

TEST(RetryBudget, MakesRoomAsRetriesSucceed) {
  RetryBudget budget;
  for (int i = 0; i < 1000; ++i) budget.count_first_attempt(dawn);
  int granted = 0;
  while (budget.try_spend(dawn + 1s, 0.2)) ++granted;
  EXPECT_EQ(granted, 200);
  EXPECT_TRUE(budget.is_worth_waiting_for(dawn + 1s));
  budget.refund(dawn + 1s);
  EXPECT_TRUE(budget.try_spend(dawn + 2s, 0.2));
  EXPECT_FALSE(budget.try_spend(dawn + 2s, 0.2));
  for (int i = 0; i < 150; ++i) budget.note_result(false, dawn + 2s);
  EXPECT_FALSE(budget.is_worth_waiting_for(dawn + 2s));
}

TEST(KeyRing, SkipsKeysThatRestForTheModel) {
  KeyRing keys(2);
  keys.rest(0, "large", dawn, 5s);
  EXPECT_EQ(keys.pick("large", dawn), 1);
  EXPECT_EQ(keys.pick("large", dawn), 1);
  EXPECT_NE(keys.pick("small", dawn), keys.pick("small", dawn));
  keys.rest(1, "", dawn, 9s);
  EXPECT_FALSE(keys.has_usable("large", dawn));
  EXPECT_EQ(keys.pick("large", dawn), 0);
}

TEST(ProviderState, StaysBoundedAndKeepsWhatIsFailing) {
  ProviderState state({.name = "p", .vendor = "openai"});
  state.target("down")->facts.lock()->circuits.fed_by(FailureKind::unavailable, "").failed(1, dawn, {});
  for (int i = 0; i < 2000; ++i) state.target("model-" + std::to_string(i));
  EXPECT_LE(state.targets().size(), 512);
  EXPECT_EQ(state.target("down")->facts.lock()->circuits.worst().failures_in_a_row(), 1);
}

TEST(SilenceModels, StayBoundedAndKeepWhatIsEstablished) {
  SilenceModels models;
  for (int i = 0; i < 50; ++i) models.of({.route = "steady"}).before_output.record(100ms);
  for (std::size_t schema = 1; schema < 2000; ++schema)
    models.of({.schema = schema}).before_output.record(1s);
  EXPECT_LE(models.all().size(), 128);
  EXPECT_EQ(models.of({.route = "steady"}).before_output.threshold(), 2s);
}

TEST(RequestKind, IsOneForBatchesOfALikeLength) {
  const auto class_of = [](const std::string& length, const std::string& item = "string") {
    return RequestKind::schema_class_of(R"({"minItems": )" + length + R"(,"maxItems":")" + length +
                                        R"(","items":{"type":")" + item + R"("}})");
  };
  EXPECT_EQ(class_of("120"), class_of("200"));
  EXPECT_NE(class_of("2"), class_of("200"));
  EXPECT_NE(class_of("200"), class_of("200", "object"));
  EXPECT_EQ(RequestKind::schema_class_of(""), 0);
  EXPECT_NE(RequestKind::schema_class_of(R"(Items")"), 0);
}

TEST(ExpiringMap, ForgetsInTimeAndStaysBounded) {
  ExpiringMap<int, 100> map;
  for (int i = 0; i < 1000; ++i) map.set(std::size_t(i), i, dawn + i * 1s);
  EXPECT_EQ(map.find(800, dawn), nullptr);
  EXPECT_EQ(*map.find(999, dawn), 999);
  EXPECT_EQ(map.find(999, dawn + 999s), nullptr);
}

TEST(RetryBudget, HoldsRetriesThatHangThoughEarlierOnesSucceeded) {
  RetryBudget budget;
  for (int i = 0; i < 50; ++i) budget.note_result(true, dawn);
  int granted = 0;
  for (int i = 0; i < 1000; ++i) {
    budget.count_first_attempt(dawn + 2s);
    granted += budget.try_spend(dawn + 2s, 0.2) ? 1 : 0;
  }
  EXPECT_LE(granted, 200);
}

TEST(RetryBudget, IsWorthWaitingForUntilMostRetriesHaveFailed) {
  RetryBudget budget;
  for (int i = 0; i < 30; ++i) ASSERT_TRUE(budget.try_spend(dawn, 0.2));
  for (int i = 0; i < 12; ++i) budget.note_result(false, dawn);
  EXPECT_TRUE(budget.is_worth_waiting_for(dawn));
  for (int i = 0; i < 12; ++i) budget.note_result(false, dawn);
  EXPECT_FALSE(budget.is_worth_waiting_for(dawn));
}

TEST(FailedRequests, KnowsRepeatsForAsLongAsClientsBackOff) {
  FailedRequests failed;
  const FailedRequests::Key key{.size = 10, .hash = 1};
  failed.add(key, std::nullopt, dawn);
  EXPECT_FALSE(failed.may_hold(11, dawn));
  EXPECT_FALSE(failed.find({.size = 10, .hash = 2}, dawn));
  for (const Duration since : {2s, 60s, 126s}) {
    EXPECT_TRUE(failed.may_hold(10, dawn + since) && failed.find(key, dawn + since));
    failed.repeat_failed(key, dawn + since);
  }
  EXPECT_FALSE(failed.find(key, dawn + 200s));
}

TEST(FailedRequests, GivesTheErrorAgainOnlyToTwoRetriesThatComeAsTold) {
  FailedRequests failed;
  const FailedRequests::Key key{.size = 10, .hash = 1};
  failed.add(key, dialect::ErrorReply{.status = 504}, dawn);
  failed.add(key, dialect::ErrorReply{.status = 504}, dawn);
  EXPECT_FALSE(failed.find(key, dawn + 50ms)->error);
  EXPECT_EQ(failed.find(key, dawn + 210ms)->error->status, 504);
  EXPECT_TRUE(failed.find(key, dawn + 420ms)->error);
  EXPECT_FALSE(failed.find(key, dawn + 630ms)->error);
}

TEST(FailedRequests, ExpectsOneRepeatForEachErrorUntilTheRequestSucceeds) {
  FailedRequests failed;
  const FailedRequests::Key key{.size = 10, .hash = 1};
  failed.add(key, std::nullopt, dawn);
  EXPECT_TRUE(failed.find(key, dawn));
  EXPECT_FALSE(failed.find(key, dawn));
  failed.repeat_failed(key, dawn);
  failed.succeeded(key);
  EXPECT_FALSE(failed.find(key, dawn));
}

}  // namespace
}  // namespace backstop::state
