#include "backstop/core/failure.hpp"

#include <algorithm>
#include <array>

namespace backstop {
namespace {

constexpr std::array<std::string_view, failure_kind_count> kind_names{
    "unreachable",    "unavailable",  "rate_limited",     "timeout",         "loop",     "truncated", "empty",
    "malformed_call", "invalid_json", "schema_violation", "schema_rejected", "filtered", "refusal",   "auth",
    "quota",          "not_found",    "context_length",   "bad_request",     "skipped"};

}  // namespace

std::string_view name_of(FailureKind kind) { return kind_names.at(static_cast<std::size_t>(kind)); }

std::string_view name_of(FailureClass failure_class) {
  static constexpr std::array<std::string_view, 3> names{"transport", "schema", "other"};
  return names.at(static_cast<std::size_t>(failure_class));
}

std::string_view name_of(Outcome outcome) {
  static constexpr std::array<std::string_view, outcome_count> names{
      "first_try", "healed", "retried", "repaired", "fallback", "resumed", "split", "failed"};
  return names.at(static_cast<std::size_t>(outcome));
}

std::string_view name_of(Cure cure) {
  static constexpr std::array<std::string_view, cure_count> names{
      "none",       "retry",     "nonce",    "raise_limit", "repair", "plainer_schema",
      "correction", "other_key", "fallback", "resume",      "split",  "hedge"};
  return names.at(static_cast<std::size_t>(cure));
}

std::optional<FailureKind> failure_kind_named(std::string_view name) {
  const auto* found = std::ranges::find(kind_names, name);
  if (found == kind_names.end()) return std::nullopt;
  return static_cast<FailureKind>(found - kind_names.begin());
}

FailureClass class_of(FailureKind kind) {
  // The enumerators are grouped by class.
  if (kind <= FailureKind::loop) return FailureClass::transport;
  return kind <= FailureKind::schema_rejected ? FailureClass::schema : FailureClass::other;
}

}  // namespace backstop
