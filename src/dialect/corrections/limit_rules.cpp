#include "dialect/common/prompt.hpp"
#include "dialect/corrections/refusal.hpp"

namespace backstop::dialect {
namespace {

constexpr std::string_view limit_names =
    "max_tokens|max_completion_tokens|max_output_tokens|maxoutputtokens|maxtokens|maximum tokens|max tokens|"
    "max_new_tokens|output tokens";

std::optional<Correction> respelled_limit(const Refusal& refusal) {
  const Complaint& complaint = refusal.complaint;
  Quirks quirks = refusal.sent.quirks;
  quirks.rename_limit = true;
  if (complaint.says("use 'max_completion_tokens'")) {
    quirks.legacy_max_tokens = false;
  } else if (complaint.says("max_completion_tokens") &&
             complaint.says("unsupported*|not support*|unknown*|unrecognized|not permitted|unexpected")) {
    quirks.legacy_max_tokens = true;
  } else {
    return std::nullopt;
  }
  return Correction{quirks, refusal.translated || !refusal.request.max_tokens};
}

// Only from wordings that are known to state the model's own maximum, and nothing about this prompt.
std::optional<std::int64_t> stated_maximum(const Complaint& complaint, std::int64_t limit) {
  if (!complaint.says(limit_names)) return std::nullopt;
  if (complaint.says("which is the maximum allowed number of output tokens")) {
    return complaint.number_after(std::to_string(limit) + " >");
  }
  if (const auto bound = complaint.number_after("(inclusive) to")) {
    return complaint.says("(exclusive)") ? *bound - 1 : *bound;
  }
  return complaint.number_after(
      "supports at most|range of max_tokens is [1,|range of max_tokens should be [1,|exceeds the model limit "
      "of|"
      "max_tokens' must be less than or equal to|"
      "max_completion_tokens' must be less than or equal to|expected a value <=");
}

// How much output fits beside this prompt in the context, or in the account's balance.
std::optional<std::int64_t> stated_room(const Complaint& complaint, std::int64_t limit) {
  if (const auto affordable = complaint.number_after("can only afford")) return affordable;
  const auto window = complaint.number_after(
      "maximum context length is|maximum context length of|context length is only|must be <=|model token "
      "limit:|" +
      std::to_string(limit) + " >");
  if (!window) {
    // Whatever such a bound depends on, it holds for this request.
    if (!complaint.says(limit_names)) return std::nullopt;
    return complaint.number_after(
        "between 1 and|less than or equal to|at most|not exceed|[1,|maximum value of");
  }
  if (const auto input = complaint.number_after("exceed context limit:|your request has|given:|you passed")) {
    return *window - *input;
  }
  const auto total =
      complaint.number_after("you requested a total of|you requested about|you requested|requested:");
  const bool counts_limit = total > limit && complaint.says(std::to_string(limit));
  return counts_limit ? std::optional(limit - (*total - *window)) : std::nullopt;
}

std::optional<Correction> lowered_to_maximum(const Refusal& refusal, std::int64_t maximum) {
  Quirks quirks = refusal.sent.quirks;
  quirks.max_output_tokens = maximum;
  if (refusal.translated || !refusal.request.max_tokens) return Correction{quirks, true};
  if (refusal.chosen) return std::nullopt;
  quirks.room_for_output = maximum;
  return Correction{quirks, false};
}

std::optional<Correction> fitted_to_room(const Refusal& refusal, std::int64_t limit) {
  // With less, the caller is better served by the overflow, on which an agent shortens its history.
  constexpr std::int64_t least_room = 1024;
  const Complaint& complaint = refusal.complaint;
  const bool is_ours = !refusal.request.max_tokens;
  const auto room = stated_room(complaint, limit);
  Quirks quirks = refusal.sent.quirks;

  const bool blames_limit = complaint.says(limit_names) || complaint.says(std::to_string(limit)) ||
                            complaint.says("request too large for|or completion");
  const bool must_have_limit = refusal.sent.ceiling || complaint.says("exceed context limit");
  if (is_ours && blames_limit && !must_have_limit && !quirks.omit_default_limit) {
    quirks.omit_default_limit = true;
    return Correction{quirks, false};
  }
  if (!room || *room >= limit || *room < (is_ours ? 1 : least_room) || (refusal.chosen && !is_ours)) {
    return std::nullopt;
  }
  quirks.room_for_output = room;
  return Correction{quirks, false};
}

}  // namespace

std::optional<Correction> corrected_limit(const Refusal& refusal) {
  const Failure& failure = refusal.failure;
  const auto sent_limit = limit_of(refusal.request.max_tokens, refusal.sent);
  // Only Claude gets a limit where nobody chose one.
  if (!sent_limit && !(refusal.translated && refusal.sent.quirks.claude)) return std::nullopt;
  // Within one dialect the caller's own limit goes as it is, whatever is known of the model.
  const bool went_unchanged = !refusal.translated && !refusal.sent.max_tokens && !refusal.sent.ceiling &&
                              !refusal.sent.quirks.room_for_output;
  const std::int64_t limit = (went_unchanged ? refusal.request.max_tokens : sent_limit)
                                 .value_or(required_limit(refusal.sent.quirks));

  if (failure.kind == FailureKind::context_length || failure.status == 402)
    return fitted_to_room(refusal, limit);
  if (failure.kind != FailureKind::bad_request) return std::nullopt;
  if (auto found = respelled_limit(refusal); found && found->quirks != refusal.sent.quirks) return found;
  if (!refusal.complaint.says(limit_names) || refusal.complaint.says("budget*|thinking.budget_tokens"))
    return std::nullopt;
  const auto maximum = stated_maximum(refusal.complaint, limit);
  if (maximum && *maximum > 0 && *maximum < limit) return lowered_to_maximum(refusal, *maximum);
  return fitted_to_room(refusal, limit);
}

}  // namespace backstop::dialect
