#include <filesystem>
#include <fstream>

#include "config/loading.hpp"

namespace backstop::config {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::UnorderedElementsAre;

TEST(Limits, FitTheMemoryUnlessTheFileSetsThem) {
  const Source source{.file_name = "b.yaml", .text = two_providers + "limits: {reply: 1GB}", .room = 5000};
  const Limits limits = load(source, environment_of({}))->limits;
  EXPECT_EQ(limits.bytes_in_flight, 5000);
  EXPECT_EQ(limits.event, 5000);
  EXPECT_EQ(limits.reply, 1024 * 1024 * 1024);
  EXPECT_EQ(load({.room = 5000}, environment_of({{"OPENAI_API_KEY", "k"}}))->limits.bytes_in_flight, 5000);
}

TEST(Load, NarrowestPolicyKeyWinsWhateverTheOrderInTheFile) {
  const Settings settings = loaded(R"(
routes:
  r:
    chain:
      - a/org/model:free
      - {target: b/y, attempts: 1, timeouts: {idle: 1s}, max_output_tokens: {default: none}, hedge_after: off}
      - group: [{target: a/x, weight: 3, on_failure: {loop: deliver}}, b/z]
        attempts: 7
    timeouts: {attempt: 20s}
    on_failure: {timeout: fail}
    hedge_after: 2s
  short: [a/*]
defaults: {attempts: 5, timeouts: {connect: 2s}, max_output_tokens: {ceiling: 900}, on_failure: {loop: next}}
)" + two_providers);
  const auto& chain = settings.routes.at(0).chain;
  const Target& first = chain.at(0).at(0);
  EXPECT_EQ(first.model, "org/model:free");
  EXPECT_EQ(first.policy.attempts, 5);
  EXPECT_EQ(first.policy.hedge_after, 2s);
  EXPECT_TRUE(first.policy.timeouts.attempt_is_set);
  EXPECT_FALSE(first.policy.timeouts.total_is_set);

  const Policy& second = chain.at(1).at(0).policy;
  EXPECT_EQ(chain[1][0].provider, 1);
  EXPECT_EQ(second.attempts, 1);
  EXPECT_EQ(second.timeouts.connect, 2s);
  EXPECT_EQ(second.timeouts.attempt, 20s);
  EXPECT_EQ(second.timeouts.idle, 1s);
  EXPECT_TRUE(second.timeouts.attempt_is_set);
  EXPECT_FALSE(second.max_output_tokens.initial);
  EXPECT_EQ(second.max_output_tokens.ceiling, 900);
  EXPECT_FALSE(second.hedge_after);

  const TargetGroup& group = chain.at(2);
  const auto loop = static_cast<std::size_t>(FailureKind::loop);
  EXPECT_EQ(group.at(0).weight, 3);
  EXPECT_EQ(group.at(1).weight, 1);
  EXPECT_EQ(group[1].policy.attempts, 7);
  EXPECT_EQ(group[0].policy.on_failure[loop], Reaction::deliver);
  EXPECT_EQ(group[1].policy.on_failure[loop], Reaction::next);
  EXPECT_EQ(group[0].policy.on_failure[static_cast<std::size_t>(FailureKind::timeout)], Reaction::fail);
  EXPECT_FALSE(settings.routes.at(1).chain.at(0).at(0).policy.timeouts.attempt_is_set);
}

TEST(Load, ReadsEveryOtherKey) {
  const Settings settings = loaded(two_providers + R"(
listen: "[::]:9"
threads: 3
allow_anonymous: yes
allowed_hosts: Backstop.Internal
allowed_origins: ["http://localhost:3000/"]
retry_budget: 0.5
limits: {body: 1.5MB, headers: 8 KiB, nesting: 1000, reply: 1G, event: 4096, connections: 10_000,
         bytes_in_flight: 2Gi, slow_client: 1s, idle_connection: 2m, drain: 0}
capture: {file: out/failed.jsonl, max_size: 1MB, keep: 0}
defaults: {backoff: 0, nonce: end, validate: false, loop_detection: off, watch: never, hold: always,
           keep_alive: 3s, replay: true, schema_profile: openai-strict, breaker: {failures: 2, cooldown: 1m}}
)");
  EXPECT_EQ(settings.listen, (Address{"::", 9}));
  EXPECT_EQ(settings.threads, 3);
  EXPECT_THAT(settings.allowed_hosts, ElementsAre("backstop.internal"));
  EXPECT_THAT(settings.allowed_origins, ElementsAre("http://localhost:3000"));
  EXPECT_EQ(settings.retry_budget, 0.5);
  const Limits& l = settings.limits;
  EXPECT_THAT((std::vector{l.body, l.headers, l.nesting, l.reply, l.event, l.connections, l.bytes_in_flight}),
              ElementsAre(1572864, 8192, 1000, 1U << 30, 4096, 10000, 1U << 31));
  EXPECT_THAT((std::vector{l.slow_client, l.idle_connection, l.drain}), ElementsAre(1s, 2min, 0s));
  EXPECT_EQ(settings.capture.file, "etc/out/failed.jsonl");
  EXPECT_EQ(settings.capture.keep, 0);
  EXPECT_THAT(
      describe(settings),
      HasSubstr("backoff 0s, nonce end, validate false, loop_detection false, watch never, hold always, "
                "keep_alive 3s, replay true, schema_profile openai-strict, breaker failures 2, "
                "breaker cooldown 1m)"));
}

TEST(Load, KnowsEachProvidersAddressAndVendor) {
  const std::vector<std::array<std::string, 3>> cases{
      {"type: openai", "openai", "https://api.openai.com/v1"},
      {"type: openai, base_url: 'https://eu.api.openai.com/v1/'", "openai", "https://eu.api.openai.com/v1"},
      {"type: openai, base_url: 'https://api.openai.com.example/v1'", "compatible",
       "https://api.openai.com.example/v1"},
      {"type: openai, base_url: 'http://[::1]:1', vendor: openai", "openai", "http://[::1]:1"},
      {"type: openai, base_url: 'https://openrouter.ai/api/v1'", "openrouter",
       "https://openrouter.ai/api/v1"},
      {"type: ollama", "ollama", "http://127.0.0.1:11434/v1"},
      {"type: azure, resource: r", "azure", "https://r.openai.azure.com"},
      {"type: vertex", "vertex", "https://aiplatform.googleapis.com"},
      {"type: vertex, location: eu", "vertex", "https://aiplatform.eu.rep.googleapis.com"},
      {"type: vertex, location: us-east5", "vertex", "https://us-east5-aiplatform.googleapis.com"},
      {"type: bedrock, region: eu-west-1, api_key: k", "bedrock",
       "https://bedrock-runtime.eu-west-1.amazonaws.com"},
  };
  for (const auto& [keys, vendor, base_url] : cases) {
    const Provider provider = loaded("providers: {p: {" + keys + "}}").providers.at(0);
    EXPECT_EQ(provider.vendor, vendor) << keys;
    EXPECT_EQ(provider.base_url, base_url);
  }
}

TEST(Load, ReadsKeysInEachSpelling) {
  const Settings settings = loaded(R"(
providers:
  one: {type: openai, api_key: "${FROM_FILE}"}
  many: {type: openai, api_keys: [k1, k2, k1, "${SPARE:-}"]}
  theirs: {type: openai, api_key: passthrough}
  openai:
  elsewhere: {type: openai, base_url: "http://127.0.0.1:1"}
)",
                                   {{"FROM_FILE", "k0\r\n"}, {"OPENAI_API_KEY", "usual"}});
  EXPECT_THAT(settings.providers.at(0).api_keys, ElementsAre("k0"));
  EXPECT_THAT(settings.providers.at(1).api_keys, ElementsAre("k1", "k2"));
  EXPECT_TRUE(settings.providers.at(2).passthrough_key);
  EXPECT_THAT(settings.providers.at(2).api_keys, ElementsAre());
  EXPECT_THAT(settings.providers.at(3).api_keys, ElementsAre("usual"));
  EXPECT_THAT(settings.providers.at(4).api_keys, ElementsAre()) << "OpenAI's key must not go elsewhere";
}

TEST(Load, ReadsClientsInEachSpelling) {
  for (const char* clients :
       {"[k1, {name: ci, key: k2, routes: [r]}]", "{x: k1, ci: {key: k2, routes: r}}"}) {
    const auto read = loaded(two_providers + "listen: :80\nroutes: {r: a/x}\nclients: " + clients).clients;
    EXPECT_EQ(read.at(0).key, "k1");
    EXPECT_THAT(read.at(0).routes, ElementsAre());
    EXPECT_EQ(read.at(1).name, "ci");
    EXPECT_EQ(read.at(1).key, "k2");
    EXPECT_THAT(read.at(1).routes, ElementsAre("r"));
  }
}

TEST(Load, WithoutAFileReadsTheEnvironment) {
  Variables variables{{"OPENAI_API_KEY", "o\n"},
                      {"GEMINI_API_KEY", ""},
                      {"ANTHROPIC_API_KEY", "a"},
                      {"OPENAI_BASE_URL", "http://127.0.0.1:8080/v1"},
                      {"BACKSTOP_LISTEN", "0.0.0.0:81"}};
  EXPECT_THAT(load({}, environment_of(variables)).error().message, HasSubstr("set BACKSTOP_CLIENT_KEY"));
  EXPECT_EQ(load({.listen = "localhost:0"}, environment_of(variables))->listen, (Address{"127.0.0.1", 0}));
  variables["BACKSTOP_CLIENT_KEY"] = "c";
  const Settings settings = *load({}, environment_of(variables));
  EXPECT_THAT(describe(settings), HasSubstr("listen 0.0.0.0:81\nclient client-1: all routes\n"
                                            "provider openai: openai at https://api.openai.com/v1, 1 key\n"
                                            "provider anthropic: anthropic at"));
  EXPECT_THAT(secrets_of(settings), UnorderedElementsAre("o", "a", "c"));
  variables.erase("BACKSTOP_CLIENT_KEY");
  variables["BACKSTOP_ALLOW_ANONYMOUS"] = "true";
  EXPECT_TRUE(load({}, environment_of(variables))->allow_anonymous);
  EXPECT_THAT(load({}, environment_of({})).error().message, HasSubstr("set OPENAI_API_KEY"));
}

TEST(Load, TheCommandLineAddressWinsAndIsGuardedToo) {
  const std::string text = two_providers + "listen: 0.0.0.0:1";
  EXPECT_EQ(load({"f", text, "[::1]:2"}, environment_of({}))->listen, (Address{"::1", 2}));
  EXPECT_THAT(load({"f", two_providers, "10.0.0.1:2"}, environment_of({})).error().message,
              HasSubstr("--listen: 10.0.0.1:2 is not a loopback address"));
}

TEST(Load, ListsEverySecretAndDescribesNone) {
  const Settings settings = loaded(R"(
clients: [SECRET1]
providers:
  a: {type: openai, api_key: SECRET2, proxy: "http://me:SECRET3@proxy:1", headers: {X-Auth: Bearer SECRET4, X-Title: t}}
  b: {type: bedrock, region: r, access_key_id: SECRET5, secret_access_key: SECRET6, session_token: SECRET7}
  c: {type: azure, resource: r, tenant_id: t, client_id: c, client_secret: SECRET8}
)");
  EXPECT_THAT(secrets_of(settings), UnorderedElementsAre("SECRET1", "SECRET2", "SECRET3", "SECRET4",
                                                         "SECRET5", "SECRET6", "SECRET7", "SECRET8"));
  EXPECT_THAT(describe(settings), Not(HasSubstr("SECRET")));
}

TEST(Load, EverySampleLoads) {
  const Environment every_variable = [](std::string_view name) {
    if (name.starts_with("OTEL_")) return std::string();
    return name.ends_with("ENDPOINT") ? "https://r.openai.azure.com/" : "x" + std::to_string(name.size());
  };
  std::map<std::string, std::string> described;
  for (const auto& entry : std::filesystem::directory_iterator(BACKSTOP_SOURCE_DIR "/config")) {
    if (entry.path().extension() != ".yaml") continue;
    std::ifstream file(entry.path());
    const auto settings = load({entry.path(), {std::istreambuf_iterator<char>(file), {}}}, every_variable);
    ASSERT_TRUE(settings) << settings.error().message;
    described[entry.path().filename()] = describe(*settings);
  }
  EXPECT_THAT(described["backstop.yaml"],
              HasSubstr("route classify\n"
                        "  1. gemini/gemini-3.7-flash  (attempts 3, attempt timeout 10m, total timeout 30m)\n"
                        "  2. openai/gpt-4.1-mini  (attempts 3, attempt timeout 10m, total timeout 30m)\n"));
}

}  // namespace
}  // namespace backstop::config
