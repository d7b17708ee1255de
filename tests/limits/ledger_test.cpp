#include "limits/ledger.hpp"

#include <gmock/gmock.h>

#include "backstop/core/file.hpp"
#include "limits/spending_file.hpp"

namespace backstop::limits {
namespace {

using namespace std::chrono_literals;
using config::Period;

constexpr std::chrono::sys_seconds mid_january(1'800'000'100s);  // 2027-01-15T08:01:40Z

class OneProcess : public testing::Test {
 protected:
  void limit(config::RateLimits limits, std::optional<config::Budget> budget = {}) {
    ledger.configure({.clients = {{.name = "team", .limits = limits, .budget = std::move(budget)}}});
  }
  Admission request(Demand demand = {.input_tokens = 10}) const {
    return {.demand = demand, .arrived = now.steady, .patience = 10s};
  }
  Decision ask(Admission& admission) { return ledger.admit("team", admission, Sharing::none, now); }
  std::optional<Refused> spend(std::int64_t tokens, Demand demand = {.input_tokens = 10}) {
    Admission admission = request(demand);
    const Decision decision = ask(admission);
    EXPECT_FALSE(std::holds_alternative<Waiting>(decision));
    ledger.settle(admission, {.tokens = tokens, .answered = true}, now);
    const auto* refused = std::get_if<Refused>(&decision);
    return refused != nullptr ? std::optional(*refused) : std::nullopt;
  }
  std::int64_t remaining(Meter meter) { return ledger.account_of("team")->remaining(meter, now); }

  Ledger ledger{"only"};
  Moment now{.steady = Time() + 1h, .utc = mid_january};
};

TEST_F(OneProcess, ARateSaysWhenThereIsRoomAgain) {
  limit({.requests_per_minute = 2});
  EXPECT_FALSE(spend(1));
  now.steady += 20s;
  EXPECT_FALSE(spend(1));
  EXPECT_EQ(spend(1)->retry_after, 40s);
  now.steady += 40s;
  EXPECT_FALSE(spend(1));
  EXPECT_EQ(spend(1)->retry_after, 20s);
}

TEST_F(OneProcess, APromptAboveAMinutesTokensGetsAMinuteToItself) {
  limit({.tokens_per_minute = 1000});
  EXPECT_FALSE(spend(50));
  EXPECT_EQ(spend(5000, {.input_tokens = 5000})->retry_after, 60s);
  now.steady += 60s;
  EXPECT_FALSE(spend(5000, {.input_tokens = 5000}));
}

TEST_F(OneProcess, ABudgetEndsWithItsPeriodAndKeepsItsSpendingWhenThatChanges) {
  limit({}, config::Budget{.tokens = 100, .per = Period::hour});
  EXPECT_FALSE(spend(100));
  EXPECT_EQ(spend(1)->balance.budget_resets, mid_january + 3500s);
  now.utc += 3500s;
  EXPECT_FALSE(spend(30));
  limit({}, config::Budget{.tokens = 1000, .per = Period::month});
  EXPECT_EQ(remaining(budget_tokens), 870);
}

TEST_F(OneProcess, AnEstimateInTheWayMakesARequestWaitAndIsSettledOnce) {
  limit({}, config::Budget{.tokens = 1000});
  Admission first = request();
  Admission second = request();
  EXPECT_TRUE(std::holds_alternative<Admitted>(ask(first)));
  EXPECT_TRUE(std::holds_alternative<Waiting>(ask(second)));
  for (int i = 0; i < 2; ++i) ledger.settle(first, {.tokens = 30, .answered = true}, now);
  EXPECT_TRUE(std::holds_alternative<Admitted>(ask(second)));
  EXPECT_EQ(remaining(budget_tokens), 970);
}

TEST_F(OneProcess, AbsurdUsageDoesNotWrapAround) {
  limit({.tokens_per_minute = 1000}, config::Budget{.micro_usd = 1'000'000'000'000'000});
  std::vector<Admission> admissions(20, request({.max_output_tokens = 1}));
  for (Admission& admission : admissions) ask(admission);
  for (Admission& admission : admissions)
    ledger.settle(admission, {.tokens = INT64_MAX, .nanodollars = INT64_MAX}, now);
  EXPECT_EQ(spend(1)->meter, budget_usd);
}

TEST(Calendar, AMonthEndsAfterItsLastDay) {
  using namespace std::chrono;
  EXPECT_EQ(end_of(Period::month, sys_days(2028y / 2 / 29) + 23h), sys_days(2028y / 3 / 1));
  EXPECT_EQ(end_of(Period::month, sys_days(2027y / 12 / 1)), sys_days(2028y / 1 / 1));
}

std::string version_1_file() { return *read_file(BACKSTOP_SOURCE_DIR "/tests/limits/spending-v1.json"); }

TEST(SpendingFormat, Version1Opens) {
  const auto accounts = read_spending(version_1_file());
  ASSERT_TRUE(accounts);
  EXPECT_EQ(accounts->at("all").in(Period::month, mid_january).tokens, 9007199254740993);
  EXPECT_EQ(accounts->at("all").in(Period::hour, mid_january).nanodollars, 960000);
  EXPECT_EQ(accounts->at("client:support").in(Period::day, mid_january).tokens, 300);
  EXPECT_EQ(accounts->at("client:support").in(Period::hour, mid_january).tokens, 0);
  EXPECT_EQ(write_spending(*accounts), version_1_file());
}

TEST(SpendingFormat, DamageIsNeverTakenForZero) {
  const std::string whole = version_1_file();
  for (std::size_t size = 0; size + 1 < whole.size(); ++size)
    EXPECT_FALSE(read_spending(whole.substr(0, size)));
  EXPECT_FALSE(read_spending("{}"));
  EXPECT_FALSE(read_spending(std::string(whole).replace(whole.find("4500"), 1, "-")));
  EXPECT_THAT(read_spending(R"({"backstop_spending":2})").error().message, testing::HasSubstr("version 2"));
}

}  // namespace
}  // namespace backstop::limits
