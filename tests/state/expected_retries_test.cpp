#include "backstop/state/expected_retries.hpp"

#include <gtest/gtest.h>

namespace backstop::state {
namespace {

using namespace std::chrono_literals;

const Time failed_at = Time() + 1h;

TEST(ExpectedRetries, AnswersTwoRetriesThatComeWhenTheyWereTold) {
  ExpectedRetries retries;
  retries.expect(7, {.status = 504}, failed_at);
  EXPECT_EQ(retries.take(7, failed_at + 205ms).value().status, 504);
  EXPECT_EQ(retries.take(7, failed_at + 410ms).value().status, 504);
  EXPECT_FALSE(retries.take(7, failed_at + 615ms));
}

TEST(ExpectedRetries, LeavesEveryOtherRequestAlone) {
  ExpectedRetries retries;
  retries.expect(7, {.status = 502}, failed_at);
  EXPECT_FALSE(retries.take(8, failed_at + 205ms));
  EXPECT_FALSE(retries.take(7, failed_at + 20ms));
  EXPECT_FALSE(retries.take(7, failed_at + 1s));
  EXPECT_TRUE(retries.any(failed_at + 205ms));
  EXPECT_FALSE(retries.any(failed_at + 1s));
}

TEST(ExpectedRetries, TakesOneRetryForEachFailure) {
  ExpectedRetries retries;
  retries.expect(7, {.status = 502}, failed_at);
  EXPECT_TRUE(retries.take(7, failed_at + 205ms));
  EXPECT_FALSE(retries.take(7, failed_at + 206ms));
}

}  // namespace
}  // namespace backstop::state
