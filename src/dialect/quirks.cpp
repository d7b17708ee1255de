#include "backstop/dialect/quirks.hpp"

#include <array>

#include "dialect/common/words.hpp"

namespace backstop::dialect {
namespace {

using Flag = bool Quirks::*;

// Both patterns are globs, with | between alternatives. Every row that matches applies, in order.
struct QuirkRow {
  std::string_view vendors;
  std::string_view models;
  std::array<Flag, 6> set = {};
  std::array<Flag, 3> clear = {};
  std::int64_t max_output_tokens = 0;
};

constexpr std::string_view openai_hosts = "openai|azure|compatible";
constexpr std::string_view google_hosts = "gemini|vertex";
constexpr std::string_view claude_hosts = "anthropic|bedrock|vertex";

// What is missing or out of date here costs one refused call, after which correction_for has learned it.
constexpr auto quirk_rows = std::to_array<QuirkRow>({
    {"compatible|llamacpp|vllm|openrouter", "*", {&Quirks::legacy_max_tokens}},
    {"ollama|deepseek", "*", {&Quirks::legacy_max_tokens, &Quirks::rename_limit}},
    {"openai|azure|groq|cerebras", "*", {&Quirks::charges_requested_limit}},
    {"bedrock", "*", {&Quirks::charges_requested_limit}},
    {"deepseek", "*", {&Quirks::no_response_schema, &Quirks::needs_reasoning_content}},
    {"groq", "*", {&Quirks::cannot_stream_structured, &Quirks::no_schema_with_tools}},
    {"openrouter", "*", {&Quirks::cache_markers}},

    {openai_hosts, "gpt-3*|gpt-4*|chatgpt-*", {&Quirks::no_reasoning}, {&Quirks::legacy_max_tokens}},
    {openai_hosts,
     "gpt-3.5*|gpt-35*|gpt-4-turbo*|gpt-4o-2024-05-13",
     {&Quirks::no_response_schema},
     {},
     4096},
    {openai_hosts,
     "o1*|o3*|o4*|gpt-5*|gpt-6*",
     {&Quirks::rename_limit, &Quirks::no_sampling, &Quirks::no_penalties, &Quirks::no_stop},
     {&Quirks::legacy_max_tokens}},
    {"*", "o1*|o3*|o4*|*/o1*|*/o3*|*/o4*", {&Quirks::hidden_reasoning}, {}, 100000},
    {"*", "gpt-5*|gpt-6*|*/gpt-5*|*/gpt-6*", {&Quirks::hidden_reasoning}, {}, 128000},
    {"*", "*gpt-5*-chat*", {}, {&Quirks::hidden_reasoning}, 16384},
    {"*", "*grok-4*", {&Quirks::hidden_reasoning}},
    {"openai|azure",
     "*codex*|o1-pro*|o3-pro*|gpt-5*-pro*|*deep-research*|computer-use*",
     {&Quirks::only_responses}},
    {"openai|azure", "gpt-6*", {&Quirks::tools_need_responses, &Quirks::always_reasons}},
    {openai_hosts, "o1*|o3*|o4*|gpt-5|gpt-5-*", {&Quirks::always_reasons}},
    {"openai|azure", "gpt-5.4*|gpt-5.5*|gpt-5.6*", {&Quirks::no_reasoning_with_tools}},
    {"openai|azure", "gpt-5.6*|gpt-6*", {&Quirks::cache_breakpoints}},
    {openai_hosts, "gpt-4o|gpt-4o-mini*|gpt-4o-2024-08-06|gpt-4o-2024-11-20", {}, {}, 16384},
    {openai_hosts, "gpt-4.1*", {}, {}, 32768},

    {"gemini", "*", {&Quirks::no_penalties}},
    {google_hosts, "gemini-*", {&Quirks::needs_call_signatures, &Quirks::always_reasons}},
    {google_hosts,
     "gemini-1.*|gemini-2.*",
     {&Quirks::no_schema_with_tools, &Quirks::reasons_by_budget},
     {&Quirks::needs_call_signatures}},
    {google_hosts, "gemini-1.*|gemini-2.0*", {&Quirks::no_reasoning}, {}, 8192},
    {google_hosts, "gemini-2.5-flash*", {}, {&Quirks::always_reasons}},

    {"anthropic", "*", {&Quirks::claude}},
    {"vertex", "*claude*", {&Quirks::claude, &Quirks::claude_on_vertex}},
    {"bedrock", "*claude*|*anthropic*", {&Quirks::claude, &Quirks::cache_markers}},
    {"bedrock", "*nova*", {&Quirks::cache_markers}},
    {claude_hosts,
     "*claude-3*|*claude-*-4-0*|*claude-*-4-1*|*claude-*-4-2025*",
     {&Quirks::reasons_by_budget}},
    {claude_hosts, "*claude-3*", {&Quirks::no_response_schema, &Quirks::no_strict_tools}},
    {claude_hosts, "*claude-3-5*", {&Quirks::no_reasoning}, {}, 8192},
    {claude_hosts, "*claude-3-haiku*|*claude-3-opus*", {&Quirks::no_reasoning}, {}, 4096},
    {claude_hosts, "*claude-*-4-5*", {&Quirks::reasons_by_budget}, {}, 64000},
    {claude_hosts, "*claude-*-4-6*", {&Quirks::no_prefill}, {}, 128000},
    {claude_hosts,
     "*claude-opus-4-7*|*claude-opus-4-8*|*claude-opus-5*|*claude-sonnet-5*|*claude-haiku-5*|*claude-fable-*",
     {&Quirks::no_sampling, &Quirks::no_prefill},
     {},
     128000},
    {claude_hosts,
     "*claude-opus-5-5*|*claude-opus-5-6*|*claude-sonnet-5-5*|*claude-sonnet-5-6*|*claude-fable-5-1*|"
     "*claude-fable-5-2*",
     {&Quirks::no_forced_tool}},
});

bool matches_any(std::string_view patterns, std::string_view text) {
  while (true) {
    const std::size_t bar = patterns.find('|');
    if (matches_glob(patterns.substr(0, bar), text)) return true;
    if (bar == std::string_view::npos) return false;
    patterns.remove_prefix(bar + 1);
  }
}

Quirks quirks_in_table(std::string_view vendor, std::string_view model) {
  Quirks quirks;
  for (const QuirkRow& row : quirk_rows) {
    if (!matches_any(row.vendors, vendor) || !matches_any(row.models, model)) continue;
    for (const Flag flag : row.set) {
      if (flag != nullptr) quirks.*flag = true;
    }
    for (const Flag flag : row.clear) {
      if (flag != nullptr) quirks.*flag = false;
    }
    if (row.max_output_tokens > 0) quirks.max_output_tokens = row.max_output_tokens;
  }
  return quirks;
}

}  // namespace

Quirks known_quirks(std::string_view vendor, std::string_view model) {
  // Every request asks, and a deployment uses a handful of models.
  struct Answer {
    std::string vendor;
    std::string model;
    Quirks quirks;
  };
  thread_local std::array<Answer, 16> answers;
  Answer& answer = answers[std::hash<std::string_view>()(model) % answers.size()];
  if (answer.vendor != vendor || answer.model != model) {
    answer = {std::string(vendor), std::string(model), quirks_in_table(vendor, model)};
  }
  return answer.quirks;
}

}  // namespace backstop::dialect
