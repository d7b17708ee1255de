#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "backstop/core/time.hpp"

namespace backstop {

enum class FailureKind {
  unreachable,
  unavailable,
  rate_limited,
  timeout,
  loop,
  truncated,
  empty,
  malformed_call,
  invalid_json,
  schema_violation,
  schema_rejected,
  filtered,
  refusal,
  auth,
  quota,
  not_found,
  context_length,
  bad_request,
  skipped,  // the target was not called: it cannot honour the request, or its circuit is open
};
inline constexpr std::size_t failure_kind_count = static_cast<std::size_t>(FailureKind::skipped) + 1;

enum class FailureClass { transport, schema, other };

// How a request ended.
enum class Outcome { first_try, healed, retried, repaired, fallback, resumed, split, failed };
inline constexpr std::size_t outcome_count = static_cast<std::size_t>(Outcome::failed) + 1;

// What set an attempt apart from the one before it.
enum class Cure {
  none,
  retry,
  nonce,
  raise_limit,
  repair,
  plainer_schema,
  correction,
  other_key,
  fallback,
  resume,
  split,
  hedge
};
inline constexpr std::size_t cure_count = static_cast<std::size_t>(Cure::hedge) + 1;

// Why one attempt gave no good answer.
struct Failure {
  FailureKind kind = FailureKind::unavailable;
  // For the caller. It can quote the provider or the model, so it is never logged.
  std::string detail;
  int status = 0;     // the provider's HTTP status, if it sent an error
  std::string code;   // the provider's own code for the error
  std::string param;  // the request field that the provider blamed
  std::optional<Duration> retry_after;
  bool never_sent = false;  // no byte of the request left Backstop
  bool about_key = false;   // a verdict on the key or its account, which any request would get
};

std::string_view name_of(FailureKind kind);
std::string_view name_of(FailureClass failure_class);
std::string_view name_of(Outcome outcome);
std::string_view name_of(Cure cure);
std::optional<FailureKind> failure_kind_named(std::string_view name);
FailureClass class_of(FailureKind kind);

}  // namespace backstop
