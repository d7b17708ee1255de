#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/core/failure.hpp"
#include "backstop/dialect/adjustments.hpp"

namespace backstop::dialect {

// How one model at one provider departs from its dialect. Cheap to copy.
struct Quirks {
  // The token limit.
  std::optional<std::int64_t> max_output_tokens;  // the most it accepts; applied to Backstop's own limits
  std::optional<std::int64_t> room_for_output;    // named by a refusal; it lowers the caller's limit too
  bool omit_default_limit = false;  // send no limit that the caller did not give, unless the API needs one
  bool charges_requested_limit = false;  // the limit counts against a per-minute allowance, used or not
  bool hidden_reasoning = false;         // it reasons out of sight, and that counts against the limit
  bool legacy_max_tokens = false;        // OpenAI chat: max_tokens, not max_completion_tokens
  bool rename_limit = false;  // OpenAI chat: it takes only that spelling, so the caller's is changed too

  // Where and how it is called.
  bool claude = false;                // Anthropic's rules apply, whoever hosts it
  bool claude_on_vertex = false;      // Anthropic's dialect, with the model in the path
  bool only_responses = false;        // OpenAI chat does not serve it
  bool tools_need_responses = false;  // OpenAI chat takes no tools for it
  bool only_embed_content = false;    // Vertex's `predict` does not serve it
  bool must_stream = false;
  bool cannot_stream = false;
  bool cannot_stream_structured = false;
  bool no_stream_options = false;
  bool no_response_schema = false;  // JSON mode is the most it takes
  bool no_json_mode = false;
  bool no_schema_with_tools = false;

  // Tools.
  bool only_function_tools = false;  // it lacks its dialect's custom tools, namespaces or built-in tools
  bool plain_tool_names = false;     // which a translated request has anyway
  bool plain_parameter_names = false;
  bool plain_declarations = false;  // each tool once, with parameters and a short description

  // What it asks of a history.
  bool needs_call_signatures = false;    // Gemini refuses history whose calls are unsigned
  bool needs_reasoning_content = false;  // OpenAI chat: earlier reasoning is sent back with calls
  bool no_bare_calls = false;            // OpenAI chat: calls without any `reasoning_content`
  bool no_signatures = false;            // those in this conversation, and the reasoning that they sign
  bool only_portable_call_ids = false;
  bool short_call_ids = false;    // nine letters and digits
  bool whole_characters = false;  // no half of a surrogate pair
  bool rewrite_history = false;   // also within one dialect, so that it is mended and the next eight apply
  bool strict_roles = false;      // OpenAI chat: the user has the first turn, and none right after a result
  bool no_null_content = false;   // OpenAI chat: beside calls
  bool no_call_ids = false;
  bool no_system_text = false;
  bool no_bare_files = false;      // in a turn without text
  bool no_prefill = false;         // the model cannot have the last turn
  bool cache_markers = false;      // OpenAI chat and Bedrock: it understands them
  bool cache_breakpoints = false;  // it understands OpenAI's own markers

  // Settings. A table can be out of date, so it takes a refusal to change those of a request that stays in
  // its dialect.
  Settings unsupported;  // known beforehand
  Settings refused;
  std::vector<std::string> refused_hints;  // the keys; the other hints stay
  std::size_t most_stops = SIZE_MAX;
  bool no_blank_stops = false;
  bool takes_top_k = false;              // OpenAI chat
  bool random_seed = false;              // OpenAI chat: its name for `seed`
  bool reasons_by_budget = false;        // a number of tokens, not a level
  bool always_reasons = false;           // reasoning can be lowered, but not turned off
  bool thinks_only_in_streams = false;   // OpenAI chat: it thinks unless told not to, but only in a stream
  bool no_reasoning_with_tools = false;  // OpenAI chat: tools need reasoning_effort "none"

  bool lacks(Setting setting) const { return unsupported.has(setting) || refused.has(setting); }
  bool operator==(const Quirks&) const = default;
};

// What is known beforehand. `vendor` is a provider type or preset as the config spells it (openai, azure,
// gemini, vertex, anthropic, bedrock, openrouter, groq, deepseek, mistral, ollama, vllm, llamacpp), or
// "compatible" for type openai at an address that is not OpenAI's.
Quirks known_quirks(std::string_view vendor, std::string_view model);

struct Changes;
struct RequestView;

struct Correction {
  Quirks quirks;
  // What was refused is something that Backstop added or translated, and the refusal is about the model. If
  // the resend works, it holds for other requests of the same shape.
  bool remember = false;
};

// If `failure` is a refusal that a different form of the same request can get past, the quirks with which to
// send again. They always differ from `sent.quirks`. `alters_request` says whether other quirks would give
// another body.
std::optional<Correction> correction_for(const Failure& failure, const RequestView& request,
                                         const Changes& sent, bool translated,
                                         const std::function<bool(const Quirks&)>& alters_request);

}  // namespace backstop::dialect
