#include "gateway/report/recorder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "backstop/core/random.hpp"
#include "backstop/core/text.hpp"
#include "backstop/inspect/repair.hpp"

namespace backstop::gateway {
namespace {

std::string_view operation_name(dialect::Operation operation) {
  static constexpr std::array<std::string_view, 5> names{"generate", "count_tokens", "embed", "list_models",
                                                         "pass_through"};
  return names.at(static_cast<std::size_t>(operation));
}

// From a W3C traceparent: version, trace id, parent id, flags.
std::string_view trace_id_in(std::string_view traceparent) {
  const std::string_view id = traceparent.size() >= 55 ? traceparent.substr(3, 32) : "";
  return id.find_first_not_of("0123456789abcdef") == std::string_view::npos ? id : "";
}

std::vector<std::string> violated_paths(const inspect::Finding& finding) {
  std::set<std::string_view> paths;
  for (const schema::Violation& violation : finding.violations) paths.insert(violation.schema_path);
  return {paths.begin(), paths.end()};
}

}  // namespace

Recorder::Recorder(const Request& request) : request_(request) {
  record_.id = random_hex(15);
  record_.dialect = dialect::traits_of(request.caller.endpoint.dialect).name;
  record_.operation = operation_name(request.operation());
  if (request.caller.client != nullptr) record_.client = request.caller.client->name;
}

void Recorder::note_head() { record_.trace_id = trace_id_in(request_.head->headers.get("traceparent")); }

void Recorder::note_payload(const Payload& payload) {
  record_.model = excerpt(payload.view.model, longest_model_name);
  record_.stream = payload.view.stream;
}

Recorder::Entry Recorder::open(std::size_t target, Cure cure, Duration waited,
                               std::optional<observe::BatchPart> part, Time now) {
  const policy::Target& where = request_.chain.targets[target];
  const Setup& setup = request_.setup();
  observe::AttemptRecord& attempt = record_.attempts.emplace_back();
  attempt.target.append(setup.settings.providers[where.provider].name).append("/").append(where.model);
  attempt.configured_target = setup.target_name(where.provider, where.configured_model);
  attempt.cure = cure;
  attempt.start = now - request_.start;
  attempt.waited = waited;
  attempt.part = part;
  return record_.attempts.size() - 1;
}

std::string Recorder::traceparent_for(Entry /*entry*/) const { return {}; }

void Recorder::skip(Entry entry, std::string reason) {
  record_.attempts[entry].failure = FailureKind::skipped;
  record_.attempts[entry].note = std::move(reason);
}

void Recorder::close(Entry entry, Attempt& attempt, Time now) {
  observe::AttemptRecord& record = record_.attempts[entry];
  const inspect::Finding& finding = attempt.result().finding;
  const dialect::Reply* reply = attempt.reply();
  record.duration = now - request_.start - record.start;
  record.status = attempt.status();
  record.cancelled = !finding.failure && !attempt.result().has_reply;
  record.healed = finding.healed;
  if (reply != nullptr) {
    record.input_tokens = reply->usage.input;
    record.output_tokens = reply->usage.output;
    for (const std::string_view phrase : attempt.plan().adjustments.phrases())
      record.adjustments.emplace_back(phrase);
  }
  if (!finding.failure) return;

  record.failure = finding.failure->kind;
  record.note = finding.note;
  if (record.failure == FailureKind::schema_violation) record.schema_paths = violated_paths(finding);
  if (request_.context.observer->capturing()) {
    record.detail = finding.failure->detail;
    if (reply != nullptr) record.output = inspect::output_of(*reply);
    request_.redact(record.output);
  }
}

std::size_t Recorder::calls() const {
  return static_cast<std::size_t>(
      std::ranges::count_if(record_.attempts, &observe::AttemptRecord::was_called));
}

std::string Recorder::headers(std::optional<Entry> entry, Outcome outcome) const {
  std::string lines;
  lines.reserve(256);
  if (entry)
    net::append_header(lines, "x-backstop-target", percent_encode(record_.attempts[*entry].target, "/:@*"));
  net::append_header(lines, "x-backstop-attempts", fmt::format_int(calls()).c_str());
  net::append_header(lines, "x-backstop-outcome", name_of(outcome));
  // Clients bound the size of a reply's head.
  constexpr std::size_t longest_list = 2048;
  std::string kinds;
  for (const observe::AttemptRecord& attempt : record_.attempts) {
    if (attempt.failure && attempt.was_called() && kinds.size() < longest_list)
      kinds.append(kinds.empty() ? "" : ",") += name_of(*attempt.failure);
  }
  if (!kinds.empty()) net::append_header(lines, "x-backstop-failures", kinds);
  return lines;
}

void Recorder::publish(int status) {
  record_.status = status;
  record_.duration = Clock::now() - request_.start;
  request_.context.observer->record(std::move(record_));
}

}  // namespace backstop::gateway
