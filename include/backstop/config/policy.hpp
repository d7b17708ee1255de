#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "backstop/core/failure.hpp"
#include "backstop/core/params.hpp"
#include "backstop/core/time.hpp"

// How a request is tried. The initializers are the built-in defaults.
namespace backstop::config {

enum class NoncePlace { start, end, none };
enum class When { structured, always, never };
enum class Reaction { retry, next, fail, deliver };
enum class BuiltinTools { skip, drop };  // for a target that lacks one: skip the target, or drop the tool

struct Timeouts {
  Duration connect = std::chrono::seconds(5);
  Duration first_token = std::chrono::minutes(10);
  Duration idle = std::chrono::seconds(30);
  Duration attempt = std::chrono::minutes(10);
  Duration total = std::chrono::minutes(30);
  // The built-in values never end a stream that is making progress; values that someone chose do.
  bool attempt_is_set = false;
  bool total_is_set = false;
  bool first_token_is_set = false;  // the built-in value does not apply to a stream that Backstop added
};

struct TokenLimits {
  std::optional<std::int64_t> initial = 16384;  // the key `default`
  std::optional<std::int64_t> raise_to = 65536;
  std::optional<std::int64_t> ceiling;
  bool initial_is_set = false;  // a `default` that someone chose is always sent
};

struct Breaker {
  int failures = 5;  // in a row, to open the circuit; 0 turns it off
  Duration cooldown = std::chrono::seconds(10);
};

// The keys that may stand in `defaults`, on a route and on a target.
struct Policy {
  int attempts = 3;
  bool attempts_is_set = false;
  Timeouts timeouts;
  Duration backoff = std::chrono::milliseconds(250);  // before the first retry; it doubles
  TokenLimits max_output_tokens;
  std::optional<NoncePlace> nonce;  // unset: none for Anthropic's models, start for the others
  bool validate = true;
  bool loop_detection = true;
  When watch = When::structured;
  bool watch_is_set = false;  // some providers are watched only if someone says so
  When hold = When::structured;
  Duration keep_alive = std::chrono::seconds(15);  // of silence to a streaming caller
  bool replay = false;
  bool auto_hedge = true;  // `hedge_after: auto`; a duration or `off` clears it
  std::optional<Duration> hedge_after;
  std::optional<Duration> queue = std::chrono::minutes(2);  // the longest wait for a turn; unset for `off`
  bool resume = true;
  BuiltinTools builtin_tools = BuiltinTools::skip;
  // These two are shared, so that a policy is cheap to copy. Each is null when absent.
  std::shared_ptr<const Params> params;
  std::shared_ptr<const std::string> extra_body;  // a JSON object
  std::string schema_profile;  // the first form of a schema to try; empty for the provider's own
  Breaker breaker;
  std::array<std::optional<Reaction>, failure_kind_count> on_failure;
};

}  // namespace backstop::config
