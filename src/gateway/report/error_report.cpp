#include "gateway/report/error_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "backstop/core/failure_table.hpp"
#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"

namespace backstop::gateway {
namespace {

// The provider found fault with what the caller asked, and its verdict is the answer.
bool is_returned(FailureKind kind) {
  return row_of(kind).blame == Blame::request || kind == FailureKind::refusal;
}

void collect_decoded(json::Value value, std::string& text) {
  text.append(value.key()).append(" ").append(value.str()) += ' ';
  for (const json::Value child : value) collect_decoded(child, text);
}

// The body has been redacted, but a key that is spelled with escapes shows only once it is decoded.
bool can_pass_on(std::string_view error_body, const Request& request) {
  constexpr std::size_t largest_returned = 16 * 1024;
  json::Document document;
  if (error_body.size() > largest_returned || !document.parse(error_body)) return false;
  std::string decoded;
  collect_decoded(document.root(), decoded);
  std::string redacted = decoded;
  request.redact(redacted);
  return redacted == decoded;
}

// How much a target's last failure says about the request.
int weight_of(const AttemptFailure& failed, bool of_first_target_called) {
  const FailureKind kind = failed.failure.kind;
  if (kind == FailureKind::skipped) return 0;
  // The first target's refusal is what the caller would have heard without a proxy. A later one's is about a
  // model that the caller never chose.
  if (row_of(kind).blame == Blame::request && !of_first_target_called) return 1;
  return kind == FailureKind::bad_request ? 3 : 2;
}

int status_for(const Failure& failure) {
  return is_returned(failure.kind) && failure.status / 100 == 4 ? failure.status
                                                                : row_of(failure.kind).status;
}

std::string_view without_full_stop(std::string_view text) {
  text = trim(text);
  if (text.ends_with('.') && !text.ends_with("..")) text.remove_suffix(1);
  return text;
}

std::string attempts_at(const observe::RequestRecord& record, std::string_view target) {
  const auto calls = std::ranges::count_if(record.attempts, [&](const observe::AttemptRecord& attempt) {
    return attempt.was_called() && attempt.target == target;
  });
  return fmt::format("{} attempt{}", calls, calls == 1 ? "" : "s");
}

// Clients print nothing but the message, so it says what became of every target.
std::string message_for(const AttemptFailure& decisive, std::span<const AttemptFailure> failures,
                        const observe::RequestRecord& record) {
  const std::string& target = record.attempts[decisive.entry].target;
  std::string message = fmt::format("{} at {} after {}: {}.", name_of(decisive.failure.kind), target,
                                    attempts_at(record, target), without_full_stop(decisive.failure.detail));
  std::map<std::size_t, const AttemptFailure*> last_at;
  for (const AttemptFailure& failed : failures) {
    if (failed.target != decisive.target) last_at[failed.target] = &failed;
  }
  for (const auto& [index, failed] : last_at) {
    const observe::AttemptRecord& attempt = record.attempts[failed->entry];
    if (attempt.was_called()) {
      message += fmt::format(" {} failed too: {} after {}.", attempt.target, name_of(failed->failure.kind),
                             attempts_at(record, attempt.target));
    } else {
      message +=
          fmt::format(" {} was skipped: {}.", attempt.target, without_full_stop(failed->failure.detail));
    }
  }
  if (!record.note.empty()) message += fmt::format(" Note: {}.", record.note);
  return message;
}

std::string attempts_json(std::span<const AttemptFailure> failures, const observe::RequestRecord& record) {
  std::string text;
  json::Writer writer(text);
  writer.begin_array();
  for (const AttemptFailure& failed : failures) {
    const observe::AttemptRecord& attempt = record.attempts[failed.entry];
    const FailureRow& row = row_of(failed.failure.kind);
    writer.begin_object().key("target").string(attempt.target).key("kind").string(row.name);
    writer.key("class").string(name_of(row.failure_class));
    writer.key("ms").integer(std::llround(to_milliseconds(attempt.duration)));
    writer.key("detail").string(failed.failure.detail);
    if (attempt.status != 0) writer.key("status").integer(attempt.status);
    if (&failed == &failures.front()) writer.string_if("note", record.note);
    writer.string_if("code", failed.failure.code).end_object();
  }
  writer.end_array();
  return text;
}

// Resends that only mended Backstop's own request gave the provider no second chance.
bool was_retried(const observe::RequestRecord& record) {
  const auto tries = std::ranges::count_if(record.attempts, [](const observe::AttemptRecord& attempt) {
    const bool is_resend = attempt.cure == Cure::correction || attempt.cure == Cure::plainer_schema ||
                           attempt.cure == Cure::other_key;
    return attempt.was_called() && !is_resend;
  });
  return tries > 1;
}

}  // namespace

AttemptFailure failure_of(const Attempt& attempt, Recorder::Entry entry, const Request& request) {
  AttemptFailure failed{
      .entry = entry, .target = attempt.plan().spec.target, .failure = *attempt.result().finding.failure};
  const bool same_dialect = attempt.plan().dialect == request.caller.endpoint.dialect;
  if (is_returned(failed.failure.kind) && same_dialect && can_pass_on(attempt.error_body(), request))
    failed.original = attempt.error_body();
  return failed;
}

const AttemptFailure& decisive_failure(std::span<const AttemptFailure> failures) {
  const auto newest_first = std::views::reverse(failures);
  const auto by_model = std::ranges::find_if(newest_first, [](const AttemptFailure& failed) {
    return row_of(failed.failure.kind).blame == Blame::model;
  });
  if (by_model != newest_first.end()) return *by_model;

  const auto first_called = std::ranges::find_if(
      failures, [](const AttemptFailure& failed) { return failed.failure.kind != FailureKind::skipped; });
  const AttemptFailure* best = &failures.back();
  int best_weight = -1;
  std::set<std::size_t> targets_seen;
  for (const AttemptFailure& failed : newest_first) {
    const bool called = failed.failure.kind != FailureKind::skipped;
    if (called && !targets_seen.insert(failed.target).second) continue;
    const int weight = weight_of(failed, called && failed.target == first_called->target);
    if (weight > best_weight) {
      best = &failed;
      best_weight = weight;
    }
  }
  return *best;
}

ErrorReport report_failure(const AttemptFailure& decisive, std::span<const AttemptFailure> failures,
                           const observe::RequestRecord& record) {
  const Failure& failure = decisive.failure;
  ErrorReport report{.reply = {.status = status_for(failure),
                               .code = std::string(name_of(failure.kind)),
                               .message = message_for(decisive, failures, record),
                               .param = failure.param,
                               .attempts = attempts_json(failures, record),
                               .original = decisive.original},
                     .entry = decisive.entry};
  if (failure.kind == FailureKind::rate_limited) {
    report.retry_after = failure.retry_after.value_or(Duration());
  } else {
    report.is_final = was_retried(record);
  }
  return report;
}

ErrorReport report_rejection(const Rejection& rejection) {
  // Only overload passes with time.
  const auto retry_after = rejection.status == 503 ? std::optional(Duration()) : rejection.retry_after;
  return {.reply = {.status = rejection.status,
                    .code = std::string(rejection.code),
                    .message = rejection.message,
                    .param = rejection.param},
          .retry_after = retry_after,
          .is_final = !retry_after};
}

std::string error_headers(const ErrorReport& report, const Recorder& recorder) {
  std::string lines = recorder.headers(report.entry, Outcome::failed) + report.headers;
  if (report.is_final) net::append_header(lines, "x-should-retry", "false");
  if (report.retry_after) {
    const auto wait = std::chrono::ceil<std::chrono::seconds>(*report.retry_after);
    net::append_header(lines, "retry-after", fmt::to_string(std::max<std::int64_t>(wait.count(), 1)));
  }
  return lines;
}

}  // namespace backstop::gateway
