#include "provider/token_keeper.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <thread>

namespace backstop::provider {
namespace {

using namespace std::chrono_literals;

class TokenKeeperTest : public ::testing::Test {
 protected:
  void answer(const std::string& token) { asked.back()(Token{token, 1h}); }
  std::string held() const { return keeper->current()->value; }
  void run_what_was_posted() {
    loop.post([this] { loop.stop(); });
    loop.run();
  }

  net::Loop loop;
  Time now = Clock::now();
  std::vector<OnToken> asked;
  std::shared_ptr<TokenKeeper> keeper = std::make_shared<TokenKeeper>(
      [this](net::Loop&, OnToken done) { asked.push_back(std::move(done)); }, [this] { return now; });
};

TEST_F(TokenKeeperTest, AsksOnceForAllThreadsAndAnswersEachOnItsOwn) {
  constexpr int threads = 4;
  std::latch waiting(threads);
  std::atomic<int> answered = 0;
  {
    std::vector<net::Loop> loops(threads);
    std::vector<std::jthread> running;
    running.reserve(threads);
    for (net::Loop& own : loops) {
      running.emplace_back([&] {
        keeper->when_ready(own, [&, id = std::this_thread::get_id()](const std::optional<Failure>& failure) {
          if (!failure && id == std::this_thread::get_id() && keeper->ready(own)) ++answered;
          own.stop();
        });
        waiting.count_down();
        own.run();
      });
    }
    waiting.wait();
    answer("first");
  }
  EXPECT_EQ(asked.size(), 1);
  EXPECT_EQ(answered, threads);
}

TEST_F(TokenKeeperTest, RenewsAheadOfTimeAndOutlastsAFailedRenewal) {
  EXPECT_FALSE(keeper->ready(loop));
  keeper->when_ready(loop, [](const auto&) {});
  answer("first");
  now += 54min;
  EXPECT_TRUE(keeper->ready(loop));
  EXPECT_EQ(asked.size(), 1);

  now += 2min;
  EXPECT_TRUE(keeper->ready(loop) && keeper->ready(loop));
  ASSERT_EQ(asked.size(), 2);
  asked.back()(Failure{});
  EXPECT_TRUE(keeper->ready(loop));
  EXPECT_EQ(asked.size(), 2) << "a failed renewal is not repeated at once";
  EXPECT_EQ(held(), "first");

  now += 10s;
  EXPECT_TRUE(keeper->ready(loop));
  answer("second");
  EXPECT_EQ(held(), "second");
  std::string echo = "first second";
  keeper->redact(echo);
  EXPECT_EQ(echo, "[redacted] [redacted]");
  now += 1h;
  EXPECT_FALSE(keeper->ready(loop));
}

TEST_F(TokenKeeperTest, ManyRefusalsOfOneTokenCostOneRenewal) {
  keeper->when_ready(loop, [](const auto&) {});
  answer("revoked");
  keeper->renew();
  EXPECT_FALSE(keeper->ready(loop));
  keeper->when_ready(loop, [](const auto&) {});
  answer("new");
  keeper->renew();
  EXPECT_TRUE(keeper->ready(loop));
  EXPECT_EQ(asked.size(), 2);
}

TEST_F(TokenKeeperTest, TellsWaitersOfAFailureAndAsksAgainForTheNext) {
  std::optional<Failure> heard;
  keeper->when_ready(loop, [&](std::optional<Failure> failure) { heard = std::move(failure); });
  asked.back()(Failure{.kind = FailureKind::auth});
  EXPECT_FALSE(heard) << "only the loop may call back";
  run_what_was_posted();
  ASSERT_TRUE(heard);
  EXPECT_EQ(heard->kind, FailureKind::auth);
  keeper->when_ready(loop, [](const auto&) {});
  EXPECT_EQ(asked.size(), 2);
}

}  // namespace
}  // namespace backstop::provider
