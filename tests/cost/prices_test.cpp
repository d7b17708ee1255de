#include <gmock/gmock.h>

#include <random>

#include "cost/price_file.hpp"

namespace backstop::cost {
namespace {

using namespace std::chrono_literals;
using std::chrono::sys_days;
using testing::HasSubstr;

constexpr auto noon = sys_days(2026y / 6 / 1) + 12h;
constexpr Tokens million_in{.input = 1'000'000};

std::string dollars(const Price* price, const Tokens& tokens, std::chrono::sys_seconds when = noon) {
  return price != nullptr ? to_string(cost_of(tokens, *price, when)) : "unknown";
}

PriceBook book_of(std::vector<config::Price> prices) {
  config::Settings settings;
  settings.providers = {{.name = "a"}, {.name = "b"}};
  settings.prices = std::move(prices);
  return *PriceBook::load(settings);
}

// A file with one provider and one model, "m".
Result<std::vector<PriceList>> read_prices(const std::string& prices,
                                           const std::string& match = R"({"equals":"M"})") {
  const std::vector<config::Provider> ours{{.name = "p", .vendor = "groq"}};
  return read_price_file(
      R"([{"id":"groq","models":[{"id":"m","match":)" + match + R"(,"prices":)" + prices + "}]}]", ours);
}

std::string listed_dollars(const std::string& prices, const Tokens& tokens,
                           std::chrono::sys_seconds when = noon) {
  return dollars(find_listed(read_prices(prices)->front(), "m"), tokens, when);
}

TEST(Money, IsWrittenExactly) {
  EXPECT_EQ(to_string({0}), "0");
  EXPECT_EQ(to_string({1}), "0.000000001");
  EXPECT_EQ(to_string({10'000'000'000}), "10");
  EXPECT_EQ(to_string({-1'250'000'000}), "-1.25");
  EXPECT_EQ(to_string(Money{INT64_MAX} += {5}), "9223372036.854775807");
}

TEST(PriceBook, ChargesEachShareAtItsOwnRateOrElseItsTotals) {
  const PriceBook book =
      book_of({{.pattern = "a/plain", .input = 2, .output = 8},
               {.pattern = "a/*", .input = 2, .output = 8, .cached_input = 0.5, .cache_write = 3}});
  const Tokens tokens{.input = 1000,
                      .cached_input = 600,
                      .cache_write = 100,
                      .cache_write_1h = 40,
                      .output = 50,
                      .reasoning = 20};
  EXPECT_EQ(dollars(book.find(0, "plain"), tokens), "0.0024");
  EXPECT_EQ(dollars(book.find(0, "other"), tokens), "0.0016");
  EXPECT_EQ(dollars(book.find(1, "plain"), tokens), "unknown");
  EXPECT_EQ(dollars(PriceBook().find(0, "plain"), tokens), "unknown");
}

TEST(PriceBook, PrefersTheMostSpecificPatternHoweverManyNamesAreAsked) {
  const PriceBook book = book_of({{.pattern = "a/gpt*", .input = 2}, {.pattern = "a/gpt-mini*", .input = 1}});
  for (int number = 0; number < 3000; ++number) {
    ASSERT_EQ(dollars(book.find(0, "gpt-mini-" + std::to_string(number)), million_in), "1");
    ASSERT_EQ(dollars(book.find(0, "gpt-4"), million_in), "2");
  }
}

TEST(Price, IsNeverNegativeWhateverAProviderReports) {
  const auto lists = read_prices(R"({"input_mtok":1e30,"cache_read_mtok":0,"cache_write_mtok":1,
      "cache_write_1h_mtok":2,"output_mtok":3,"output_reasoning_mtok":0})");
  std::mt19937 random(1);
  const std::array<std::int64_t, 5> counts{-7, 0, 1, 1000, INT64_MAX / 2};
  const auto any = [&] { return counts.at(random() % counts.size()); };
  for (int round = 0; round < 2000; ++round) {
    const Tokens tokens{any(), any(), any(), any(), any(), any()};
    ASSERT_GE(cost_of(tokens, *find_listed(lists->front(), "m"), noon).nanodollars, 0);
  }
}

TEST(PriceFile, ReadsTiersDatesHoursAndOtherUnits) {
  const std::string tiered = R"({"input_mtok":{"base":1,"tiers":[{"start":200000,"price":2}]}})";
  EXPECT_EQ(listed_dollars(tiered, {.input = 200'000}), "0.2");
  EXPECT_EQ(listed_dollars(tiered, {.input = 200'001}), "0.400002");

  const std::string changing = R"([{"prices":{"input_mtok":1}},
      {"constraint":{"start_date":"2026-06-01"},"prices":{"input_mtok":2}},
      {"constraint":{"start_time":"07:00:00+08:00","end_time":"01:00:00Z"},"prices":{"input_mtok":3}}])";
  EXPECT_EQ(listed_dollars(changing, million_in, noon - 24h), "1");
  EXPECT_EQ(listed_dollars(changing, million_in, noon), "2");
  EXPECT_EQ(listed_dollars(changing, million_in, noon + 11h), "3");
  EXPECT_EQ(listed_dollars(changing, million_in, noon + 13h), "2");

  EXPECT_EQ(listed_dollars(R"({"input_mtok":3,"cache_write_mtok":3.75,"cache_write_1h_mtok":6})",
                           {.input = 1000, .cache_write = 600, .cache_write_1h = 200}),
            "0.0039");
  EXPECT_EQ(listed_dollars(R"({"input_mtok":1,"requests_kcount":5})", million_in), "1.005");
  EXPECT_EQ(listed_dollars("{}", million_in), "0");
  EXPECT_EQ(listed_dollars(R"({"audio_hours":2})", million_in), "unknown");
}

TEST(PriceFile, MatchesNames) {
  const auto lists = read_prices("{}", R"({"or":[{"equals":"m-2025-08-07"},{"regex":"^r-\\d+$"},
      {"and":[{"starts_with":"a"},{"contains":"b"},{"ends_with":"c"}]}]})");
  for (const char* name : {"M-2025-08-07", "m-20250807", "r-12", "a-b-c"})
    EXPECT_NE(find_listed(lists->front(), name), nullptr) << name;
  for (const char* name : {"m", "r-12x", "a-c"})
    EXPECT_EQ(find_listed(lists->front(), name), nullptr) << name;
}

TEST(PriceFile, FindsAProviderByAddressThenKindThenName) {
  const std::string file =
      "\xEF\xBB\xBF"
      R"({"providers":[
    {"id":"openai","models":[{"match":{"equals":"m"},"prices":{"input_mtok":1}}]},
    {"id":"azure","fallback_model_providers":["openai"],"models":[]},
    {"id":"aws","provider_match":{"contains":"bedrock"},"models":[{"match":{"equals":"m"},"prices":{"input_mtok":2}}]},
    {"id":"x-ai","api_pattern":"https://api\\.x\\.ai","models":[{"match":{"equals":"m"},"prices":{"input_mtok":3}}]}]})";
  const std::vector<config::Provider> ours{
      {.name = "openai", .vendor = "compatible", .base_url = "https://api.x.ai/v1"},
      {.name = "openai", .vendor = "bedrock"},
      {.name = "p", .vendor = "azure"},
      {.name = "x-ai", .vendor = "compatible"},
      {.name = "gateway", .vendor = "compatible"},
      {.name = "openai", .vendor = "ollama"}};
  const auto lists = read_price_file(file, ours);
  std::vector<std::string> found;
  for (const PriceList& list : *lists) found.push_back(dollars(find_listed(list, "m"), million_in));
  EXPECT_THAT(found, testing::ElementsAre("3", "2", "1", "3", "1", "unknown"));
}

TEST(PriceFile, SaysWhatIsWrong) {
  EXPECT_THAT(read_price_file("<html>", {}).error().message, HasSubstr("not JSON"));
  EXPECT_THAT(read_price_file(R"({"gpt-4":{"input_cost_per_token":1}})", {}).error().message,
              HasSubstr("not in the genai-prices format"));
  EXPECT_EQ(read_prices(R"({"input_mtok":"2"})").error().message,
            R"(groq/m: expected a price of 0 or more, found "2")");
  EXPECT_THAT(read_prices("{}", R"({"regex":"("})").error().message, HasSubstr("a regular expression"));
  EXPECT_THAT(read_prices("{}", "null").error().message, HasSubstr("a match such as"));
}

}  // namespace
}  // namespace backstop::cost
