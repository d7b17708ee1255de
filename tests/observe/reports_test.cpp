#include <gmock/gmock.h>

#include <random>

#include "observe/books.hpp"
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
                                     R"("resumed":0,"split":0,"failed":1,"abandoned":1,"rejected":0})");
  EXPECT_EQ(route["shares"].raw(), R"({"first_try":0.2,"rescued":0.4,"failed":0.2,"abandoned":0.2})");
  EXPECT_EQ(route["success_rate"].number(), 0.6);
  EXPECT_EQ(route["unanswered"].integer(), 2);
  EXPECT_EQ(route["mean_attempts"].number(), 7.0 / 5);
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
           R"(tokens_total{route="classify",target="a/m",client="",fate="discarded",direction="output"} 40)",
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
    ledger.add(request_of(Outcome::first_try, {attempt}, "(direct)"), 1s);
  }
  ledger.add(plain_request(), 2s);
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
  series.add(3500ms, Ending::failed, 10ms);
  series.add(4100ms, Ending::first_try, 10ms);
  EXPECT_EQ(series.points(5s).size(), 6U);
  EXPECT_EQ(series.points(5s)[3].timed, 1U);
  series.add(124s, Ending::first_try, 30ms);
  const auto points = series.points(124s);
  ASSERT_EQ(std::ssize(points), Series::length);
  EXPECT_EQ(std::ranges::count(points, 0U, &Series::Point::timed), Series::length - 1);
  EXPECT_EQ(points.back().total, 30ms);
}

std::string stat(const Observer& observer, std::initializer_list<std::string_view> path,
                 const Gauges& gauges = {}) {
  const auto document = parsed(observer.stats(gauges));
  json::Value value = document.root();
  for (const std::string_view key : path) value = value[key];
  return std::string(value.raw());
}

AttemptRecord costing(std::int64_t nanodollars, AttemptRecord attempt) {
  attempt.cost = cost::Money{nanodollars};
  return attempt;
}

RequestRecord from(std::string_view client, RequestRecord request) {
  request.client = client;
  return request;
}

TEST(Stats, CountsEveryPathOfAnAnswer) {
  Observer observer(-1);
  for (int answer = 0; answer < 3; ++answer) {
    std::vector<std::string> paths;
    paths.reserve(41);
    for (int field = 0; field < 40; ++field) paths.push_back("$.a" + std::to_string(100 * answer + field));
    paths.emplace_back("$.z");
    observer.record(violating(paths));
  }
  EXPECT_THAT(stat(observer, {"total", "schema_paths"}), testing::StartsWith(R"([{"path":"$.z","count":3,)"));
}

TEST(Stats, NeverShowsAnUnknownCostAsZero) {
  Observer observer(-1);
  observer.record(request_of(Outcome::fallback, {bad_attempt("a/m", FailureKind::loop),
                                                 costing(1500, good_attempt("b/m", Cure::fallback))}));
  EXPECT_EQ(stat(observer, {"targets", "a/m", "cost_usd"}),
            R"({"total":null,"delivered":0,"discarded":null})");
  EXPECT_EQ(stat(observer, {"total", "cost_usd", "total"}), "0.0000015");
  EXPECT_EQ(stat(observer, {"total", "unpriced_attempts"}), "1");
  EXPECT_FALSE(parsed(*observer.find_request("req_1")).root()["cost_usd"].exists());
  const std::string text = observer.metrics({});
  EXPECT_THAT(
      text,
      HasSubstr(R"(cost_usd_total{route="classify",target="b/m",client="",fate="delivered"} 0.0000015)"));
  EXPECT_THAT(text, testing::Not(HasSubstr(R"(cost_usd_total{route="classify",target="a/m")")));
}

TEST(Stats, DoesNotCallWhatWasPassedThroughFree) {
  Observer observer(-1);
  RequestRecord request = plain_request();
  request.operation = "pass_through";
  request.attempts[0].tokens = {};
  observer.record(std::move(request));
  EXPECT_EQ(stat(observer, {"total", "cost_usd", "total"}), "null");
}

TEST(Stats, ChargesHedgingWithTheLoserOfEachRace) {
  Observer observer(-1);
  const auto cancelled = [](AttemptRecord attempt) {
    attempt.delivered = false;
    attempt.cancelled = true;
    return attempt;
  };
  observer.record(request_of(Outcome::retried, {cancelled(costing(1, good_attempt("a/m"))),
                                                costing(10, good_attempt("a/m", Cure::hedge))}));
  observer.record(request_of(
      Outcome::first_try,
      {costing(100, good_attempt("a/m")), cancelled(costing(1000, good_attempt("a/m", Cure::hedge)))}));
  EXPECT_EQ(stat(observer, {"total", "hedges"}),
            R"({"started":2,"won":1,"tokens":220,"cost_usd":0.000001001})");
}

TEST(Stats, JudgesATargetByItsLatestCallsOnAnyRouteOfAnyClient) {
  Observer observer(-1);
  const auto fail = [&](std::string_view client, FailureKind kind) {
    AttemptRecord attempt = bad_attempt("a/m", kind);
    attempt.status = 400;
    observer.record(from(client, request_of(Outcome::failed, {attempt}, client)));
    return stat(observer, {"targets", "a/m", "health"});
  };
  EXPECT_EQ(fail("x", FailureKind::bad_request), R"("unknown")");
  EXPECT_EQ(fail("x", FailureKind::auth), R"("failing")");
  observer.record(from("y", plain_request()));
  EXPECT_EQ(fail("x", FailureKind::bad_request), R"("ok")");
  EXPECT_EQ(fail("x", FailureKind::timeout), R"("unsteady")");
  EXPECT_EQ(fail("y", FailureKind::timeout), R"("unsteady")");
  EXPECT_EQ(fail("z", FailureKind::quota), R"("failing")");
  EXPECT_EQ(stat(observer, {"targets", "a/m", "last_miss"}), R"("quota")");
}

const std::vector<TargetHealth> learned{
    {.target = "a/m",
     .circuit = "open",
     .hedge_thresholds = {{.route = "secret-route", .kind = "stream", .before_output = 2500ms, .samples = 9}},
     .requests_per_minute = 60,
     .queued = 3}};
const std::vector<Allowance> allowances{
    {.name = "budget_usd", .limit = 500, .remaining = 12.5, .resets_in = 60s},
    {.client = "secret-client", .name = "concurrent", .limit = 2},
    {.client = "mine", .name = "concurrent", .limit = 4, .remaining = 1}};

TEST(Reports, ShowWhatWasLearnedAndWhatIsLeft) {
  Observer observer(-1);
  observer.record(plain_request());
  const Gauges gauges{.targets = learned, .allowances = allowances};
  EXPECT_EQ(
      stat(observer, {"targets", "a/m", "hedge_thresholds"}, gauges),
      R"([{"route":"secret-route","kind":"stream","before_output_ms":2500,"within_output_ms":null,"samples":9}])");
  EXPECT_THAT(
      stat(observer, {"allowances"}, gauges),
      testing::StartsWith(R"([{"name":"budget_usd","limit":500,"remaining":12.5,"resets_in_seconds":60},)"));
  for (
      const char* sample :
      {R"(hedge_threshold_seconds{target="a/m",route="secret-route",kind="stream",phase="before_output"} 2.5)",
       R"(paced_rate{target="a/m",unit="requests"} 60)", R"(queued_requests{target="a/m"} 3)",
       R"(allowance_remaining{client="",name="budget_usd"} 12.5)"}) {
    EXPECT_THAT(observer.metrics(gauges), HasSubstr(sample));
  }
}

TEST(Reports, AreTheSameToALimitedKeyWhateverOthersDo) {
  const config::Client key{.name = "mine", .limits = {.concurrent = 4}};
  const Viewer viewer(&key);
  Observer observer(-1);
  observer.record(from("mine", plain_request()));
  const auto seen = [&](const Gauges& gauges) {
    const auto stats = parsed(observer.stats(gauges, viewer));
    std::string text = observer.metrics(gauges, viewer);
    text.resize(text.find("# HELP backstop_uptime"));
    for (const json::Value member : stats.root()) {
      const bool moves_with_time =
          member.key() == "uptime_seconds" || member.key() == "series" || member.key() == "kept";
      if (!moves_with_time) text += member.raw();
    }
    return text + std::string(stats.root()["series"]["minutes"].raw());
  };
  const std::string alone = seen({.allowances = std::span(allowances).last(1)});

  RequestRecord other = from("secret-client", violating({"$.secret"}));
  other.id = "req_2";
  for (int number = 0; number < 200; ++number) observer.record(RequestRecord(other));
  observer.record({.status = 401, .rejected = "unauthorized"});
  EXPECT_EQ(seen({.requests_in_flight = 7, .targets = learned, .allowances = allowances}), alone);
  EXPECT_FALSE(observer.find_request("req_2", viewer));
  EXPECT_TRUE(observer.find_request("req_1", viewer));
  EXPECT_TRUE(observer.find_request("req_2"));
}

TEST(RecentRequests, KeepAFailureThroughAnyAmountOfOtherTraffic) {
  RecentRequests recent;
  const std::array stores{static_cast<const RecentRequests*>(&recent)};
  recent.add(Ending::failed, 1s, R"({"id":"bad"})", 16000);
  for (int number = 2; number < 3000; ++number) {
    const std::array others{Ending::first_try, Ending::retried, Ending::rejected};
    recent.add(others.at(number % 3), number * 1s, R"({"id":")" + std::to_string(number) + "\"}", 16000);
  }
  EXPECT_TRUE(RecentRequests::find(stores, "bad"));
  EXPECT_TRUE(RecentRequests::find(stores, "2901"));
  EXPECT_FALSE(RecentRequests::find(stores, "5"));
  EXPECT_EQ(RecentRequests::newest_first(stores).front(), R"({"id":"2999"})");
  EXPECT_EQ(RecentRequests::newest_first(stores).back(), R"({"id":"bad"})");
  const auto kept = RecentRequests::kept(stores);
  EXPECT_EQ(kept[0].complete_since, 2997s - 3s * static_cast<int>(kept[0].requests));
  EXPECT_EQ(kept[2].complete_since, 0s);
}

TEST(RecentRequests, AreFoundByEachIdAndByNothingElse) {
  Observer observer(-1);
  RequestRecord first = plain_request();
  first.trace_id = "abc";
  first.caller_request_id = "say \"é\"";
  observer.record(std::move(first));
  RequestRecord impostor = plain_request();
  impostor.id = "req_2";
  impostor.caller_request_id = "req_1";
  impostor.model = R"(","id":"forged)";
  observer.record(std::move(impostor));
  for (const char* id : {"req_1", "abc", "say \"é\""})
    EXPECT_THAT(observer.find_request(id), testing::Optional(HasSubstr(R"("id":"req_1")"))) << id;
  for (const char* id : {"", "req", "forged", "classify"}) EXPECT_FALSE(observer.find_request(id)) << id;
}

TEST(Stats, ShowsASplitBatchAsATreeWithTheItemsAtFault) {
  const auto part = [](std::size_t first, std::size_t count, std::optional<FailureKind> kind) {
    AttemptRecord attempt = kind ? bad_attempt("a/m", *kind, Cure::split) : good_attempt("a/m", Cure::split);
    attempt.part = {.first_item = first, .item_count = count};
    return attempt;
  };
  RequestRecord request =
      request_of(Outcome::failed, {bad_attempt("a/m", FailureKind::loop),
                                   part(2, 2, FailureKind::unavailable), part(0, 2, FailureKind::loop),
                                   part(2, 2, {}), part(1, 1, FailureKind::loop), part(0, 1, {})});
  request.failed_items = {1};
  Observer observer(-1);
  observer.record(std::move(request));
  EXPECT_THAT(*observer.find_request("req_1"),
              testing::EndsWith(R"("parts":[{"first_item":0,"items":2,"attempts":[3],"parts":[)"
                                R"({"first_item":0,"items":1,"attempts":[6]},)"
                                R"({"first_item":1,"items":1,"attempts":[5],"at_fault":true}]},)"
                                R"({"first_item":2,"items":2,"attempts":[2,4]}],"failed_items":[1]})"
                                "\n"));
  EXPECT_EQ(stat(observer, {"total", "splits"}), R"({"parts":4,"items_at_fault":1,"failed_items":1})");
}

}  // namespace
}  // namespace backstop::observe
