#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backstop/core/failure.hpp"
#include "backstop/core/time.hpp"

// The configuration as typed values. The initializers here are the built-in defaults.
namespace backstop::config {

enum class NoncePlace { start, end, none };
enum class When { structured, always, never };
enum class Reaction { retry, next, fail, deliver };

struct Timeouts {
  Duration connect = std::chrono::seconds(5);
  Duration first_token = std::chrono::minutes(3);
  Duration idle = std::chrono::seconds(30);
  Duration attempt = std::chrono::minutes(10);
  Duration total = std::chrono::minutes(30);
  // The built-in values never end a stream that is making progress; values that someone chose do.
  bool attempt_is_set = false;
  bool total_is_set = false;
};

struct TokenLimits {
  std::optional<std::int64_t> initial = 16384;  // the key `default`
  std::optional<std::int64_t> raise_to = 65536;
  std::optional<std::int64_t> ceiling;
};

struct Breaker {
  int failures = 5;  // in a row, to open the circuit; 0 turns it off
  Duration cooldown = std::chrono::seconds(10);
};

// The keys that may stand in `defaults`, on a route and on a target.
struct Policy {
  int attempts = 3;
  Timeouts timeouts;
  Duration backoff = std::chrono::milliseconds(250);  // before the first retry; it doubles
  TokenLimits max_output_tokens;
  std::optional<NoncePlace> nonce;  // unset: none for Anthropic's models, start for the others
  bool validate = true;
  bool loop_detection = true;
  When watch = When::structured;
  When hold = When::structured;
  Duration keep_alive = std::chrono::seconds(15);  // of silence to a streaming caller
  bool replay = false;
  std::optional<Duration> hedge_after;
  std::string schema_profile;  // the first form of a schema to try; empty for the provider's own
  Breaker breaker;
  std::array<std::optional<Reaction>, failure_kind_count> on_failure;
};

enum class ProviderType { openai, azure, gemini, vertex, anthropic, bedrock };
enum class Api { unset, chat, responses };

// Microsoft Entra ID, in place of an Azure key.
struct Entra {
  std::string client_id;  // empty: not used
  std::string client_secret;
  std::string federated_token_file;  // in place of the secret
};

// What is empty here is found as Google's own libraries find it.
struct Google {
  std::string project;
  std::string location;  // always set
  std::string credentials_file;
  std::string metadata_url;
  std::string impersonation_url;
};

struct Aws {
  std::string region;
  std::string access_key_id;  // empty: an API key is used
  std::string secret_access_key;
  std::string session_token;
};

struct Provider {
  std::string name;
  ProviderType type = ProviderType::openai;
  std::string vendor;    // as dialect::known_quirks names it
  std::string base_url;  // always set, without a trailing slash
  std::vector<std::string> api_keys;
  bool passthrough_key = false;
  Api api = Api::unset;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string ca_file;
  std::optional<std::string> proxy;  // unset: as the environment says; empty: none
  std::string api_version;           // Azure, Gemini and Vertex; empty for the usual one
  std::string token_url;             // Azure and Vertex
  Entra entra;
  Google google;
  Aws aws;
};

struct Target {
  std::size_t provider = 0;  // in Settings::providers
  std::string model;         // a * stands for the model asked for
  double weight = 1;
  Policy policy;  // resolved: defaults, then the route, then the target
};

// One place in a chain. Several targets are a weighted group, tried in an order drawn for each request.
using Step = std::vector<Target>;

struct Route {
  std::string name;  // or pattern
  std::vector<Step> chain;
  Policy policy;
};

struct Client {
  std::string name;
  std::string key;
  std::vector<std::string> routes;  // route names; empty allows everything
};

struct Limits {
  std::size_t body = 64 * 1024 * 1024;
  std::size_t headers = 64 * 1024;
  std::size_t nesting = 256;
  std::size_t reply = 128 * 1024 * 1024;
  std::size_t event = 32 * 1024 * 1024;
  std::size_t connections = 20000;
  std::size_t bytes_in_flight = 1024 * 1024 * 1024;
  Duration slow_client = std::chrono::seconds(60);  // to send a head, or without sending or reading a body
  Duration idle_connection = std::chrono::minutes(10);
  Duration drain = std::chrono::seconds(25);
};

struct Capture {
  std::string file;  // empty: off
  std::size_t max_size = 64 * 1024 * 1024;
  std::size_t keep = 3;
};

struct Address {
  std::string host = "127.0.0.1";  // an IP address, without brackets
  std::uint16_t port = 8080;       // 0 picks a free one
  bool operator==(const Address&) const = default;
};

struct Settings {
  Address listen;
  std::size_t threads = 0;  // 0: the CPUs the process may use
  std::vector<Provider> providers;
  Policy defaults;
  std::vector<Route> routes;  // in file order
  std::vector<Client> clients;
  bool allow_anonymous = false;
  std::vector<std::string> allowed_hosts;    // without keys: Host names to accept besides loopback's
  std::vector<std::string> allowed_origins;  // web pages that may call
  double retry_budget = 0.2;                 // retries to a provider, as a share of first attempts
  Limits limits;
  Capture capture;
};

}  // namespace backstop::config
