#include <array>
#include <cctype>
#include <vector>

#include "backstop/dialect/quirks.hpp"
#include "backstop/dialect/request.hpp"
#include "dialect/common/prompt.hpp"
#include "dialect/common/words.hpp"

namespace backstop::dialect {
namespace {

// The whole numbers that stand alone in a message, such as 8192 and 8,192, but not those in gpt-4-0613.
std::vector<std::int64_t> numbers_in(std::string_view text) {
  const auto digit_at = [&](std::size_t at) {
    return at < text.size() && text[at] >= '0' && text[at] <= '9';
  };
  std::vector<std::int64_t> numbers;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!digit_at(at)) continue;
    const auto before = static_cast<unsigned char>(at == 0 ? ' ' : text[at - 1]);
    std::string digits;
    for (; digit_at(at) || (at < text.size() && text[at] == ',' && digit_at(at + 1) && digit_at(at + 3));
         ++at) {
      if (text[at] != ',') digits += text[at];
    }
    const auto number = parse_integer(digits);
    if (number && std::isalpha(before) == 0 && before != '-' && before != '_') numbers.push_back(*number);
  }
  return numbers;
}

bool names_limit(std::string_view said) {
  return contains_any(said, {"max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens",
                             "maxtokens", "maximum tokens", "max tokens", "max_new_tokens", "output tokens"});
}

bool says_unsupported(std::string_view said) {
  return contains_any(said, {"unsupported", "not support", "n't support", "unknown", "unrecognized",
                             "not allowed", "not permitted", "extra_forbidden", "unavailable", "not enabled",
                             "deprecated", "cannot", "unexpected", "not available"});
}

std::optional<Correction> respelled_limit(std::string_view said, const Quirks& sent) {
  Quirks quirks = sent;
  quirks.rename_limit = true;
  if (contains(said, "use 'max_completion_tokens'")) {
    quirks.legacy_max_tokens = false;
  } else if (contains(said, "max_completion_tokens") && says_unsupported(said)) {
    quirks.legacy_max_tokens = true;
  } else {
    return std::nullopt;
  }
  return Correction{quirks, true};
}

// The limit left no room for the prompt in the context, or in a minute's allowance, or in the balance.
std::optional<Correction> limit_for_this_request(std::string_view said, std::int64_t limit, Quirks quirks) {
  const std::vector<std::int64_t> numbers = numbers_in(said);
  const bool quotes_limit = std::ranges::find(numbers, limit) != numbers.end();
  if (!quotes_limit && !names_limit(said) &&
      !contains_any(said, {"request too large for", "or completion"})) {
    return std::nullopt;
  }
  // Anthropic needs a limit, and gives the sum: "190000 + 16384 > 200000".
  if (contains(said, "exceed context limit") && numbers.size() >= 3 && numbers[2] > numbers[0]) {
    quirks.max_output_tokens = numbers[2] - numbers[0];
  } else {
    quirks.omit_default_limit = true;
  }
  return Correction{quirks, false};
}

Correction limit_for_this_model(std::string_view said, std::int64_t limit, Quirks quirks) {
  constexpr std::int64_t smallest_plausible = 500;  // above an HTTP status that the message may quote
  std::int64_t most = 0;
  for (std::int64_t number : numbers_in(said)) {
    if (number != limit && contains(said, "(exclusive)")) --number;
    if (number < limit && number >= smallest_plausible) most = std::max(most, number);
  }
  if (most > 0) {
    quirks.max_output_tokens = most;
  } else {
    quirks.omit_default_limit = true;
  }
  return {quirks, true};
}

std::optional<Correction> corrected_limit(const Failure& failure, std::string_view said,
                                          const RequestView& request, const Changes& sent, bool translated) {
  const bool ours = sent.limit_is_ours || !request.max_tokens;
  if (!ours && !translated) return std::nullopt;
  const auto limit = limit_of(request.max_tokens, sent);
  if (!limit && !translated) return std::nullopt;
  const std::int64_t number = limit.value_or(required_limit(sent.quirks));
  if (failure.kind == FailureKind::context_length || failure.status == 402) {
    return ours ? limit_for_this_request(said, number, sent.quirks) : std::nullopt;
  }
  if (failure.kind != FailureKind::bad_request || !names_limit(said) || contains(said, "budget")) {
    return std::nullopt;
  }
  const Correction correction = limit_for_this_model(said, number, sent.quirks);
  if (!ours && correction.quirks.max_output_tokens == sent.quirks.max_output_tokens) return std::nullopt;
  return correction;
}

// A field of a translated request that the model refuses. The first that is not yet set counts.
struct FieldRule {
  bool Quirks::* flag;
  std::array<std::string_view, 5> says;
  bool remember = true;
};

constexpr auto field_rules = std::to_array<FieldRule>({
    {&Quirks::no_signatures,
     {"signature", "bound to a different conversation", "encrypted content", "of type 'reasoning'"},
     false},
    {&Quirks::no_call_ids, {"unknown name \"id\""}},
    {&Quirks::no_prefill, {"prefill", "must end with a user", "ending with a model turn"}},
    {&Quirks::no_reasoning_with_tools, {"function tools with reasoning_effort"}},
    {&Quirks::no_system_text,
     {"does not support 'system'", "support system messages", "developer instruction is not enabled"}},
    {&Quirks::no_forced_tool, {"tool_choice", "toolchoice"}},
    {&Quirks::no_strict_tools, {".strict", "strict tool"}},
    {&Quirks::no_sampling, {"temperature", "top_p", "top_k", "topp", "topk"}},
    {&Quirks::no_penalties, {"penalty"}},
    {&Quirks::no_stop, {"'stop'", "stopsequences", "stop_sequences"}},
    {&Quirks::no_seed, {"seed"}},
    {&Quirks::reasons_by_budget, {"thinking level", "thinking_level", "thinkinglevel", "adaptive thinking"}},
    {&Quirks::no_reasoning, {"reasoning", "thinking", "effort", "encrypted_content"}},
});

using AltersRequest = std::function<bool(const Quirks&)>;

std::optional<Correction> without_field(std::string_view said, const Quirks& sent,
                                        const AltersRequest& alters) {
  for (const FieldRule& rule : field_rules) {
    const auto is_said = [&](std::string_view part) { return !part.empty() && contains(said, part); };
    if (sent.*rule.flag || std::ranges::none_of(rule.says, is_said)) continue;
    // One caller's bad value must not take a setting away from every other caller.
    const bool about_value =
        contains_any(said, {"range", "above max", "below min", "must be", "should be", "too many"});
    if (about_value && rule.flag == &Quirks::no_sampling) return std::nullopt;
    Quirks quirks = sent;
    quirks.*rule.flag = true;
    if (!alters(quirks)) continue;
    const bool about_model = says_unsupported(said) && !about_value && !contains(said, "supported values");
    return Correction{quirks, rule.remember && about_model};
  }
  return std::nullopt;
}

// A fallback shows a provider what another wrote, also within one dialect. That is Backstop's doing, not the
// caller's, as are the cache markers of a translated request.
std::optional<Correction> with_history_mended(std::string_view said, Quirks quirks) {
  if (contains(said, "reasoning_content") && contains_any(said, {"missing", "must be passed"})) {
    quirks.needs_reasoning_content = quirks.no_bare_calls = true;
    return Correction{quirks, true};
  }
  if (contains(said, "missing a thought_signature")) {
    quirks.needs_call_signatures = true;
    return Correction{quirks, true};
  }
  if (contains_any(said, {"].id", "tool_call_id"}) && contains_any(said, {"too long", "maximum length"})) {
    quirks.only_portable_call_ids = true;
    return Correction{quirks, true};
  }
  const bool names_foreign_field =
      contains_any(said, {"reasoning_content", "reasoning_details", "extra_content"});
  if ((names_foreign_field && says_unsupported(said)) ||
      contains_any(
          said, {"corrupted thought signature", "invalid thought signature", "signature is not valid",
                 "invalid `signature`", "bound to a different conversation", "invalid_encrypted_content"})) {
    quirks.no_signatures = true;
  } else if (contains_any(said, {"cache_control", "cache_breakpoint", "cachepoint", "prompt caching"})) {
    quirks.cache_markers = quirks.cache_breakpoints = false;
  } else {
    return std::nullopt;
  }
  return Correction{quirks, false};
}

std::optional<Correction> without_feature(std::string_view said, const RequestView& request,
                                          const Changes& sent, bool translated) {
  Quirks quirks = sent.quirks;
  const bool names_format =
      contains_any(said, {"response_format", "json_schema", "json mode", "response mime type",
                          "output format", "output_format", "output_config.format", "outputconfig",
                          "structured output", "controlled generation", "text.format"});
  const bool refused = says_unsupported(said);
  if (sent.stream && (translated || !request.stream) &&
      contains_any(said, {"stream_options", "include_usage"})) {
    quirks.no_stream_options = true;
  } else if (sent.stream && contains(said, "stream") && !contains(said, "upstream") &&
             (refused || contains_any(said, {"must be verified", "must be false", "disabled",
                                             "not implemented", "non-stream"}))) {
    (names_format ? quirks.cannot_stream_structured : quirks.cannot_stream) = true;
  } else if (!names_format || !refused || request.format == Format::text) {
    return std::nullopt;
  } else if (!request.tools.empty() && contains_any(said, {"function call", "tool"})) {
    quirks.no_schema_with_tools = true;
  } else if (request.format == Format::schema &&
             !contains_any(said, {"invalid schema", ".schema", "xgrammar"})) {
    quirks.no_response_schema = true;
  }
  return Correction{quirks, true};
}

}  // namespace

std::optional<Correction> correction_for(const Failure& failure, const RequestView& request,
                                         const Changes& sent, bool translated,
                                         const AltersRequest& alters_request) {
  const std::string said = to_lower(concat({failure.detail, " ", failure.param, " ", failure.code}));
  const auto is_news = [&](const std::optional<Correction>& found) {
    return found && found->quirks != sent.quirks;
  };
  // Bedrock refuses a stream with a 403 where the role may only call without one.
  const bool may_not_stream =
      failure.kind == FailureKind::auth && contains(said, "invokemodelwithresponsestream");
  const bool has_no_stream = failure.status == 501 && contains(said, "stream") && !contains(said, "upstream");
  const bool blames_our_stream =
      failure.kind == FailureKind::bad_request && failure.param == "stream" && !request.stream;
  Correction unstreamed{sent.quirks, true};
  unstreamed.quirks.cannot_stream = true;
  if (sent.stream && (may_not_stream || has_no_stream) && is_news(unstreamed)) return unstreamed;
  const bool refused = failure.kind == FailureKind::bad_request;
  if (refused) {
    if (auto found = respelled_limit(said, sent.quirks); is_news(found)) return found;
    if (auto found = without_feature(said, request, sent, translated); is_news(found)) return found;
    if (sent.stream && blames_our_stream) return unstreamed;
    if (auto found = with_history_mended(said, sent.quirks);
        is_news(found) && alters_request(found->quirks)) {
      return found;
    }
  }
  if (auto found = corrected_limit(failure, said, request, sent, translated); is_news(found)) return found;
  return refused && translated ? without_field(said, sent.quirks, alters_request) : std::nullopt;
}

}  // namespace backstop::dialect
