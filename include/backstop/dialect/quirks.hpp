#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "backstop/core/failure.hpp"

namespace backstop::dialect {

// How one model at one provider departs from its dialect. Cheap to copy.
struct Quirks {
  std::optional<std::int64_t> max_output_tokens;  // the most it accepts; applied to Backstop's own limits
  std::optional<std::int64_t>
      room_for_output;              // a bound that a refusal named; it lowers the caller's limit too
  bool omit_default_limit = false;  // send no limit that the caller did not give, unless the API needs one
  bool charges_requested_limit = false;  // the limit counts against a per-minute allowance, used or not
  bool hidden_reasoning = false;         // it reasons out of sight, and that counts against the limit
  bool only_responses = false;           // OpenAI chat does not serve it
  bool tools_need_responses = false;     // OpenAI chat takes no tools for it
  bool only_function_tools = false;      // Responses without custom tools and namespaces
  bool plain_tool_names = false;
  bool plain_parameter_names = false;
  bool claude_on_vertex = false;  // Anthropic's dialect, with the model in the path
  bool cannot_stream = false;
  bool cannot_stream_structured = false;
  bool no_response_schema = false;  // JSON mode is the most it takes
  bool no_schema_with_tools = false;
  bool legacy_max_tokens = false;  // OpenAI chat: max_tokens, not max_completion_tokens
  bool rename_limit = false;       // OpenAI chat: it takes only that spelling, so the caller's is changed too
  bool no_stream_options = false;
  bool needs_call_signatures = false;    // Gemini refuses history whose calls are unsigned
  bool needs_reasoning_content = false;  // OpenAI chat: earlier reasoning is sent back with calls

  // What it refuses in a history that another provider began.
  bool no_signatures = false;           // those in this conversation, and the reasoning that they sign
  bool no_bare_calls = false;           // OpenAI chat: calls without any `reasoning_content`
  bool only_portable_call_ids = false;  // OpenAI chat

  // The rest shape translated requests only.
  bool no_sampling = false;  // temperature, top_p, top_k
  bool no_penalties = false;
  bool no_stop = false;
  bool no_seed = false;
  bool no_reasoning = false;
  bool reasons_by_budget = false;        // a number of tokens, not a level
  bool always_reasons = false;           // reasoning can be lowered, but not turned off
  bool no_reasoning_with_tools = false;  // OpenAI chat: tools need reasoning_effort "none"
  bool no_forced_tool = false;
  bool no_strict_tools = false;
  bool no_call_ids = false;
  bool no_system_text = false;
  bool no_prefill = false;         // the model cannot have the last turn
  bool cache_markers = false;      // OpenAI chat and Bedrock: it understands them
  bool cache_breakpoints = false;  // it understands OpenAI's own markers
  bool claude = false;             // Anthropic's rules apply, whoever hosts it

  bool operator==(const Quirks&) const = default;
};

// What is known beforehand. `vendor` is a provider type or preset as the config spells it (openai, azure,
// gemini, vertex, anthropic, bedrock, openrouter, groq, deepseek, ollama, vllm, llamacpp), or "compatible"
// for type openai at an address that is not OpenAI's.
Quirks known_quirks(std::string_view vendor, std::string_view model);

struct Changes;
struct RequestView;

struct Correction {
  Quirks quirks;
  bool remember = false;  // a fact about the model, not about this request
};

// If `failure` is the provider refusing something that Backstop added or chose, the quirks with which to
// send again. They always differ from `sent.quirks`. A field is left out only if `alters_request` says that
// the request had it.
std::optional<Correction> correction_for(const Failure& failure, const RequestView& request,
                                         const Changes& sent, bool translated,
                                         const std::function<bool(const Quirks&)>& alters_request);

}  // namespace backstop::dialect
