// What becomes of a silent call when the hedges beside it do not simply win.
#include <gtest/gtest.h>

#include "backstop/policy/request_machine.hpp"
#include "policy/fake_conditions.hpp"

namespace backstop::policy {
namespace {

using namespace std::chrono_literals;

class SilentCall : public testing::Test {
 protected:
  // Lets time pass until the next attempt asks for its turn, and gives that attempt.
  AttemptId next_attempt() {
    while (machine.next_wake() != Time::max() || !begun) {
      if (!std::exchange(begun, true)) machine.start(now);
      while (const auto action = machine.next_action()) {
        if (action->kind == Action::Kind::ask_turn) return action->attempt;
        EXPECT_EQ(action->kind, Action::Kind::start);
      }
      now = std::max(now, machine.next_wake());
      machine.on_timer(now);
    }
    throw std::logic_error("no attempt follows");
  }

  // Starts the next attempt, and gives its target.
  std::size_t call() {
    const AttemptId id = next_attempt();
    turn = machine.turn_request(now);
    machine.on_turn(id, now);
    return machine.spec(id).target;
  }

  const Time start = Time() + 1h;
  Time now = start;
  FakeConditions world;
  std::vector<config::Policy> policies{2};
  RequestMachine machine{policies, {.start = start}, world};
  TurnRequest turn;
  bool begun = false;
};

TEST_F(SilentCall, IsHedgedAgainWhenItsFallbackRefuses) {
  ASSERT_EQ(call(), 0U);
  ASSERT_EQ(call(), 0U);
  ASSERT_EQ(call(), 1U);
  machine.on_failure(2, {.kind = FailureKind::auth}, now);
  EXPECT_EQ(call(), 0U);
  EXPECT_LT(now - start, 10s);
}

TEST_F(SilentCall, IsHedgedAtItsOwnTargetWhileItMayNotBeDiverted) {
  world.patience = 60s;
  for (int i = 0; i < 3; ++i) ASSERT_EQ(call(), 0U);
  EXPECT_LT(now - start, 10s);
  EXPECT_EQ(call(), 1U);
  EXPECT_EQ(now - start, 60s);
}

TEST_F(SilentCall, LeavesALateHedgeItsWholeWaitForATurn) {
  world.fallback_is_up = false;
  world.delay = 3min;
  call();
  call();
  EXPECT_EQ(turn.deadline - now, 2min);
}

}  // namespace
}  // namespace backstop::policy
