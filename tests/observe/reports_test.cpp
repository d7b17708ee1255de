#include <gmock/gmock.h>

#include <random>

#include "observe/history.hpp"
#include "observe/records.hpp"

namespace backstop::observe {
namespace {

using testing::HasSubstr;

RequestRecord violating(std::vector<std::string> paths) {
  AttemptRecord attempt = bad_attempt("a/m", FailureKind::schema_violation);
  attempt.schema_paths = std::move(paths);
  return request_of(Outcome::repaired, {attempt, good_attempt("a/m", Cure::repair)});
}

void record_a_mixed_day(Observer& observer) {
  observer.record(plain_request());
  observer.record(violating({"$.priority"}));
  observer.record(request_of(Outcome::fallback, {bad_attempt("a/m", FailureKind::timeout),
                                                 bad_attempt("a/m", FailureKind::timeout, Cure::nonce),
                                                 good_attempt("b/m", Cure::fallback)}));
  observer.record(request_of(
      Outcome::failed, {bad_attempt("a/m", FailureKind::unavailable),
                        {.target = "b/m", .configured_target = "b/m", .failure = FailureKind::skipped}}));
  observer.record({.status = 404, .rejected = "unknown_model"});
  observer.record({.route = "classify", .status = 499});
  observer.record({.operation = "list_models", .status = 200, .outcome = Outcome::first_try});
}

TEST(Stats, AddsUpByRouteAndTarget) {
  Observer observer(-1);
  record_a_mixed_day(observer);
  const std::vector<TargetHealth> health{{"a/m", "open", 5}};
  const auto document = parsed(observer.stats({.requests_in_flight = 2, .targets = health}));
  const json::Value stats = document.root();
  const json::Value route = stats["routes"]["classify"];
  EXPECT_EQ(stats["total"]["requests"].integer(), 6);
  EXPECT_EQ(stats["rejections"].raw(), R"({"unknown_model":1})");
  EXPECT_EQ(route["outcomes"].raw(), R"({"first_try":1,"healed":0,"retried":0,"repaired":1,"fallback":1,)"
                                     R"("failed":1,"abandoned":1,"rejected":0})");
  EXPECT_EQ(route["success_rate"].number(), 0.75);
  EXPECT_EQ(route["mean_attempts"].number(), 7.0 / 4);
  EXPECT_EQ(route["failures"]["timeout"].raw(), R"({"class":"transport","count":2,"share":0.4})");
  EXPECT_EQ(route["cures"].raw(), R"({"nonce":{"tried":1,"worked":0},"repair":{"tried":1,"worked":1},)"
                                  R"("fallback":{"tried":1,"worked":1}})");
  EXPECT_EQ(route["tokens"].raw(),
            R"({"delivered":{"input":300,"output":30},"discarded":{"input":400,"output":40}})");
  EXPECT_EQ(route["latency_ms"]["p99"].number(), 20);
  EXPECT_EQ(route["targets"]["a/m"]["outcomes"]["failed"].integer(), 1);
  EXPECT_EQ(stats["targets"]["a/m"]["circuit"].str(), "open");
  EXPECT_EQ(stats["targets"]["b/m"]["attempts"].integer(), 1);
  EXPECT_EQ(stats["recent"].size(), 6U);
  EXPECT_EQ(stats["recent"].at(0)["outcome"].str(), "abandoned");
}

TEST(Metrics, TellTheSameFigures) {
  Observer observer(-1);
  record_a_mixed_day(observer);
  observer.record(request_of(Outcome::first_try, {good_attempt("c/\"x\\\n")}));
  const std::vector<TargetHealth> health{{"a/m", "open", 5}, {"never/counted", "open", 5}};
  const std::string text = observer.metrics({.requests_in_flight = 2, .targets = health});
  for (const std::string sample : {
           R"(requests_total{route="classify",target="b/m",outcome="fallback"} 1)",
           R"(attempts_total{route="classify",target="a/m"} 6)",
           R"(attempts_total{route="classify",target="c/\"x\\\n"} 1)",
           R"(failures_total{route="classify",target="a/m",kind="timeout",class="transport"} 2)",
           R"(cures_total{route="classify",target="a/m",cure="nonce",result="failed"} 1)",
           R"(schema_violations_total{route="classify",target="a/m",path="$.priority"} 1)",
           R"(tokens_total{route="classify",target="a/m",fate="discarded",direction="output"} 40)",
           R"(request_duration_seconds_bucket{route="classify",target="a/m",le="0.005"} 0)",
           R"(request_duration_seconds_bucket{route="classify",target="a/m",le="0.025"} 3)",
           R"(circuit_state{target="a/m",state="open"} 1)",
           "requests_in_flight 2",
       }) {
    EXPECT_THAT(text, HasSubstr("\nbackstop_" + sample + "\n"));
  }
  EXPECT_THAT(text, testing::Not(HasSubstr("never/counted")));
}

TEST(Ledger, BoundsTheNamesThatCallersChooseAndLosesNoCount) {
  Ledger ledger;
  for (int number = 0; number < 1000; ++number) {
    const bool mistyped = number < 500;
    AttemptRecord attempt = mistyped ? bad_attempt("a/*", FailureKind::not_found) : good_attempt("a/*");
    attempt.target = "a/" + std::to_string(number);
    ledger.add(request_of(Outcome::first_try, {attempt}, "(direct)"));
  }
  ledger.add(plain_request());
  const auto targets = ledger.targets();
  EXPECT_EQ(targets.size(), Ledger::max_chosen_models + 2);
  EXPECT_TRUE(targets.contains("a/500"));
  EXPECT_TRUE(targets.contains("a/m"));
  EXPECT_EQ(sum_of(targets).attempt_latency.count(), 1001U);
}

TEST(Stats, BlamesAFieldOnlyWhenItCausesMostViolations) {
  Observer observer(-1);
  const auto blamed = [&] {
    return std::string(parsed(observer.stats({})).root()["hints"].at(0)["path"].str());
  };
  for (const char* path : {"$.a", "$.a"}) observer.record(violating({path}));
  EXPECT_EQ(blamed(), "") << "two are too few to tell";
  for (const char* path : {"$.a", "$.b", "$.c", "$.d"}) observer.record(violating({path}));
  EXPECT_EQ(blamed(), "") << "half is not most";
  observer.record(violating({"$.a"}));
  EXPECT_EQ(blamed(), "$.a");
  EXPECT_THAT(observer.stats({}), HasSubstr("the schema and the prompt probably disagree"));
}

TEST(PathCounts, FindAFrequentPathThatComesAfterManyRareOnes) {
  PathCounts paths;
  for (int number = 0; number < 2000; ++number) {
    paths.add("$.rare" + std::to_string(number));
    if (number >= 1000 && number % 10 == 0) paths.add("$.frequent");
  }
  const auto top = paths.top();
  ASSERT_EQ(top.size(), 10U);
  EXPECT_EQ(top[0].path, "$.frequent");
  EXPECT_EQ(top[0].count, 100U);
  EXPECT_EQ(paths.total(), 2100U);
}

TEST(Histogram, QuantilesAreWithinAThird) {
  std::mt19937 random(7);
  std::lognormal_distribution<double> milliseconds(6, 2);
  std::vector<double> values(5000);
  Histogram histogram;
  for (double& value : values) {
    value = milliseconds(random);
    histogram.add(std::chrono::duration_cast<Duration>(value * 1ms));
  }
  std::ranges::sort(values);
  for (const double share : {0.01, 0.5, 0.9, 0.99}) {
    const double exact = values[static_cast<std::size_t>(share * 5000) - 1];
    EXPECT_NEAR(histogram.quantile_ms(share), exact, exact / 3);
  }
  EXPECT_EQ(std::ssize(values) - std::ranges::count_if(values, [](double value) { return value > 2500; }),
            static_cast<std::ptrdiff_t>(histogram.count_up_to(2500ms)));
}

TEST(Series, ForgetsWhatIsOlderThanItsLength) {
  Series series(1s);
  series.add(3500ms, ending_of(Outcome::failed), 10ms);
  series.add(4100ms, ending_of(Outcome::first_try), 10ms);
  EXPECT_EQ(series.points(5s).size(), 6U);
  EXPECT_EQ(series.points(5s)[3].timed, 1U);
  series.add(124s, ending_of(Outcome::first_try), 30ms);
  const auto points = series.points(124s);
  ASSERT_EQ(points.size(), Series::length);
  EXPECT_EQ(std::ranges::count(points, 0U, &Series::Point::timed), Series::length - 1);
  EXPECT_EQ(points.back().total_ms, 30);
}

TEST(RecentRequests, HealthyTrafficDoesNotPushOutAFailure) {
  RecentRequests recent;
  recent.add(ending_of(Outcome::failed), "the failure");
  for (int number = 0; number < 500; ++number)
    recent.add(ending_of(Outcome::first_try), std::to_string(number));
  const auto lines = recent.newest_first();
  ASSERT_EQ(lines.size(), RecentRequests::kept_of_each + 1);
  EXPECT_EQ(lines.front(), "499");
  EXPECT_EQ(lines.back(), "the failure");
}

}  // namespace
}  // namespace backstop::observe
