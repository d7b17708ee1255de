#include "backstop/core/failure_table.hpp"

#include <algorithm>
#include <array>

namespace backstop {
namespace {

using Kind = FailureKind;
using enum FailureClass;
constexpr unsigned circuit = FailureRow::feeds_circuit;
constexpr unsigned budget = FailureRow::budgeted;
constexpr unsigned resume = FailureRow::resumable;

// clang-format off
constexpr std::array<FailureRow, failure_kind_count> failure_table{{
    {Kind::unreachable,      "unreachable",      transport, 502, Cure::retry,       Blame::provider, circuit | budget | resume},
    {Kind::unavailable,      "unavailable",      transport, 502, Cure::retry,       Blame::provider, circuit | budget | resume},
    {Kind::rate_limited,     "rate_limited",     transport, 429, Cure::retry,       Blame::provider, budget},
    {Kind::timeout,          "timeout",          transport, 504, Cure::nonce,       Blame::model, circuit | budget | resume},
    {Kind::loop,             "loop",             transport, 422, Cure::nonce,       Blame::model},
    {Kind::truncated,        "truncated",        schema,    422, Cure::raise_limit, Blame::model},
    {Kind::empty,            "empty",            schema,    422, Cure::nonce,       Blame::model},
    {Kind::malformed_call,   "malformed_call",   schema,    422, Cure::nonce,       Blame::model},
    {Kind::invalid_json,     "invalid_json",     schema,    422, Cure::repair,      Blame::model},
    {Kind::schema_violation, "schema_violation", schema,    422, Cure::repair,      Blame::model},
    {Kind::schema_rejected,  "schema_rejected",  schema,    422, Cure::fallback,    Blame::provider},
    {Kind::filtered,         "filtered",         other,     422, Cure::fallback,    Blame::model},
    {Kind::refusal,          "refusal",          other,     422, Cure::none,        Blame::model},
    {Kind::auth,             "auth",             other,     502, Cure::fallback,    Blame::provider},
    {Kind::quota,            "quota",            other,     502, Cure::fallback,    Blame::provider},
    {Kind::not_found,        "not_found",        other,     404, Cure::fallback,    Blame::request},
    {Kind::context_length,   "context_length",   other,     400, Cure::fallback,    Blame::request},
    {Kind::bad_request,      "bad_request",      other,     400, Cure::fallback,    Blame::request},
    {Kind::skipped,          "skipped",          other,     400, Cure::fallback,    Blame::nobody},
}};
// clang-format on
static_assert(std::ranges::is_sorted(failure_table, {}, &FailureRow::kind));

}  // namespace

const FailureRow& row_of(FailureKind kind) { return failure_table.at(static_cast<std::size_t>(kind)); }

std::string_view name_of(FailureKind kind) { return row_of(kind).name; }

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
  const auto* found = std::ranges::find(failure_table, name, &FailureRow::name);
  if (found == failure_table.end()) return std::nullopt;
  return found->kind;
}

FailureClass class_of(FailureKind kind) { return row_of(kind).failure_class; }

}  // namespace backstop
