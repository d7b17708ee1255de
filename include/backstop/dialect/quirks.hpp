#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "backstop/core/failure.hpp"

namespace backstop::dialect {

// How one model at one provider departs from its dialect. Cheap to copy.
struct Quirks {
  std::optional<std::int64_t> max_output_tokens;  // the most it accepts; applied to Backstop's own limits
  bool omit_default_limit = false;  // send no limit that the caller did not give, unless the API needs one
  bool cannot_stream = false;
  bool cannot_stream_structured = false;
  bool no_response_schema = false;  // JSON mode is the most it takes
  bool no_schema_with_tools = false;
  bool legacy_max_tokens = false;  // OpenAI chat: max_tokens, not max_completion_tokens
  bool no_stream_options = false;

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
// send again. They always differ from `sent.quirks`.
std::optional<Correction> correction_for(const Failure& failure, const RequestView& request,
                                         const Changes& sent, bool translated);

}  // namespace backstop::dialect
