#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "backstop/core/failure.hpp"
#include "backstop/core/time.hpp"
#include "backstop/cost/money.hpp"
#include "backstop/cost/tokens.hpp"
#include "backstop/observe/gauges.hpp"

// All that is told of one request. It feeds the log, the figures, the traces and the budgets. A string_view
// here is a literal or a name in the config that the request runs under, and both outlive the request.
namespace backstop::observe {

// Neighbouring items of a split batch, by position from 0. A part's parent is the smallest part around it.
struct BatchPart {
  std::size_t first_item = 0;
  std::size_t item_count = 0;
  bool operator==(const BatchPart&) const = default;
};

struct AttemptRecord {
  std::string target;  // provider/model
  // The target as the config spells it. Where that has a *, callers choose the model, without bound.
  std::string_view configured_target;
  Cure cure = Cure::none;
  std::optional<FailureKind> failure;
  bool cancelled = false;  // by a hang-up, or because a hedge won
  bool delivered = false;  // the caller got its output, or a part of it
  bool healed = false;
  int status = 0;    // the provider's
  Duration start{};  // since the request began, and after `waited`
  Duration duration{};
  Duration waited{};  // for a turn at a rate-limited target
  cost::Tokens tokens;
  std::optional<cost::Money> cost;  // empty if tokens were used and their price is unknown
  std::optional<BatchPart> part;
  // Backstop's own words, which hold no prompt, output or key.
  std::string note;                       // on the failure, or why the target was skipped
  std::vector<std::string> adjustments;   // what was left out or reworded, such as "dropped temperature"
  std::vector<std::string> schema_paths;  // that were violated

  // Only while tracing.
  std::string span_id;             // 16 hex digits, as the provider got them in `traceparent`
  std::string_view provider_kind;  // as OpenTelemetry names it, such as gcp.vertex_ai
  std::string response_id;
  std::string response_model;
  std::string finish_reason;

  // Only for a failed attempt while capturing, or for any while traces have content.
  std::string detail;
  std::string output;

  bool was_called() const { return failure != FailureKind::skipped; }
  bool call_failed() const { return failure && was_called(); }
};

// A caller's request without its credentials: enough to send it again.
struct RequestCopy {
  std::string path;  // with its query
  std::vector<std::pair<std::string, std::string>> headers;
  std::string body;
};

struct RequestRecord {
  std::string id;
  std::string_view dialect;
  std::string_view operation;
  std::string_view route;   // as the config spells it, "(direct)" for provider/model, empty if none took it
  std::string model;        // as the caller spelled it
  std::string_view client;  // the name of its key
  std::string caller_request_id;  // its x-request-id
  std::string trace_id;           // the caller's, or while tracing a new one
  std::string parent_span_id;     // the caller's
  std::string span_id;            // empty unless this request is traced
  bool stream = false;
  int status = 0;  // 499 if the caller hung up
  Outcome outcome = Outcome::failed;
  std::string_view rejected;  // why it reached no provider, as a fixed word such as invalid_request
  Duration duration{};
  std::vector<AttemptRecord> attempts;
  std::vector<std::size_t> failed_items;  // of a split batch, by position
  std::string note;                       // Backstop's own words, such as why a batch was not split

  std::optional<RequestCopy> copy;  // only if `capture.requests` is set and an attempt failed
  std::string input_messages;       // only while traces have content: JSON, as gen_ai.input.messages
};

// What all the attempts of a request used.
struct Spending {
  cost::Tokens tokens;
  cost::Money priced;    // of the attempts whose price is known
  bool complete = true;  // no attempt's price is unknown
};

inline Spending spending_of(const RequestRecord& request) {
  Spending sum;
  for (const AttemptRecord& attempt : request.attempts) {
    sum.tokens += attempt.tokens;
    if (attempt.cost) {
      sum.priced += *attempt.cost;
    } else if (attempt.tokens.total() > 0) {
      sum.complete = false;
    }
  }
  return sum;
}

// Empty unless some attempt has a price, and every one that used tokens has.
inline std::optional<cost::Money> known_cost(const RequestRecord& request) {
  const auto is_priced = [](const AttemptRecord& attempt) { return attempt.cost.has_value(); };
  if (std::ranges::none_of(request.attempts, is_priced)) return std::nullopt;
  const Spending spending = spending_of(request);
  return spending.complete ? std::optional(spending.priced) : std::nullopt;
}

}  // namespace backstop::observe
