#include <fmt/format.h>

#include <random>

#include "backstop/core/text.hpp"
#include "config/loading.hpp"

namespace backstop::config {
namespace {

using Cases = std::vector<std::pair<std::string, std::string>>;

TEST(Mistakes, NameFileLineKeyAndWayOut) {
  const Cases cases{
      {"defualts: {}", "b.yaml:2: defualts: unknown key; did you mean \"defaults\"?"},
      {"defaults:\n  timeouts:\n    atempt: 1s",
       ":4: defaults.timeouts.atempt: unknown key; did you mean \"attempt\"?"},
      {"defaults: {timeout: 3s}", "did you mean \"timeouts\"?"},
      {"defaults: {retries: 3}", "unknown key; the choices are attempts, timeouts"},
      {"defaults: {timeouts: 3s}", "with keys from connect, first_token"},
      {"defaults: {attempts: 0}",
       "defaults.attempts: expected a whole number from 1 to 100, but found \"0\""},
      {"defaults: {attempts: 2.5}", "whole number"},
      {"defaults: {attempts: nan}", "whole number"},
      {"defaults:\n  attempts:\n  hold: never", ":3: defaults.attempts: expected a whole number"},
      {"defaults: {hold: allways}", "unknown value \"allways\"; did you mean \"always\"?"},
      {"defaults: {validate: maybe}", "true or false"},
      {"defaults: {timeouts: {idle: 0s}}", "at least 1ms"},
      {"defaults: {timeouts: {idle: -3s}}", "a duration such as"},
      {"defaults: {schema_profile: openai}", "did you mean \"openai-strict\"?"},
      {"defaults: {on_failure: {timout: next}}", "did you mean \"timeout\"?"},
      {"defaults: {on_failure: {timeout: deliver}}", "no output to deliver"},
      {"threads: 1\nthreads: 2", ":3: threads: this key is repeated; it is also on line 2"},
      {"routes:\n  r:\n    chain:\n      - a/x\n      - bb/y",
       ":6: routes.r.chain[1]: unknown provider \"bb\"; did you mean \"b\"?"},
      {"routes: {r: {chain: [gpt-4]}}", "write provider/model"},
      {"routes: {r: {chain: []}}", "at least one target"},
      {"routes:\n  r:\n    chain: a/x, b/y", "names several targets"},
      {"routes: {r: [{attempts: 1}]}", "needs `target"},
      {"routes: {r: [{target: a/x, weight: 2}]}", "member of a `group`"},
      {"routes: {r: [{grop: [a/x]}]}", "did you mean \"group\"?"},
      {"routes: {r: [{group: [{target: a/x, weight: 0}]}]}", "group[0].weight: expected a number"},
      {"routes:\n  *: a/x", "needs quotes"},
      {"listen: 0.0.0.0:80", ":2: listen: 0.0.0.0:80 is not a loopback address"},
      {"listen: '[::]:80'", "add `clients:` with keys, or set `allow_anonymous: true`"},
      {"listen: 127.0.0.1:65536", "not from 0 to 65535"},
      {"listen: 127.0.0.1", "an IP address and a port"},
      {"listen: ${PORT}", ":2: listen: the environment variable PORT is not set"},
      {"listen: ${EMPTY}", "EMPTY is empty"},
      {"listen: '${PORT'", "a variable is written"},
      {"clients: []", "at least one key"},
      {"clients: ['${UNSET:-}']", "not empty"},
      {"clients: [k, k]", "another client has this key"},
      {"routes: {main: a/x}\nclients: [{key: k, routes: [mian]}]", "did you mean \"main\"?"},
      {"clients: [{key: k, routes: []}]", "at least one route"},
      {"limits: {nesting: 1001}", "to 1000"},
      {"limits: {body: 64 parsecs}", "a size from"},
      {"capture: true", "needs a `file`"},
      {"allowed_origins: [localhost]", "expected an origin"},
      {"defaults:\n\tattempts: 1", ":3: this line is indented with a tab"},
      {"defaults:\n\u00A0 attempts: 1", "no-break space"},
      {"defaults: {attempts: 1", "bracket"},
      {"```", "Markdown fence"},
      {"threads: !env X", "tags are not supported"},
      {"---\nthreads: 1", "second YAML document"},
      {"x-a: &a [*a]", "inside its anchor"},
      {"x-a: " + std::string(5000, '['), "not valid YAML|nested too deeply"},
  };
  for (const auto& [text, expected] : cases) {
    const std::string message = refusal(two_providers + text, {{"EMPTY", "\n"}});
    const std::size_t bar = expected.find('|');
    EXPECT_TRUE(contains(message, expected.substr(0, bar)) || contains(message, expected.substr(bar + 1)))
        << text.substr(0, 80) << "\ngave: " << message;
  }
  EXPECT_THAT(refusal("# nothing\n"), ::testing::HasSubstr("empty"));
  EXPECT_THAT(refusal(","), ::testing::HasSubstr("not valid YAML"));
  EXPECT_THAT(refusal("threads: 1"), ::testing::HasSubstr("no `providers`"));
}

TEST(Mistakes, InAProviderNeverShowASecret) {
  const Cases cases{
      {"type: opnai, api_key: Hunter2", "did you mean \"openai\"?"},
      {"tpye: openai", "did you mean \"type\"?"},
      {"api_key: Hunter2", "needs a `type`"},
      {"type: openai, apikey: Hunter2", "did you mean \"api_key\"?"},
      {"type: openai, api_key:Hunter2", "a colon and a space"},
      {"type: openai, api_key=Hunter2", "a colon and a space"},
      {"type: openai, api_key: k, Hunter2", "unknown key with no value"},
      {"type: openai, api_key: 'Bearer Hunter2'", "holds a space"},
      {"type: openai, api_key: \"Hunter2\\nHunter2\"", "line break"},
      {"type: openai, api_key: \u201CHunter2\u201D", "curly quotes"},
      {"type: openai, api_key: $MY_KEY", "with the braces"},
      {"type: openai, api_key: [Hunter2, passthrough]", "not both"},
      {"type: '${KEY}'", "unknown value \"${KEY}\""},
      {"type: openai, base_url: 'https://me:Hunter2@host/v1'", "user or password"},
      {"type: openai, base_url: 'https://host/v1?key=Hunter2'", "query"},
      {"type: openai, base_url: 'localhost:11434'", "must start with http"},
      {"type: openai, base_url: 'http://host:99999'", "base_url"},
      {"type: openai, proxy: 'socks5://me:Hunter2@host:1'", "SOCKS"},
      {"type: openai, headers: {Host: Hunter2}", "sets this header itself"},
      {"type: openai, headers: 'x-key: Hunter2'", "expected a map"},
      {"type: openai, headers: {x-key:Hunter2}", "not a valid header name"},
      {"type: openai, region: r", "unknown key"},
      {"type: llamacpp", "where Backstop itself listens"},
      {"type: azure, api_key: Hunter2", "needs `base_url`"},
      {"type: azure, resource: r, client_secret: Hunter2", "Entra ID needs"},
      {"type: vertex, location: 'evil.example/'", "only letters"},
      {"type: vertex, credentials_file: '{\"private_key\": \"Hunter2\"}'", "not its contents"},
      {"type: bedrock, api_key: Hunter2", "needs a `region`"},
      {"type: bedrock, region: r, secret_access_key: Hunter2", "`access_key_id`"},
  };
  for (const auto& [keys, expected] : cases) {
    const std::string message = refusal("providers: {p: {" + keys + "}}", {{"KEY", "Hunter2"}});
    EXPECT_THAT(message, ::testing::HasSubstr(expected)) << keys;
    EXPECT_THAT(message, ::testing::StartsWith("b.yaml:1: providers.p")) << keys;
    EXPECT_FALSE(contains(message, "Hunter2")) << message;
  }
}

TEST(Mistakes, AliasesCannotExhaustMemory) {
  std::string text = "x-0: &a0 [1, 1]\n";
  for (int level = 1; level < 25; ++level) {
    text += fmt::format("x-{0}: &a{0} [*a{1}, *a{1}]\n", level, level - 1);
  }
  EXPECT_THAT(refusal(text), ::testing::HasSubstr("too many values"));
}

const std::string clean_file = R"(providers:
  a: {type: openai, api_key: "${KEY}", base_url: "http://host/v1"}
routes:
  r:
    chain: [a/x]
    attempts: 2
    timeouts: {attempt: 20s}
)";
const Variables awkward_key{{"KEY", "k\"},#:['"}};

std::string edited(std::string_view from, std::string_view to) {
  std::string text = clean_file;
  replace_all(text, from, to);
  return text;
}

std::string widened(std::string_view mark, std::size_t width, std::size_t place) {
  std::string bytes(mark);
  for (const char c : clean_file) bytes += std::string(width, '\0').replace(place, 1, 1, c);
  return bytes;
}

TEST(Spellings, OfOneFileGiveOneResult) {
  std::string as_json = R"({
  "providers": {"a": {"type": "openai", "api_key": "${KEY}", "base_url": "http://host/v1"}},
  "routes": {"r": {"chain": ["a/x"], "attempts": 2, "timeouts": {"attempt": "20s"}}}
})";
  replace_all(as_json, "  ", "\t");
  const std::vector<std::string> variants{
      "\uFEFF" + clean_file,
      "---\n" + clean_file + "...\n",
      "# caf\xE9 ${UNSET}\n" + clean_file + "\t\n",
      edited("\n", "\r\n"),
      edited("\n", "\r"),
      edited("\n", " \t\n"),
      edited(": ", ":\t"),
      widened("\xFF\xFE", 2, 0),
      widened("\xFE\xFF", 2, 1),
      widened("", 2, 0),
      widened("", 4, 3),
      edited("\"", ""),
      edited("attempts: 2", "attempts: '2'"),
      edited("attempts: 2", "attempts: ${TRIES:-2}"),
      edited("20s", "20 s"),
      edited("20s", "20"),
      edited("/v1", "/v1/"),
      "x-a: &a {attempts: 9, timeouts: {attempt: 20s}}\nx-b: &b {timeouts: {attempt: 1s}}\n" +
          edited("timeouts: {attempt: 20s}", "<<: [*a, *b]"),
      as_json,
  };
  for (const std::string& text : variants) {
    ASSERT_EQ(refusal(text, awkward_key), "accepted") << text;
    const Settings settings = loaded(text, awkward_key);
    EXPECT_EQ(describe(settings), describe(loaded(clean_file, awkward_key))) << text;
    EXPECT_EQ(settings.providers.at(0).api_keys.at(0), awkward_key.at("KEY"));
  }
  EXPECT_EQ(loaded(edited("${KEY}", "a$${b}")).providers.at(0).api_keys.at(0), "a${b}");
}

TEST(Spellings, DamageAnywhereIsAcceptedOrPlacedAndHidesTheKey) {
  std::mt19937 random(7);
  const std::string_view noise = " \n\t:,-[]{}\"'&*!|>#$%@?\\\xFF";
  for (int round = 0; round < 1000; ++round) {
    std::string text = clean_file;
    for (int edit = 0; edit <= round % 3; ++edit) {
      text.replace(random() % text.size(), random() % 3, random() % 2, noise[random() % noise.size()]);
    }
    const std::string message = refusal(text, {{"KEY", "Hunter2"}});
    EXPECT_TRUE(message == "accepted" || message.starts_with("b.yaml:")) << text << message;
    EXPECT_FALSE(contains(message, "Hunter2")) << text << message;
  }
}

}  // namespace
}  // namespace backstop::config
