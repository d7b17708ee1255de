#include "gateway/history.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "backstop/inspect/repair.hpp"

namespace backstop::gateway {
namespace {

// How much a failure says about the request: a model's verdict most, a call that was never made least.
int weight_of(FailureKind kind) {
  if (kind == FailureKind::skipped) return 0;
  const bool by_model = kind == FailureKind::timeout || kind == FailureKind::loop ||
                        kind == FailureKind::filtered || kind == FailureKind::refusal ||
                        (class_of(kind) == FailureClass::schema && kind != FailureKind::schema_rejected);
  return by_model ? 2 : 1;
}

int status_for(const Failure& failure) {
  const auto providers_or = [&](int otherwise) {
    return failure.status / 100 == 4 ? failure.status : otherwise;
  };
  switch (failure.kind) {
    case FailureKind::timeout:
      return 504;
    case FailureKind::rate_limited:
      return 429;
    case FailureKind::loop:
    case FailureKind::filtered:
      return 422;
    case FailureKind::refusal:
      return providers_or(422);
    case FailureKind::not_found:
      return providers_or(404);
    case FailureKind::bad_request:
    case FailureKind::context_length:
    case FailureKind::skipped:
      return providers_or(400);
    default:
      return class_of(failure.kind) == FailureClass::schema ? 422 : 502;
  }
}

// The provider found fault with what the caller asked, and its verdict is the answer.
bool is_returned(FailureKind kind) {
  return kind == FailureKind::refusal || kind == FailureKind::bad_request ||
         kind == FailureKind::context_length || kind == FailureKind::not_found;
}

void collect_decoded(json::Value value, std::string& text) {
  text.append(value.key()).append(" ").append(value.str()) += ' ';
  for (const json::Value child : value) collect_decoded(child, text);
}

// The body has been redacted, but a key that is spelled with escapes shows only once it is decoded.
bool can_pass_on(std::string_view error_body, const Job& job) {
  constexpr std::size_t largest_returned = 16 * 1024;
  json::Document document;
  if (error_body.size() > largest_returned || !document.parse(error_body)) return false;
  std::string decoded;
  collect_decoded(document.root(), decoded);
  std::string redacted = decoded;
  job.redact(redacted);
  return redacted == decoded;
}

Outcome outcome_of(Attempt& attempt) {
  const policy::Step& step = attempt.plan().step;
  if (attempt.finding().failure) return Outcome::failed;
  if (step.target > 0) return Outcome::fallback;
  if (step.repair) return Outcome::repaired;
  if (step.cure != Cure::none) return Outcome::retried;
  return attempt.finding().healed ? Outcome::healed : Outcome::first_try;
}

}  // namespace

std::size_t History::open(std::size_t stop, Cure cure, Time now) {
  const policy::Stop& where = job_.chain.stops[stop];
  const Setup& setup = job_.setup();
  observe::AttemptRecord& record = job_.record.attempts.emplace_back();
  record.target.append(setup.settings.providers[where.provider].name).append("/").append(where.model);
  record.configured_target = setup.target_name(where.provider, where.configured_model);
  record.cure = cure;
  record.start = now - job_.start;
  return job_.record.attempts.size() - 1;
}

void History::skip(std::size_t stop, const std::string& reason, Time now) {
  const std::size_t entry = open(stop, Cure::none, now);
  job_.record.attempts[entry].failure = FailureKind::skipped;
  job_.record.attempts[entry].note = reason;
  failures_.emplace_back(entry, Failure{.kind = FailureKind::skipped, .detail = reason});
}

void History::close(Attempt& attempt, Time now) {
  observe::AttemptRecord& record = job_.record.attempts[attempt.entry];
  const inspect::Finding& finding = attempt.finding();
  record.duration = now - job_.start - record.start;
  record.status = attempt.status();
  record.input_tokens = attempt.reply().usage.input;
  record.output_tokens = attempt.reply().usage.output;
  record.cancelled = !finding.failure && !attempt.has_reply();
  record.healed = finding.healed;
  if (!finding.failure) return;

  record.failure = finding.failure->kind;
  record.note = finding.note;
  constexpr std::size_t most_paths = 8;
  for (const schema::Violation& violation : finding.violations) {
    if (record.failure != FailureKind::schema_violation || record.schema_paths.size() == most_paths) break;
    if (std::ranges::count(record.schema_paths, violation.schema_path) == 0)
      record.schema_paths.push_back(violation.schema_path);
  }
  if (job_.context.observer->capturing()) {
    record.detail = finding.failure->detail;
    record.output = inspect::output_of(attempt.reply());
    job_.redact(record.output);
  }
  failures_.emplace_back(attempt.entry, *finding.failure);
  if (is_returned(finding.failure->kind) && attempt.leg().native() &&
      can_pass_on(attempt.error_body(), job_)) {
    returned_bodies_.emplace(attempt.entry, attempt.error_body());
  }
}

std::size_t History::calls() const {
  return static_cast<std::size_t>(std::ranges::count_if(
      job_.record.attempts,
      [](const observe::AttemptRecord& record) { return record.failure != FailureKind::skipped; }));
}

std::string History::headers(std::size_t entry, Outcome outcome) const {
  std::string lines;
  lines.reserve(192);
  net::append_header(lines, "x-backstop-target", percent_encode(job_.record.attempts[entry].target, "/:@"));
  net::append_header(lines, "x-backstop-attempts", fmt::format_int(calls()).c_str());
  net::append_header(lines, "x-backstop-outcome", name_of(outcome));
  std::string kinds;
  for (const auto& [failed_entry, failure] : failures_) {
    if (failure.kind != FailureKind::skipped) kinds.append(kinds.empty() ? "" : ",") += name_of(failure.kind);
  }
  if (!kinds.empty()) net::append_header(lines, "x-backstop-failures", kinds);
  return lines;
}

std::string History::headers_for(Attempt& attempt) {
  std::string lines = headers(attempt.entry, outcome_of(attempt));
  lines += attempt.provider_headers();
  return lines;
}

void History::mark_delivered(Attempt& attempt) {
  job_.record.attempts[attempt.entry].delivered = true;
  job_.record.outcome = outcome_of(attempt);
}

std::size_t History::deciding_entry() const {
  std::size_t best = 0;
  for (std::size_t i = 0; i < failures_.size(); ++i) {
    if (weight_of(failures_[i].second.kind) >= weight_of(failures_[best].second.kind)) best = i;
  }
  return best;
}

dialect::ErrorReply History::error(bool of_last_attempt) const {
  const auto& [entry, failure] = of_last_attempt ? failures_.back() : failures_.at(deciding_entry());
  std::string_view cause = trim(failure.detail);
  if (cause.ends_with('.') && !cause.ends_with("..")) cause.remove_suffix(1);
  return {.status = status_for(failure),
          .code = std::string(name_of(failure.kind)),
          .message = fmt::format("{} at {} after {} attempt{}: {}.", name_of(failure.kind),
                                 job_.record.attempts[entry].target, calls(), calls() == 1 ? "" : "s", cause),
          .param = failure.param,
          .attempts = attempts_json(),
          .original = returned_bodies_.contains(entry) ? returned_bodies_.at(entry) : ""};
}

std::string History::error_headers() const {
  const auto& [entry, failure] = failures_.at(deciding_entry());
  std::string lines = headers(entry, Outcome::failed);
  if (failure.kind == FailureKind::rate_limited) {
    const auto wait = std::chrono::ceil<std::chrono::seconds>(failure.retry_after.value_or(Duration()));
    net::append_header(lines, "retry-after", fmt::to_string(std::max<std::int64_t>(wait.count(), 1)));
  } else {
    net::append_header(lines, "x-should-retry", "false");
  }
  return lines;
}

std::string History::attempts_json() const {
  std::string text;
  json::Writer writer(text);
  writer.begin_array();
  for (const auto& [entry, failure] : failures_) {
    const observe::AttemptRecord& record = job_.record.attempts[entry];
    writer.begin_object().key("target").string(record.target).key("kind").string(name_of(failure.kind));
    writer.key("class").string(name_of(class_of(failure.kind)));
    writer.key("ms")
        .integer(std::llround(to_milliseconds(record.duration)))
        .key("detail")
        .string(failure.detail);
    if (record.status != 0) writer.key("status").integer(record.status);
    writer.string_if("code", failure.code).end_object();
  }
  writer.end_array();
  return text;
}

}  // namespace backstop::gateway
