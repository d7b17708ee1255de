#include "backstop/dialect/quirks.hpp"

#include <array>

#include "dialect/common/words.hpp"

namespace backstop::dialect {
namespace {

using Flag = bool Quirks::*;

// Both patterns are globs, with | between alternatives. Every row that matches applies, in order.
struct QuirkRow {
  std::string_view vendors;
  std::string_view models = "*";
  std::array<Flag, 6> set = {};
  std::array<Flag, 2> clear = {};
  Settings unsupported = {};
  std::int64_t max_output_tokens = 0;
  std::size_t most_stops = 0;
};

constexpr std::string_view openai_hosts = "openai|azure|compatible";
constexpr std::string_view google_hosts = "gemini|vertex";
constexpr std::string_view claude_hosts = "anthropic|bedrock|vertex";
constexpr std::string_view mistral_models =
    "*mistral*|*mixtral*|*codestral*|*devstral*|*magistral*|*ministral*|*pixtral*";
constexpr Settings sampling{Setting::temperature, Setting::top_p, Setting::top_k};

// What is missing or out of date here costs one refused call, which correction_for then mends.
constexpr auto quirk_rows = std::to_array<QuirkRow>({
    {.vendors = "compatible|llamacpp|vllm|openrouter", .set = {&Quirks::legacy_max_tokens}},
    {.vendors = "llamacpp|vllm|openrouter", .set = {&Quirks::takes_top_k}},
    {.vendors = "ollama|deepseek|mistral", .set = {&Quirks::legacy_max_tokens, &Quirks::rename_limit}},
    {.vendors = "openai|azure|groq", .set = {&Quirks::charges_requested_limit}, .most_stops = 4},
    {.vendors = "deepseek",
     .set = {&Quirks::no_response_schema, &Quirks::needs_reasoning_content},
     .most_stops = 16},
    {.vendors = "groq", .set = {&Quirks::cannot_stream_structured, &Quirks::no_schema_with_tools}},
    {.vendors = "openrouter", .set = {&Quirks::cache_markers}},
    {.vendors = "mistral",
     .set = {&Quirks::short_call_ids, &Quirks::strict_roles, &Quirks::no_prefill, &Quirks::no_stream_options,
             &Quirks::random_seed}},
    {.vendors = "bedrock", .models = mistral_models, .set = {&Quirks::short_call_ids}},

    {.vendors = openai_hosts,
     .models = "gpt-3*|gpt-4*|chatgpt-*",
     .clear = {&Quirks::legacy_max_tokens},
     .unsupported = {Setting::reasoning}},
    {.vendors = openai_hosts,
     .models = "gpt-3.5*|gpt-35*|gpt-4-turbo*|gpt-4o-2024-05-13",
     .set = {&Quirks::no_response_schema},
     .max_output_tokens = 4096},
    {.vendors = openai_hosts,
     .models = "gpt-4o|gpt-4o-mini*|gpt-4o-2024-08-06|gpt-4o-2024-11-20",
     .max_output_tokens = 16384},
    {.vendors = openai_hosts, .models = "gpt-4.1*", .max_output_tokens = 32768},
    {.vendors = openai_hosts,
     .models = "o1*|o3*|o4*|gpt-5*|gpt-6*",
     .set = {&Quirks::rename_limit},
     .clear = {&Quirks::legacy_max_tokens},
     .unsupported = {Setting::temperature, Setting::top_p, Setting::penalties, Setting::stop}},
    {.vendors = openai_hosts, .models = "o1*|o3*|o4*|gpt-5|gpt-5-*|gpt-6*", .set = {&Quirks::always_reasons}},
    {.vendors = "*",
     .models = "o1*|o3*|o4*|*/o1*|*/o3*|*/o4*",
     .set = {&Quirks::hidden_reasoning},
     .max_output_tokens = 100000},
    {.vendors = "*",
     .models = "gpt-5*|gpt-6*|*/gpt-5*|*/gpt-6*",
     .set = {&Quirks::hidden_reasoning},
     .max_output_tokens = 128000},
    {.vendors = "*",
     .models = "*gpt-5*-chat*",
     .clear = {&Quirks::hidden_reasoning},
     .max_output_tokens = 16384},
    {.vendors = "*", .models = "*grok-4*", .set = {&Quirks::hidden_reasoning}},
    {.vendors = "openai|azure",
     .models = "gpt-5.4*|gpt-5.5*|gpt-5.6*",
     .set = {&Quirks::no_reasoning_with_tools}},
    {.vendors = "openai|azure", .models = "gpt-5.6*|gpt-6*", .set = {&Quirks::cache_breakpoints}},
    {.vendors = "openai|azure", .models = "gpt-6*", .set = {&Quirks::tools_need_responses}},
    {.vendors = "openai|azure",
     .models = "*codex*|o1-pro*|o3-pro*|gpt-5*-pro*|*deep-research*|computer-use*",
     .set = {&Quirks::only_responses}},

    {.vendors = "gemini", .unsupported = {Setting::penalties}},
    {.vendors = google_hosts,
     .models = "gemini-*",
     .set = {&Quirks::needs_call_signatures, &Quirks::always_reasons},
     .most_stops = 5},
    {.vendors = google_hosts,
     .models = "gemini-1.*|gemini-2.*",
     .set = {&Quirks::no_schema_with_tools, &Quirks::reasons_by_budget},
     .clear = {&Quirks::needs_call_signatures}},
    {.vendors = google_hosts,
     .models = "gemini-1.*|gemini-2.0*",
     .unsupported = {Setting::reasoning},
     .max_output_tokens = 8192},
    {.vendors = google_hosts, .models = "gemini-2.5-flash*", .clear = {&Quirks::always_reasons}},
    {.vendors = "vertex", .models = "gemini-2.5-flash-lite*", .max_output_tokens = 65535},
    {.vendors = "vertex", .models = "gemini-embedding-*", .set = {&Quirks::only_embed_content}},
    {.vendors = "vertex",
     .models = "gemini-embedding-0*|gemini-embedding-exp*",
     .clear = {&Quirks::only_embed_content}},

    {.vendors = "anthropic", .set = {&Quirks::claude, &Quirks::no_blank_stops}},
    {.vendors = "vertex",
     .models = "*claude*",
     .set = {&Quirks::claude, &Quirks::no_blank_stops, &Quirks::claude_on_vertex}},
    {.vendors = "bedrock", .set = {&Quirks::no_blank_stops}},
    {.vendors = "bedrock",
     .models = "*claude*|*anthropic*",
     .set = {&Quirks::claude, &Quirks::cache_markers}},
    {.vendors = "bedrock", .models = "*nova*", .set = {&Quirks::cache_markers}},
    {.vendors = claude_hosts,
     .models = "*claude-3*|*claude-*-4-0*|*claude-*-4-1*|*claude-*-4-2025*|*claude-*-4@*",
     .set = {&Quirks::reasons_by_budget}},
    {.vendors = claude_hosts,
     .models = "*claude-3*",
     .set = {&Quirks::no_response_schema},
     .unsupported = {Setting::strict_tools}},
    {.vendors = claude_hosts,
     .models = "*claude-3-5*",
     .unsupported = {Setting::reasoning},
     .max_output_tokens = 8192},
    {.vendors = claude_hosts,
     .models = "*claude-3-haiku*|*claude-3-opus*",
     .unsupported = {Setting::reasoning},
     .max_output_tokens = 4096},
    {.vendors = claude_hosts,
     .models = "*claude-*-4-5*",
     .set = {&Quirks::reasons_by_budget},
     .max_output_tokens = 64000},
    {.vendors = claude_hosts,
     .models = "*claude-sonnet-4-0*|*claude-sonnet-4-2025*|*claude-sonnet-4@*|*claude-3-7*",
     .max_output_tokens = 64000},
    {.vendors = claude_hosts,
     .models = "*claude-opus-4-0*|*claude-opus-4-1*|*claude-opus-4-2025*",
     .max_output_tokens = 32000},
    {.vendors = claude_hosts,
     .models = "*claude-*-4-6*",
     .set = {&Quirks::no_prefill},
     .max_output_tokens = 128000},
    {.vendors = claude_hosts,
     .models = "*claude-opus-4-7*|*claude-opus-4-8*|*claude-opus-5*|*claude-sonnet-5*|*claude-haiku-5*|"
               "*claude-fable-*",
     .set = {&Quirks::no_prefill},
     .unsupported = sampling,
     .max_output_tokens = 128000},
    {.vendors = claude_hosts,
     .models = "*claude-opus-5-5*|*claude-opus-5-6*|*claude-sonnet-5-5*|*claude-sonnet-5-6*|"
               "*claude-fable-5-1*|*claude-fable-5-2*",
     .unsupported = {Setting::forced_tool}},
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
    quirks.unsupported.add(row.unsupported);
    if (row.most_stops > 0) quirks.most_stops = row.most_stops;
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
