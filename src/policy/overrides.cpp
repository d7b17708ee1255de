#include "backstop/policy/overrides.hpp"

#include <fmt/format.h>

#include "backstop/core/text.hpp"

namespace backstop::policy {
namespace {

std::optional<Duration> positive_duration(std::string_view text) {
  const auto duration = parse_duration(text);
  return duration > Duration() ? duration : std::nullopt;
}

std::optional<bool> truth_of(std::string_view text) {
  if (equals_ignoring_case(text, "true") || text == "1") return true;
  if (equals_ignoring_case(text, "false") || text == "0") return false;
  return std::nullopt;
}

std::optional<config::When> when_of(std::string_view text) {
  if (equals_ignoring_case(text, "structured")) return config::When::structured;
  if (equals_ignoring_case(text, "always") || truth_of(text) == true) return config::When::always;
  if (equals_ignoring_case(text, "never") || truth_of(text) == false) return config::When::never;
  return std::nullopt;
}

}  // namespace

std::optional<Error> Overrides::read(std::string_view name, std::string_view value) {
  const bool is_sdk_deadline = name == "x-stainless-timeout" || name == "x-server-timeout";
  if (!is_sdk_deadline && !name.starts_with("x-backstop-")) return std::nullopt;
  hash_ += std::hash<std::string_view>()(name) * (std::hash<std::string_view>()(value) | 1U);
  if (is_sdk_deadline) sdk_deadline_ = positive_duration(value);

  const auto expect = [&](bool valid, std::string_view what) -> std::optional<Error> {
    if (valid) return std::nullopt;
    return Error{fmt::format("The header {} must be {}, not \"{}\".", name, what, excerpt(value, 40))};
  };
  constexpr std::string_view a_duration = "a duration such as 20s or 500ms";
  if (name == "x-backstop-timeout") {
    total_ = positive_duration(value);
    return expect(total_.has_value(), a_duration);
  }
  if (name == "x-backstop-attempt-timeout") {
    attempt_ = positive_duration(value);
    return expect(attempt_.has_value(), a_duration);
  }
  if (name == "x-backstop-attempts") {
    attempts_ = parse_integer(value);
    return expect(attempts_ >= 1, "a whole number from 1");
  }
  if (name == "x-backstop-validate") {
    validate_ = truth_of(value);
    return expect(validate_.has_value(), "true or false");
  }
  if (name == "x-backstop-route") {
    route_ = value;
    return expect(!value.empty(), "the name of a route");
  }
  if (name == "x-backstop-hold") {
    hold_ = when_of(value);
    return expect(hold_.has_value(), "structured, always or never");
  }
  return std::nullopt;
}

std::optional<Duration> Overrides::patience() const {
  if (!sdk_deadline_) return std::nullopt;
  return *sdk_deadline_ - std::min<Duration>(*sdk_deadline_ / 10, std::chrono::seconds(1));
}

void Overrides::apply(config::Policy& policy, bool caller_streams) const {
  config::Timeouts& timeouts = policy.timeouts;
  if (total_) {
    timeouts.total = *total_;
    timeouts.total_is_set = true;
  }
  if (attempt_) {
    timeouts.attempt = *attempt_;
    timeouts.attempt_is_set = true;
  }
  // A caller who does not stream waits for `attempt`, whether or not its call is watched.
  if (!caller_streams && !timeouts.first_token_is_set)
    timeouts.first_token = std::max(timeouts.first_token, timeouts.attempt);
  // For a stream, an SDK's timeout bounds only the wait for its beginning: see patience().
  if (sdk_deadline_ && *sdk_deadline_ <= timeouts.total && !caller_streams) {
    timeouts.total = patience().value_or(timeouts.total);
    timeouts.total_is_set = true;
  }
  if (attempts_ && *attempts_ < policy.attempts) policy.attempts = static_cast<int>(*attempts_);
  policy.attempts_is_set = policy.attempts_is_set || attempts_.has_value();
  policy.validate = validate_.value_or(policy.validate);
  policy.hold = hold_.value_or(policy.hold);
}

}  // namespace backstop::policy
