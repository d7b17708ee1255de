#include <random>

#include "backstop/core/text.hpp"
#include "backstop/provider/origin.hpp"
#include "backstop/provider/provider.hpp"
#include "config/loading.hpp"

// These tests build requests and send none.
namespace backstop::provider {
namespace {

using dialect::Endpoint;
using dialect::Id;
using dialect::Operation;
using ::testing::HasSubstr;
using ::testing::Not;

Result<std::shared_ptr<Provider>> provider_with(const std::string& keys,
                                                const config::Variables& variables = {}) {
  return Provider::make(config::loaded("providers: {p: {" + keys + "}}", variables).providers.at(0),
                        config::environment_of(variables));
}

struct Ask {
  Endpoint endpoint;
  std::string model = "m";
  bool stream = false;
  std::string target = "/";
  std::vector<std::pair<std::string, std::string>> headers;
  std::string caller_key;
  std::size_t key = 0;
  bool has_tools = false;
  std::string traceparent;
};

// A refusal comes back as the target.
net::Outgoing addressed(const Provider& provider, const Ask& ask) {
  net::Request caller{.method = "DELETE", .target = ask.target};
  for (const auto& [name, value] : ask.headers) caller.headers.add(name, value);
  auto request = provider.address(
      {ask.endpoint, caller, provider.dialect_for(ask.endpoint, ask.model, ask.has_tools), ask.model,
       ask.stream, ask.endpoint.verb, ask.key, ask.caller_key, ask.traceparent, provider.digest_of("{}")},
      "{}");
  return request ? *request : net::Outgoing{.target = "refused"};
}

net::Outgoing addressed(const std::string& keys, const Ask& ask, const config::Variables& variables = {}) {
  const auto provider = provider_with(keys, variables);
  if (!provider) throw std::runtime_error(provider.error().message);
  return addressed(**provider, ask);
}

Ask relayed(Id id, const std::string& rest, const std::string& target = "/") {
  return {.endpoint = {.dialect = id, .operation = Operation::pass_through, .rest = rest}, .target = target};
}

TEST(Address, HasEachProvidersPath) {
  const Ask responses{{Id::openai_responses}};
  const Ask embed{{.operation = Operation::embed, .verb = "predict"}};
  const Ask count{{Id::anthropic, Operation::count_tokens}};
  const Ask gemini_v1{{.dialect = Id::gemini, .version = "v1"}};
  const std::string dated = "type: azure, resource: r, api_version: 2024-10-21";
  const std::string vertex = "type: vertex, project: p, location: l, api_key: k";
  const std::string claude = "/v1/projects/p/locations/l/publishers/anthropic/models/";
  const std::string bedrock = "type: bedrock, region: r, api_key: k";
  const std::string scope = "/v1beta1/projects/p/locations/l";
  const std::vector<std::tuple<std::string, Ask, std::string>> cases{
      {"type: openai", {}, "/v1/chat/completions"},
      {"type: openai", responses, "/v1/responses"},
      {"type: openai, api: chat", responses, "/v1/chat/completions"},
      {"type: vllm, api: responses", {}, "/v1/responses"},
      {"type: openai, api: responses", embed, "/v1/embeddings"},
      {"type: openai", count, "/v1/responses/input_tokens"},
      {"type: openai, base_url: 'http://h'", responses, "/chat/completions"},
      {"type: openai, base_url: 'http://h/x/chat/completions'", {}, "/x/chat/completions"},
      {"type: ollama, base_url: 'http://h'", {}, "/v1/chat/completions"},
      {"type: groq, base_url: 'http://h'", {}, "/openai/v1/chat/completions"},
      {"type: groq", {}, "/openai/v1/chat/completions"},
      {"type: deepseek", {}, "/chat/completions"},
      {"type: azure, resource: r", responses, "/openai/v1/responses"},
      {"type: azure, base_url: 'http://h/x/openai/v1/'", {}, "/x/openai/v1/chat/completions"},
      {dated, {.model = "a b?"}, "/openai/deployments/a%20b%3F/chat/completions?api-version=2024-10-21"},
      {dated, responses, "/openai/deployments/m/chat/completions?api-version=2024-10-21"},
      {dated,
       {.model = "gpt-6", .has_tools = true},
       "/openai/deployments/gpt-6/chat/completions?api-version=2024-10-21"},
      {"type: azure, resource: r, api_version: 2025-04-01-preview", responses,
       "/openai/responses?api-version=2025-04-01-preview"},
      {"type: openai", {.model = "gpt-6"}, "/v1/chat/completions"},
      {"type: openai", {.model = "gpt-6", .has_tools = true}, "/v1/responses"},
      {"type: openai, api: chat", {.model = "gpt-6", .has_tools = true}, "/v1/chat/completions"},
      {"type: openai", {.model = "gpt-5.4", .has_tools = true}, "/v1/chat/completions"},
      {"type: openai", {.endpoint = {Id::anthropic}, .model = "gpt-5.4", .has_tools = true}, "/v1/responses"},
      {"type: openai", {.model = "gpt-5-codex"}, "/v1/responses"},
      {"type: mistral", responses, "/v1/chat/completions"},
      {vertex, {.model = "claude-x@1"}, claude + "claude-x@1:rawPredict"},
      {vertex, {.model = "anthropic/claude-x", .stream = true}, claude + "claude-x:streamRawPredict"},
      {vertex, {.endpoint = count.endpoint, .model = "claude-x"}, claude + "count-tokens:rawPredict"},
      {vertex, {.model = "claude-x/../../y"}, "refused"},
      {vertex, {.endpoint = embed.endpoint, .model = "claude-x"}, "refused"},
      {dated, relayed(Id::openai_chat, "/files", "/?api-version=1&a=b"),
       "/openai/files?api-version=2024-10-21&a=b"},
      {"type: gemini",
       {.model = "models/m", .stream = true},
       "/v1beta/models/m:streamGenerateContent?alt=sse"},
      {"type: gemini", gemini_v1, "/v1/models/m:generateContent"},
      {"type: gemini, api_version: v1alpha", gemini_v1, "/v1alpha/models/m:generateContent"},
      {"type: gemini",
       {{.dialect = Id::gemini, .version = "v1beta1", .vertex = true}},
       "/v1beta/models/m:generateContent"},
      {"type: gemini, base_url: 'http://h/x/v1'",
       {.model = "tunedModels/t"},
       "/x/v1/tunedModels/t:generateContent"},
      {"type: gemini", {.model = "m:delete?#"}, "/v1beta/models/m%3Adelete%3F%23:generateContent"},
      {"type: gemini", {.model = "a/b"}, "refused"},
      {"type: gemini", relayed(Id::gemini, "/files", "/upload/v1beta/files?key=k&%6Bey=k&x=1"),
       "/upload/v1beta/files?x=1"},
      {vertex, embed, scope + "/publishers/google/models/m:predict"},
      {vertex, {.model = "endpoints/12"}, scope + "/endpoints/12:generateContent"},
      {vertex, relayed(Id::gemini, "/projects/other/locations/x/cachedContents"), scope + "/cachedContents"},
      {vertex, {{Id::gemini, Operation::list_models}}, "/v1beta1/publishers/google/models"},
      {"type: vertex, api_key: k", {}, "/v1beta1/publishers/google/models/m:generateContent"},
      {"type: vertex, api_key: k, base_url: 'http://h" + scope + "/publishers/google'",
       {},
       scope + "/publishers/google/models/m:generateContent"},
      {"type: anthropic, base_url: 'http://h/v1'", count, "/v1/messages/count_tokens"},
      {"type: anthropic",
       {.endpoint = {Id::anthropic}, .target = "/v1/messages?beta=true&key=k"},
       "/v1/messages?beta=true"},
      {"type: anthropic", embed, "refused"},
      {"type: anthropic", relayed(Id::openai_chat, "/files"), "refused"},
      {bedrock,
       {.model = "arn:aws:x/y.z:0", .stream = true},
       "/model/arn%3Aaws%3Ax%2Fy.z%3A0/converse-stream"},
      {bedrock, {.model = ".."}, "refused"},
  };
  for (const auto& [keys, ask, target] : cases) EXPECT_EQ(addressed(keys, ask).target, target) << keys;
  EXPECT_EQ(addressed("type: openai", relayed(Id::openai_chat, "/files/f")).method, "DELETE");
  EXPECT_EQ(addressed("type: openai", {}).method, "POST");
}

TEST(Address, NeverLeavesTheBasePath) {
  const auto openai = *provider_with("type: openai, base_url: 'http://h/base'");
  const auto bedrock = *provider_with("type: bedrock, api_key: k, base_url: 'http://h/base'");
  for (const char* rest :
       {"/..", "/a/../b", "/%2e%2E/x", "/a%2f..%2fb", "/%252e%252e/", "/..;/x", "/a\\b", "//h", "@h"}) {
    EXPECT_EQ(addressed(*openai, relayed(Id::openai_chat, rest)).target, "refused") << rest;
  }
  EXPECT_EQ(addressed(*openai, relayed(Id::openai_chat, "/files/a..b.%20c")).target, "/base/files/a..b.%20c");

  const std::vector<std::string> pieces{"/", ".", "..", "%2e", "%2F",  "%25", "2e",
                                        "a", "?", "#",  " ",   "\r\n", "%"};
  std::mt19937 random(3);
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text;
    for (int count = 0; count < 1 + round % 6; ++count) text += pieces[random() % pieces.size()];
    for (std::string target : {addressed(*openai, relayed(Id::openai_chat, "/" + text)).target,
                               addressed(*bedrock, {.model = text}).target}) {
      if (target == "refused") continue;
      ++accepted;
      ASSERT_EQ(target.find_first_of("?# \r\n"), std::string::npos) << target;
      for (int decodings = 0; decodings < 5; ++decodings, target = percent_decode(target)) {
        ASSERT_TRUE(target.starts_with("/base/") && !contains(target + "/", "/../")) << text;
      }
    }
  }
  EXPECT_GT(accepted, 1000);
}

TEST(Address, PutsTheKeyWhereTheProviderWantsIt) {
  const Ask bearer{
      .endpoint = {Id::anthropic}, .headers = {{"authorization", "Bearer c"}}, .caller_key = "c"};
  const std::vector<std::tuple<std::string, Ask, std::string>> cases{
      {"type: openai, api_key: [a, b]", {.key = 1}, "authorization: Bearer b\r\n"},
      {"type: azure, resource: r, api_key: a", {}, "\napi-key: a\r\n"},
      {"type: gemini, api_key: a", {}, "x-goog-api-key: a\r\n"},
      {"type: vertex, api_key: a", {}, "x-goog-api-key: a\r\n"},
      {"type: anthropic, api_key: a", bearer, "x-api-key: a\r\n"},
      {"type: bedrock, region: r, api_key: a", {}, "authorization: Bearer a\r\n"},
      {"type: anthropic, api_key: passthrough", bearer, "authorization: Bearer c\r\n"},
      {"type: gemini, api_key: passthrough", bearer, "x-goog-api-key: c\r\n"},
      {"type: azure, resource: r, api_key: passthrough",
       {.caller_key = "eyJ"},
       "authorization: Bearer eyJ\r\n"},
  };
  for (const auto& [keys, ask, line] : cases)
    EXPECT_THAT(addressed(keys, ask).headers, HasSubstr(line)) << keys;
  EXPECT_THAT(addressed("type: openai, api_key: a, headers: {Authorization: Basic x}", {}).headers,
              Not(HasSubstr("Bearer")));
}

TEST(Address, GivesAnAttemptItsOwnTraceparent) {
  const Ask ask{.headers = {{"traceparent", "callers"}, {"tracestate", "a=b"}}, .traceparent = "attempts"};
  EXPECT_THAT(
      addressed("type: openai", ask).headers,
      ::testing::AllOf(HasSubstr("traceparent: attempts\r\n"), HasSubstr("a=b"), Not(HasSubstr("callers"))));
}

TEST(Address, PassesOnOnlyAllowedHeaders) {
  Ask ask{.endpoint = {Id::anthropic},
          .headers = {{"Authorization", "Bearer mine"},
                      {"x-api-key", "mine"},
                      {"cookie", "mine"},
                      {"host", "mine"},
                      {"content-type", "mine"},
                      {"traceparent", "t"},
                      {"anthropic-version", "2026-10-21"},
                      {"anthropic-beta", "b"},
                      {"anthropic-workspace-id", "w"}},
          .caller_key = "mine"};
  const std::string fixed = "user-agent: u\r\ncontent-type: application/json\r\n";
  EXPECT_EQ(addressed("type: anthropic, headers: {User-Agent: u}", ask).headers,
            fixed + "traceparent: t\r\nanthropic-version: 2026-10-21\r\nanthropic-beta: b\r\n");
  EXPECT_EQ(addressed("type: openai, headers: {User-Agent: u}", ask).headers, fixed + "traceparent: t\r\n");
  EXPECT_THAT(addressed("type: anthropic, api_key: passthrough", ask).headers,
              ::testing::AllOf(HasSubstr("x-api-key: mine"), HasSubstr("anthropic-workspace-id: w")));
  ask.endpoint.dialect = Id::openai_chat;
  EXPECT_EQ(addressed("type: anthropic, headers: {User-Agent: u}", ask).headers,
            fixed + "traceparent: t\r\nanthropic-version: 2023-06-01\r\n");
}

TEST(Origin, GoesThroughTheProxyThatApplies) {
  const config::Variables variables{{"HTTPS_PROXY", "me:p%40ss@proxy:3128"}, {"no_proxy", "anthropic.com"}};
  EXPECT_EQ(addressed("type: openai", {}, variables).origin->proxy,
            (net::Origin::Proxy{"proxy", 3128, "Basic " + base64_encode("me:p@ss")}));
  EXPECT_FALSE(addressed("type: anthropic", {}, variables).origin->proxy);
  EXPECT_FALSE(addressed("type: ollama", {}, variables).origin->proxy);
  EXPECT_FALSE(addressed("type: openai, proxy: none", {}, variables).origin->proxy);
  EXPECT_EQ(addressed("type: anthropic, proxy: 'other:1'", {}, variables).origin->proxy->host, "other");
  EXPECT_THAT(provider_with("type: openai", {{"https_proxy", "socks5://h"}}).error().message,
              HasSubstr("SOCKS"));
}

TEST(Origin, ReadsNoProxyAsOtherToolsDo) {
  for (const char* list : {"*", "a.example", "x, .Example", "*.example", "example:443"}) {
    EXPECT_TRUE(is_exempt(list, "a.example", 443)) << list;
  }
  for (const char* list : {"", ",", "ample", "b.a.example", "example:80", "10.0.0.0/8"}) {
    EXPECT_FALSE(is_exempt(list, "a.example", 443)) << list;
  }
  EXPECT_TRUE(is_exempt("172.16.0.0/12", "172.31.2.3", 1));
  EXPECT_FALSE(is_exempt("172.16.0.0/12", "172.32.2.3", 1));
  EXPECT_TRUE(is_exempt("[::1]:1", "::1", 1));
  EXPECT_TRUE(is_exempt("fd00::/8", "fd12::1", 1));
}

TEST(Provider, NamesWhatItCannotUse) {
  const std::string not_pem = BACKSTOP_SOURCE_DIR "/CMakePresets.json";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"type: openai, ca_file: /no/such.pem", "providers.p: ca_file: cannot read /no/such.pem: No such file"},
      {"type: openai, ca_file: /", "Is a directory"},
      {"type: openai, ca_file: '" + not_pem + "'", "no PEM certificate"},
      {"type: vertex, credentials_file: '" + not_pem + "'", "its type is none of"},
      {"type: vertex, metadata_url: 'http://127.0.0.1:1'", "needs a `project`"},
      {"type: azure, base_url: 'http://h/openai/deployments/d'", "the deployment is the target's model"},
  };
  for (const auto& [keys, message] : cases) {
    const auto provider = provider_with(keys);
    ASSERT_FALSE(provider) << keys;
    EXPECT_THAT(provider.error().message, HasSubstr(message));
  }
}

}  // namespace
}  // namespace backstop::provider
