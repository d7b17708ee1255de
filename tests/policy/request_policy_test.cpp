#include <gmock/gmock.h>

#include <random>

#include "backstop/config/load.hpp"
#include "backstop/policy/overrides.hpp"
#include "backstop/policy/routing.hpp"
#include "backstop/policy/token_limit.hpp"

namespace backstop::policy {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;

config::Settings settings_with(const std::string& routes) {
  const std::string providers = "providers: {g: {type: gemini, api_key: k}, o: {type: openai, api_key: k}}\n";
  return *config::load({"test.yaml", providers + routes}, [](std::string_view) { return std::nullopt; });
}

std::string chain_for(const config::Settings& settings, std::string_view model) {
  static std::mt19937 random(3);
  const auto chain = find_chain(settings, model, config::ProviderType::openai,
                                [] { return std::uniform_real_distribution<>()(random); });
  if (!chain) return chain.error().message;
  std::string text;
  for (const Target& stop : chain->targets)
    text += settings.providers[stop.provider].name + "/" + stop.model + ";";
  return text;
}

TEST(Routing, TriesNamesThenPatternsThenProviders) {
  const auto settings = settings_with(R"(routes: {"gem*": {chain: ["g/*", o/x]}, gem: {chain: [o/exact]}})");
  EXPECT_EQ(chain_for(settings, "gem"), "o/exact;");
  EXPECT_EQ(chain_for(settings, "gemini"), "g/gemini;o/x;");
  EXPECT_EQ(chain_for(settings, "o/meta/llama"), "o/meta/llama;");
  EXPECT_THAT(chain_for(settings, "other"), HasSubstr("Routes: gem*, gem."));
}

TEST(Routing, WithoutRoutesUsesTheCallersOwnProvider) {
  EXPECT_EQ(chain_for(settings_with(""), "meta/llama"), "o/meta/llama;");
}

TEST(Routing, OrdersAGroupByWeight) {
  const auto settings =
      settings_with("routes: {r: {chain: [{group: [{target: g/a, weight: 3}, o/b]}, o/c]}}");
  std::map<std::string, int> orders;
  for (int i = 0; i < 4000; ++i) ++orders[chain_for(settings, "r")];
  EXPECT_NEAR(orders["g/a;o/b;o/c;"], 3000, 120);
  EXPECT_EQ(orders["g/a;o/b;o/c;"] + orders["o/b;g/a;o/c;"], 4000);
}

config::Policy overridden(std::string_view name, std::string_view value, bool streams = false) {
  Overrides overrides;
  EXPECT_EQ(overrides.read(name, value).has_value(), false);
  config::Policy policy;
  overrides.apply(policy, streams);
  return policy;
}

TEST(Overrides, LowerAttemptsButNeverRaiseThem) {
  EXPECT_EQ(overridden("x-backstop-attempts", "1").attempts, 1);
  EXPECT_EQ(overridden("x-backstop-attempts", "99999999999").attempts, 3);
  EXPECT_THAT(Overrides().read("x-backstop-timeout", "soon")->message, HasSubstr("x-backstop-timeout"));
}

TEST(Overrides, AnSdksDeadlineShortensTheTotalButEndsNoStream) {
  EXPECT_EQ(overridden("x-stainless-timeout", "600").timeouts.total, 599s);
  EXPECT_TRUE(overridden("x-stainless-timeout", "600").timeouts.total_is_set);
  EXPECT_FALSE(overridden("x-stainless-timeout", "600", true).timeouts.total_is_set);
  EXPECT_EQ(overridden("x-server-timeout", "7200").timeouts.total, 30min);
}

TEST(TokenLimit, IsACheckpointOnAStream) {
  const TokenLimit watched = choose_limit({}, {.thinking_budget = 1000, .streamed = true});
  EXPECT_EQ(watched.sent, 66536);
  EXPECT_EQ(watched.checkpoint, 17384);
  EXPECT_FALSE(watched.can_rise);
}

TEST(TokenLimit, IsNotSentWhereThatWouldDoHarm) {
  EXPECT_EQ(choose_limit({}, {.hidden_reasoning = true}).sent, std::nullopt);
  const TokenLimit charged = choose_limit({}, {.streamed = true, .charges_request = true});
  EXPECT_EQ(charged.sent, std::nullopt);
  EXPECT_EQ(charged.enforced, 65536);
}

TEST(TokenLimit, IsSentIfSomeoneChoseIt) {
  const LimitFacts facts{.can_run_again = false, .streamed = true, .charges_request = true};
  EXPECT_EQ(choose_limit({.initial = 500, .initial_is_set = true}, facts).sent, 500);
  EXPECT_EQ(choose_limit({.ceiling = 900}, facts).sent, 900);
}

TEST(TokenLimit, DefaultsRaisesAndCaps) {
  const config::TokenLimits capped{.ceiling = 20000};
  EXPECT_EQ(choose_limit({}, {}).sent, 16384);
  EXPECT_EQ(choose_limit({}, {.raised = true}).sent, 65536);
  EXPECT_EQ(choose_limit(capped, {.raised = true}).sent, 20000);
  EXPECT_FALSE(choose_limit({}, {.models_most = 8192}).can_rise);
  EXPECT_EQ(choose_limit(capped, {.callers = 100}).sent, std::nullopt);
  EXPECT_EQ(choose_limit(capped, {.callers = 30000}).sent, 20000);
  EXPECT_EQ(choose_limit({}, {.can_run_again = false}).sent, std::nullopt);
  EXPECT_EQ(choose_limit(capped, {.can_run_again = false}).sent, 20000);
}

TEST(Overrides, LeaveAWatchedCallAllOfItsAttemptUnlessFirstTokenWasChosen) {
  const auto first_token = [](bool is_set, bool caller_streams) {
    config::Policy policy{.timeouts = {.attempt = std::chrono::hours(1), .first_token_is_set = is_set}};
    Overrides().apply(policy, caller_streams);
    return policy.timeouts.first_token;
  };
  EXPECT_EQ(first_token(false, false), std::chrono::hours(1));
  EXPECT_EQ(first_token(false, true), config::Timeouts().first_token);
  EXPECT_EQ(first_token(true, false), config::Timeouts().first_token);
}

}  // namespace
}  // namespace backstop::policy
