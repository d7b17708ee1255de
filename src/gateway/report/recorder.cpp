#include "gateway/report/recorder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "backstop/core/random.hpp"
#include "backstop/core/text.hpp"
#include "backstop/inspect/repair.hpp"
#include "gateway/report/content.hpp"
#include "gateway/report/metering.hpp"
#include "gateway/report/trace_context.hpp"

namespace backstop::gateway {
namespace {

std::string_view operation_name(dialect::Operation operation) {
  static constexpr std::array<std::string_view, 5> names{"generate", "count_tokens", "embed", "list_models",
                                                         "pass_through"};
  return names.at(static_cast<std::size_t>(operation));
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

void Recorder::note_head() {
  const net::Headers& headers = request_.head->headers;
  std::string_view traceparent;
  for (std::size_t at = 0; at < headers.size(); ++at) {
    const auto [name, value] = headers[at];
    if (name == "traceparent") traceparent = value;
    if (name == "x-request-id") record_.caller_request_id = value;
  }
  join_trace(record_, traceparent, !request_.setup().settings.otel.traces_url.empty());
}

void Recorder::note_payload(Payload& payload) {
  payload_ = &payload;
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
  if (is_traced()) {
    attempt.span_id = new_span_id();
    attempt.provider_kind = setup.settings.providers[where.provider].traits.otel_name;
  }
  ++open_entries_;
  return record_.attempts.size() - 1;
}

std::string Recorder::traceparent_for(Entry entry) const {
  return traceparent_of(record_, record_.attempts[entry]);
}

void Recorder::skip(Entry entry, std::string reason) {
  --open_entries_;
  record_.attempts[entry].span_id.clear();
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
  --open_entries_;
  if (reply != nullptr) {
    for (const std::string_view phrase : attempt.plan().adjustments.phrases())
      record.adjustments.emplace_back(phrase);
  }
  if (finding.failure) {
    record.failure = finding.failure->kind;
    record.note = finding.note;
    if (record.failure == FailureKind::schema_violation) record.schema_paths = violated_paths(finding);
  }
  meter(record, attempt, reply);
  if (is_traced()) describe_for_trace(record, reply);
  if (record.call_failed() && request_.context.observer->capturing())
    capture(record, *finding.failure, reply);
}

void Recorder::meter(observe::AttemptRecord& record, Attempt& attempt, const dialect::Reply* reply) const {
  if (request_.passes_through() || !record.was_called()) return;
  const std::optional<Failure>& failure = attempt.result().finding.failure;
  const EndedCall call{.request = payload_->view.body,
                       .bytes_sent = attempt.bytes_sent(),
                       .failure = failure ? &*failure : nullptr};
  if (request_.generates()) {
    record.tokens = reply != nullptr ? tokens_of_generation(call, *reply) : tokens_of_generation(call, {});
  } else if (request_.operation() == dialect::Operation::embed) {
    record.tokens = tokens_of_embedding(call, attempt.result().has_reply ? attempt.body_for_caller() : "");
  }

  const cost::PriceBook& prices = request_.setup().prices;
  if (prices.empty()) return;
  const policy::Target& where = attempt.target().where();
  const cost::Price* price = prices.find(where.provider, where.model);
  if (price == nullptr && reply != nullptr) price = prices.find(where.provider, reply->model);
  if (price == nullptr) return;
  // A price for each call is not owed for one that was turned away.
  const bool was_served = record.tokens.total() > 0;
  record.cost = was_served ? cost_of(record.tokens, *price, std::chrono::system_clock::now()) : cost::Money();
}

void Recorder::describe_for_trace(observe::AttemptRecord& record, const dialect::Reply* reply) {
  if (reply == nullptr) return;
  record.response_id = reply->id;
  record.response_model = reply->model;
  if (!reply->choices.empty()) record.finish_reason = reply->choices.front().native_finish;
  if (!request_.setup().settings.otel.content) return;
  keep_output(record, *reply);
  if (!record_.input_messages.empty() || !payload_->conversation()) return;
  record_.input_messages = input_messages(*payload_->conversation());
  request_.redact(record_.input_messages);
}

void Recorder::capture(observe::AttemptRecord& record, const Failure& failure, const dialect::Reply* reply) {
  record.detail = failure.detail;
  if (reply != nullptr) keep_output(record, *reply);
  if (!request_.setup().settings.capture.requests || record_.copy || request_.passes_through()) return;
  record_.copy = copy_for_replay(*request_.head, payload_->text());
  request_.redact(record_.copy->body);
}

void Recorder::keep_output(observe::AttemptRecord& record, const dialect::Reply& reply) const {
  record.output = inspect::output_of(reply);
  request_.redact(record.output);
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
  if (open_entries_ > 0 || request_.setup().prices.empty()) return lines;
  if (const auto cost = known_cost(record_)) net::append_header(lines, "x-backstop-cost", to_string(*cost));
  return lines;
}

void Recorder::publish(int status) {
  record_.status = status;
  record_.duration = Clock::now() - request_.start;
  request_.context.observer->record(std::move(record_));
}

}  // namespace backstop::gateway
