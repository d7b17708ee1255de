#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "config/loading.hpp"

namespace backstop::config {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;

TEST(Policy, NeedsNoTuningAndKnowsWhatWasWritten) {
  const Settings settings = loaded(two_providers + R"(
routes:
  plain: a/x
  tuned:
    hedge_after: 2s
    queue: off
    resume: false
    builtin_tools: drop
    watch: structured
    max_output_tokens: {default: 16384}
    timeouts: {first_token: 10m}
    chain: [a/x, {target: a/y, hedge_after: auto, queue: 5s}, {target: a/z, hedge_after: off}]
)");
  const auto facts = [](const Policy& p) {
    return std::tuple(p.auto_hedge, p.resume, p.builtin_tools == BuiltinTools::drop, p.watch_is_set,
                      p.max_output_tokens.initial_is_set, p.timeouts.first_token_is_set);
  };
  EXPECT_EQ(facts(settings.routes[0].policy), std::tuple(true, true, false, false, false, false));
  EXPECT_EQ(settings.routes[0].policy.queue, 2min);
  const auto& chain = settings.routes[1].chain;
  EXPECT_EQ(facts(chain[0][0].policy), std::tuple(false, false, true, true, true, true));
  EXPECT_FALSE(chain[0][0].policy.queue);
  EXPECT_TRUE(chain[1][0].policy.auto_hedge);
  EXPECT_FALSE(chain[1][0].policy.hedge_after);
  EXPECT_EQ(chain[1][0].policy.queue, 5s);
  EXPECT_FALSE(chain[2][0].policy.auto_hedge || chain[2][0].policy.hedge_after);
}

TEST(Params, TheNarrowestPlaceDecidesEachSetting) {
  const Settings settings = loaded(two_providers + R"(
defaults:
  params: {default: {temperature: .5, stop: ["\n\n", "END "]}, set: {seed: 9007199254740993}, drop: top_k}
routes:
  r:
    - {target: a/x, params: {drop: [temperature], set: {reasoning: off, top_k: 40}, default: {seed: 1}}}
    - {target: a/y, params: off}
)");
  const Params& wide = *settings.defaults.params;
  EXPECT_EQ(wide.defaults[Param::temperature], "0.5");
  EXPECT_EQ(wide.set[Param::seed], "9007199254740993");
  const Params& narrow = *settings.routes[0].chain[0][0].policy.params;
  EXPECT_EQ(narrow.defaults[Param::stop], R"(["\n\n","END "])");
  EXPECT_TRUE(narrow.drops(Param::temperature));
  EXPECT_EQ(narrow.defaults[Param::temperature], "");
  EXPECT_FALSE(narrow.drops(Param::top_k));
  EXPECT_EQ(narrow.set[Param::top_k], "40");
  EXPECT_EQ(narrow.set[Param::reasoning], "\"none\"");
  EXPECT_EQ(narrow.set[Param::seed], "");
  EXPECT_EQ(narrow.defaults[Param::seed], "1");
  EXPECT_EQ(settings.routes[0].chain[1][0].policy.params, nullptr);
}

TEST(ExtraBody, KeepsTypesAndMergesKeyByKey) {
  const Settings settings = loaded(two_providers + R"(
defaults: {extra_body: {labels: {team: a, env: "${ENV}"}, order: [x]}}
routes:
  r:
    - target: a/x
      extra_body: {labels: {team: "7", zip: 01234}, order: [1.50, True, no, null, ' "'], more: {}}
)",
                                   {{"ENV", "true"}});
  EXPECT_EQ(
      *settings.routes[0].chain[0][0].policy.extra_body,
      R"({"labels":{"env":"true","team":"7","zip":"01234"},"order":[1.50,true,"no",null," \""],"more":{}})");
}

std::string with_split(std::string_view keys) {
  return fmt::format("routes: {{r: {{chain: a/x, split: {{{}}}}}}}", keys);
}

TEST(Split, IsReadInEachForm) {
  const auto split = [](std::string_view keys) {
    return loaded(two_providers + with_split(keys)).routes[0].split.value();
  };
  const Split tags =
      split(R"(items: {tag: item}, into: "$.a['b. c'].d", key: $.id, merge: {$.why: join, $.n: sum})");
  EXPECT_EQ(tags.tag, "item");
  EXPECT_THAT(tags.into, ElementsAre("a", "b. c", "d"));
  EXPECT_EQ(format_path(tags.into), "$.a['b. c'].d");
  EXPECT_EQ(tags.key, JsonPath{"id"});
  EXPECT_EQ(tags.merge.at(1).path, JsonPath{"n"});
  EXPECT_EQ(tags.merge.at(1).rule, MergeRule::sum);
  EXPECT_EQ(std::pair(tags.parallel, tags.calls), std::pair(4, 64));
  EXPECT_EQ(split(R"(items: {lines: "^\\d+\\. "}, into: $)").line_pattern, R"(^\d+\. )");
  EXPECT_EQ(split("items: {json: $.rows}, into: $").items_path, JsonPath{"rows"});
  EXPECT_EQ(split("items: files, into: $").items, ItemForm::files);
}

TEST(Store, IsAFileOrAServer) {
  const auto store = [](const std::string& value) { return loaded(two_providers + "store: " + value).store; };
  EXPECT_EQ(store("spent.json").file, "etc/spent.json");
  EXPECT_EQ(store("redis://valkey").server, (StoreServer{.host = "valkey"}));
  EXPECT_EQ(store("redis://pass@valkey/").server, (StoreServer{.host = "valkey", .password = "pass"}));
  const Store full = store("{url: 'rediss://me:p%40ss@[::1]:7/3', on_outage: refuse, ca_file: ca.pem}");
  EXPECT_EQ(full.server, (StoreServer{.host = "::1",
                                      .port = 7,
                                      .tls = true,
                                      .user = "me",
                                      .password = "p@ss",
                                      .database = 3,
                                      .ca_file = "etc/ca.pem"}));
  EXPECT_EQ(full.on_outage, OnOutage::refuse);
}

TEST(Allowances, AreReadAndDescribedWithoutSecrets) {
  const Settings settings = loaded(R"(
providers: {a: {type: openai, limits: {tokens_per_minute: 200_000}}}
clients: {support: {key: k, limits: {requests_per_minute: 600, concurrent: 20}, budget: {tokens: 5e7, per: day}}}
budget: {usd: 0.07, per: month}
limits: {concurrent: 3}
store: {url: "redis://valkey", password: SECRET/1}
otel: {endpoint: "http://collector:4318/", headers: {x-team: Basic SECRET2}}
prices: {"a/gpt*": {input: 2, cached_input: 0.5, output: 8}}
)");
  EXPECT_EQ(settings.budget->micro_usd, 70'000);
  EXPECT_EQ(settings.prices.at(0).cached_input, 0.5);
  EXPECT_THAT(
      describe(settings),
      HasSubstr("store: redis://valkey:6379/0, on_outage allow\n"
                "all traffic: 3 at once, $0.07 each month\n"
                "price a/gpt*: $2 in, $8 out, for a million tokens\n"
                "otel: http://collector:4318/v1/traces as backstop, without content\n"
                "client support: all routes, 600 requests a minute, 20 at once, 50000000 tokens each day\n"
                "provider a: openai at https://api.openai.com/v1, no key, 200000 tokens a minute\n"));
  EXPECT_THAT(secrets_of(settings), UnorderedElementsAre("k", "SECRET/1", "SECRET%2F1", "SECRET2"));
}

TEST(Otel, FollowsTheStandardVariablesUnlessTheFileSaysOtherwise) {
  Variables variables{{"OTEL_EXPORTER_OTLP_ENDPOINT", "http://c/base"},
                      {"OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20YQ==, x-a=1"},
                      {"OTEL_RESOURCE_ATTRIBUTES", "service.name=proxy,env=a%2Cb"}};
  const Otel otel = loaded(two_providers, variables).otel;
  EXPECT_EQ(otel.traces_url, "http://c/base/v1/traces");
  EXPECT_THAT(otel.headers, ElementsAre(Pair("authorization", "Basic YQ=="), Pair("x-a", "1")));
  EXPECT_EQ(otel.service_name, "proxy");
  EXPECT_THAT(otel.resource_attributes, ElementsAre(Pair("env", "a,b")));
  EXPECT_THAT(loaded(two_providers + "otel: {headers: {x-a: 2}}", variables).otel.headers[0],
              Pair("x-a", "2"));
  EXPECT_EQ(loaded(two_providers + "otel: off", variables).otel.traces_url, "");
  variables["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = "http://c/own";
  EXPECT_EQ(loaded(two_providers, variables).otel.traces_url, "http://c/own");
  variables["OTEL_EXPORTER_OTLP_PROTOCOL"] = "grpc";
  EXPECT_THAT(refusal(two_providers, variables), HasSubstr("not gRPC"));
  variables["OTEL_SDK_DISABLED"] = "true";
  EXPECT_EQ(loaded(two_providers, variables).otel.traces_url, "");
}

TEST(Mistakes, InASectionNameTheKeyAndTheWayOutAndNoSecret) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"defaults: {hedge_after: atuo}", "hedge_after: expected auto, off or a duration"},
      {"defaults: {params: {temperature: 0}}", "params.temperature: goes under `default`"},
      {"defaults: {params: {set: {topP: 1}}}", "did you mean \"top_p\"?"},
      {"defaults: {params: {set: {top_p: 90}}}", "from 0 to 1"},
      {"defaults: {params: {set: {seed: 1}, drop: [seed]}}", "drop[0]: seed may stand only once"},
      {"defaults: {extra_body: {stream: true}}", "extra_body.stream: Backstop writes this field"},
      {"defaults: {extra_body: [a]}", "expected a map"},
      {with_split("into: $"), "split: needs `items`"},
      {with_split("items: files, merge: {$.a: sum}"), "split: needs `into`"},
      {with_split("items: {tag: a, json: $}, into: $"), "split.items: expected one of"},
      {with_split("items: {tag: <item>}, into: $"), "write item"},
      {with_split("items: {lines: '^(\\d'}, into: $"),
       "items.lines: is not a regular expression: missing closing"},
      {with_split("items: {lines: \"^\\d\"}, into: $"), "'single quotes'"},
      {with_split("items: files, into: results"), "into: a path starts with $"},
      {with_split("items: files, into: '$.a[*]'"), "without [*]"},
      {with_split("items: files, into: $..a"), "only the names of members"},
      {with_split("items: files, into: $.a, merge: {$.a.b: sum}"), "overlaps `into`"},
      {with_split("items: files, into: $.a, merge: {$.b: joint}"), "did you mean \"join\"?"},
      {"budget: {usd: 5, per: day}", "budget: a restart would forget what was spent; add `store"},
      {"clients: {c: {key: k, budget: {tokens: 5, per: day}}}", "clients.c.budget: a restart would forget"},
      {"budget: {usd: 5}", "needs `per`"},
      {"budget: {per: day}", "needs `usd` or `tokens`"},
      {"budget: {usd: -1, per: day}", "budget.usd: expected a number"},
      {"budget: {usd: 5, per: week}", "the choices are hour, day, month"},
      {"limits: {requests_per_minute: 0}", "a whole number from 1"},
      {"limits: {concurrent: }", "found nothing"},
      {"store: valkey:6379", "such as redis://valkey:6379"},
      {"store: postgres://me:Hunter2@db", "expected redis://"},
      {"store: redis://:Hunter2/x@valkey", "percent-encoded"},
      {"store: redis://:Hunter2@valkey/main", "a database's number"},
      {"store: {url: 'redis://v', ca_file: c}", "rediss://"},
      {"store: {on_outage: refuse}", "needs `url`"},
      {"prices: {gpt-4.1: {input: 1, output: 1}}", "write provider/model"},
      {"prices: {a/x: {input: 1}}", "needs `output`"},
      {"otel: {content: true}", "needs an `endpoint`"},
      {"otel: collector:4318", "must start with http://"},
  };
  for (const auto& [text, expected] : cases) {
    EXPECT_THAT(
        refusal(two_providers + text),
        ::testing::AllOf(::testing::StartsWith("b.yaml:2: "), HasSubstr(expected), Not(HasSubstr("Hunter2"))))
        << text;
  }
}

// These only read settings; nothing is sent.
TEST(Clouds, FindTheirCredentialsAsTheirOwnSdksDo) {
  const auto provider = [](const std::string& keys, const Variables& variables) {
    return loaded("providers: {p: {" + keys + "}}", variables).providers.at(0);
  };
  const std::string bedrock = "type: bedrock, region: r";
  Variables aws{{"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/v2/x"},
                {"AWS_CONTAINER_AUTHORIZATION_TOKEN", "t"}};
  EXPECT_THAT(provider(bedrock, aws).aws.container_url, ::testing::EndsWith(".170.2/v2/x"));
  EXPECT_EQ(provider(bedrock + ", container_credentials_url: 'http://other'", aws).aws.container_token, "");
  aws.insert({{"AWS_WEB_IDENTITY_TOKEN_FILE", "/token"}, {"AWS_ROLE_ARN", "arn"}});
  EXPECT_EQ(provider(bedrock, aws).token_url, "https://sts.r.amazonaws.com");
  aws.insert({{"AWS_ACCESS_KEY_ID", "id"}, {"AWS_SECRET_ACCESS_KEY", "secret"}});
  EXPECT_EQ(provider(bedrock, aws).aws.way, Aws::Way::access_key);
  EXPECT_EQ(provider(bedrock + ", role_arn: other", aws).aws.way, Aws::Way::web_identity);

  const std::string azure = "type: azure, resource: r, managed_identity: true";
  EXPECT_THAT(provider(azure, {}).token_url, ::testing::EndsWith("/metadata/identity/oauth2/token"));
  const Provider on_aks = provider(
      azure, {{"AZURE_FEDERATED_TOKEN_FILE", "/token"}, {"AZURE_TENANT_ID", "t"}, {"AZURE_CLIENT_ID", "c"}});
  EXPECT_EQ(on_aks.entra.way, Entra::Way::client);
  EXPECT_EQ(on_aks.token_url, "https://login.microsoftonline.com/t/oauth2/v2.0/token");
}

class KeyFile : public ::testing::Test {
 protected:
  ~KeyFile() override { std::filesystem::remove(path); }
  void write(std::string_view text) const { std::ofstream(path) << text; }

  const std::string path = fmt::format("{}backstop-key-{}", ::testing::TempDir(), getpid());
  const std::string config = "providers: {p: {type: openai, api_key_file: " + path + "}}";
};

TEST_F(KeyFile, IsReadAsPeopleSaveIt) {
  write("\uFEFF# rotated monthly\r\nk1 \r\n\r\nk2==");
  EXPECT_THAT(loaded(config, {{"OPENAI_API_KEY", "usual"}}).providers[0].api_keys, ElementsAre("k1", "k2=="));
  for (const std::string_view text :
       {"OPENAI_API_KEY=Hunter2", "\"Hunter2\"", "Bearer Hunter2", "\xFF\xFEH"}) {
    write(text);
    EXPECT_THAT(refusal(config),
                ::testing::AllOf(HasSubstr("only a key on each line"), Not(HasSubstr("Hunter2"))));
  }
  write("\n");
  EXPECT_THAT(refusal(config), HasSubstr("holds no key"));
}

TEST_F(KeyFile, IsReportedOnceAfterItHasSettled) {
  write("k1");
  const Settings settings = loaded(config);
  FileWatch watch;
  const auto three_looks = [&] {
    return std::vector{watch.changed(settings.files), watch.changed(settings.files),
                       watch.changed(settings.files)};
  };
  EXPECT_THAT(three_looks(), ElementsAre(false, false, false));
  write("longer");
  EXPECT_THAT(three_looks(), ElementsAre(false, true, false));
}

}  // namespace
}  // namespace backstop::config
