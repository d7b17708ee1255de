#pragma once

#include <cstdint>

#include "backstop/core/json_writer.hpp"
#include "dialect/common/prompt.hpp"
#include "dialect/common/words.hpp"

// What Anthropic's API and Bedrock's have in common.
namespace backstop::dialect {

// The first word for each meaning is the one that Backstop writes.
inline constexpr Named<Finish> stop_reasons[] = {
    {"end_turn", Finish::stop},
    {"stop_sequence", Finish::stop},
    {"tool_use", Finish::tool_calls},
    {"max_tokens", Finish::length},
    {"model_context_window_exceeded", Finish::context_full},
    {"pause_turn", Finish::paused},
    {"compaction", Finish::paused},
    {"server_timeout", Finish::paused},
    {"refusal", Finish::refusal},
    {"guardrail_intervened", Finish::refusal},
    {"content_filtered", Finish::filtered},
    {"schema_enforcement_failed", Finish::malformed_output},
    {"malformed_model_output", Finish::malformed_output},
    {"malformed_tool_use", Finish::malformed_call},
};

// The most of `wanted` that leaves room for an answer under `limit`, or 0 if Claude would refuse so little.
std::int64_t fitted_thinking_budget(std::int64_t wanted, std::int64_t limit);

// How Claude is asked to think in a translated request, and the sampling that it then accepts.
struct ClaudeSettings {
  ClaudeSettings(const Prompt& prompt, Id dialect, bool can_think = true);
  bool thinks() const { return budget > 0 || adaptive; }
  void write_thinking(json::Writer& out) const;  // the member `thinking`

  std::int64_t max_tokens = 0;
  std::int64_t budget = 0;
  bool adaptive = false;
  bool shown = false;
  std::string_view effort;       // for adaptive thinking
  std::string_view temperature;  // each as JSON, or empty
  std::string_view top_p;
  std::string_view top_k;
};

// Whether `block` goes to a provider of this dialect, which refuses blank text and others' reasoning.
bool claude_takes(const Block& block, const Prompt& prompt, Id dialect);

}  // namespace backstop::dialect
