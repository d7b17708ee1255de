#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backstop/core/result.hpp"
#include "backstop/core/time.hpp"

namespace backstop::simulator {

enum class Fault {
  none,
  // The connection or the stream.
  unreachable,
  hang,
  stall,
  cut,
  unfinished,
  stream_error,
  junk,
  // The model's output.
  loop,
  truncated,
  empty,
  malformed_call,
  invalid_json,
  fenced,
  schema_violation,
  filtered,
  refusal,
  // An HTTP error.
  unavailable,
  rate_limited,
  schema_rejected,
  auth,
  quota,
  not_found,
  context_length,
  bad_request,
};

std::string_view name_of(Fault fault);
inline bool is_http_error(Fault fault) { return fault >= Fault::unavailable; }

struct ToolCall {
  std::string name;
  std::string arguments;
};

// What happens to one call.
struct ScriptedCall {
  Fault fault = Fault::none;
  std::optional<std::string> text;
  std::string reasoning;
  std::vector<ToolCall> calls;
  std::string finish;  // the provider's own word, in place of the natural one
  std::int64_t thinking_tokens = 0;
  std::size_t chunk = 24;            // characters in an event
  std::optional<std::size_t> after;  // events before a stream breaks
  Duration delay{};
  std::optional<Duration> pace;
  Duration retry_after = std::chrono::seconds(1);
  bool sticky = false;  // the same prompt meets this step again
  std::string unless;   // a prompt that holds this text gets a good answer
};

// The steps for one model, and how far they have been played.
class Script {
 public:
  static Result<Script> parse(std::string_view text);

  const std::string& model() const { return model_; }
  ScriptedCall next(const std::string& prompt);

 private:
  std::string model_;
  std::vector<ScriptedCall> steps_;
  bool cycle_ = false;
  std::size_t played_ = 0;
  std::optional<std::pair<std::string, ScriptedCall>> stuck_;
};

}  // namespace backstop::simulator
