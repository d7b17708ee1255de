#include "backstop/policy/course.hpp"

#include <algorithm>
#include <utility>

namespace backstop::policy {
namespace {

using config::Reaction;

// Each kind of free resend ends by itself; this bounds a provider that finds a new objection every time.
constexpr int most_free_resends = 32;

Duration backoff(Duration first, int attempts_used, double jitter) {
  constexpr int most_doublings = 5;
  const Duration full = first * (1 << std::min(attempts_used - 1, most_doublings));
  return std::chrono::duration_cast<Duration>(full * (0.5 + jitter / 2));
}

}  // namespace

Course::Course(std::span<const config::Policy> targets, Time start, bool side_effects,
               std::optional<Duration> patience)
    : targets_(targets),
      end_(targets.size()),
      start_(start),
      side_effects_(side_effects),
      patience_(patience.value_or(Duration::max())),
      target_start_(start) {}

Time Course::total_end(std::size_t target) const {
  return start_ + std::min(targets_[target].timeouts.total, patience_);
}

Time Course::share_before(Time end) const {
  // A request that cannot move on after a timeout has no reason to save time for that.
  if (!has_later_target() || !may_repeat()) return end;
  return target_start_ + (end - target_start_) / 3 * 2;
}

Deadlines Course::deadlines(Time attempt_start) const {
  const config::Timeouts& timeouts = policy().timeouts;
  const Time attempt_end = attempt_start + timeouts.attempt;
  const Time whole_end = start_ + timeouts.total;
  const auto if_set = [](bool is_set, Time end) { return is_set ? end : Time::max(); };
  const Time chosen_end = if_set(timeouts.attempt_is_set, attempt_end);
  return {.silent = std::min(attempt_end, share_end()),
          .streaming = std::min(chosen_end, if_set(timeouts.total_is_set, share_before(whole_end))),
          .committed = std::min(chosen_end, if_set(timeouts.total_is_set, whole_end))};
}

Course::Verdict Course::after(const Setback& setback, Time now, double jitter) {
  if (setback.kind == FailureKind::skipped) {
    if (setback.circuit_open) bypassed_ = step_.target;
    return next_target(now);
  }
  bypassed_.reset();
  fresh_target_ = false;
  if (setback.kind == FailureKind::timeout) ++timeouts_;

  auto chosen = policy().on_failure.at(static_cast<std::size_t>(setback.kind));
  if (chosen == Reaction::deliver && !setback.has_reply) chosen.reset();
  const Reaction reaction = chosen.value_or(default_reaction(setback));
  const bool may_go_on = may_repeat() || setback.did_nothing;

  // A correction mends Backstop's own mistake, so no configured reaction stands in its way.
  const bool resend_wanted = setback.has_correction || !chosen || chosen == Reaction::retry;
  if (const auto resend = free_resend(setback); resend && resend_wanted && may_go_on && now < share_end()) {
    step_ = *resend;
    ++free_resends_;
    return Verdict::attempt;
  }
  if (reaction == Reaction::deliver) return Verdict::deliver;
  if (reaction == Reaction::fail) return chosen ? Verdict::fail : Verdict::give_up;
  if (!may_go_on) return Verdict::give_up;
  if (reaction == Reaction::retry) {
    if (const Step retry = cure_for(setback, jitter); can_afford(retry, setback, now)) {
      step_ = retry;
      ++used_;
      return Verdict::attempt;
    }
  }
  return next_target(now);
}

// The provider turned the request down without generating, and a different one may pass.
std::optional<Step> Course::free_resend(const Setback& setback) const {
  Step resend = step_;
  resend.wait = {};
  resend.charged = false;
  if (setback.has_correction) {
    resend.cure = Cure::correction;
  } else if (setback.has_plainer_schema) {
    resend.cure = Cure::plainer_schema;
  } else if (setback.has_other_key) {
    resend.cure = Cure::other_key;
  } else {
    return std::nullopt;
  }
  return free_resends_ < most_free_resends ? std::optional(resend) : std::nullopt;
}

Reaction Course::default_reaction(const Setback& setback) const {
  const auto retry_if = [](bool worthwhile) { return worthwhile ? Reaction::retry : Reaction::next; };
  switch (setback.kind) {
    case FailureKind::unreachable:
    case FailureKind::unavailable:
    case FailureKind::loop:
    case FailureKind::empty:
    case FailureKind::malformed_call:
    case FailureKind::invalid_json:
    case FailureKind::schema_violation:
      return Reaction::retry;
    case FailureKind::rate_limited:
      return retry_if(!setback.fallback_is_up);
    case FailureKind::timeout:
      return retry_if(timeouts_ == 1);
    case FailureKind::truncated:
      return retry_if(setback.limit_can_rise);
    case FailureKind::refusal:
      return setback.has_reply ? Reaction::deliver : Reaction::fail;
    case FailureKind::bad_request:
      return setback.translated ? Reaction::next : Reaction::fail;
    default:
      return Reaction::next;
  }
}

Step Course::cure_for(const Setback& setback, double jitter) const {
  Step retry = step_;
  retry.cure = Cure::retry;
  retry.wait = {};
  // The budget guards a provider that is in trouble; a model that writes badly is not that.
  retry.charged = class_of(setback.kind) == FailureClass::transport && setback.kind != FailureKind::loop;
  switch (setback.kind) {
    case FailureKind::timeout:
    case FailureKind::loop:
    case FailureKind::empty:
    case FailureKind::malformed_call:
      retry.cure = Cure::nonce;
      retry.nonce = true;
      break;
    case FailureKind::invalid_json:
    case FailureKind::schema_violation:
      retry.cure = Cure::repair;
      retry.repair = true;
      retry.nonce = false;
      break;
    case FailureKind::truncated:
      if (setback.limit_can_rise) {
        retry.cure = Cure::raise_limit;
        retry.raised = true;
      }
      break;
    default:
      retry.wait =
          std::max(setback.retry_after.value_or(Duration()), backoff(policy().backoff, used_, jitter));
  }
  return retry;
}

bool Course::can_afford(const Step& retry, const Setback& setback, Time now) const {
  if (used_ >= policy().attempts || (retry.charged && !setback.within_budget)) return false;
  // Nobody waits on a provider that is down, or that asks for time, while another is up.
  const bool asks_for_time =
      setback.kind == FailureKind::unavailable && setback.retry_after > std::chrono::seconds(10);
  if (setback.fallback_is_up && (setback.circuit_open || asks_for_time)) return false;
  // The best guess at how long the retry will take is how long this attempt took.
  return now + retry.wait + (has_later_target() ? setback.took : Duration()) < share_end();
}

Course::Verdict Course::next_target(Time now) {
  std::size_t next = step_.target + 1;
  if (next >= end_) {
    if (!bypassed_) return Verdict::give_up;
    // No later target could take the request, so the one that was passed over is the last usable one.
    next = *std::exchange(bypassed_, std::nullopt);
    end_ = next + 1;
  }
  if (now >= total_end(next)) return Verdict::give_up;
  step_ = {.target = next, .cure = next == 0 ? Cure::none : Cure::fallback};
  target_start_ = now;
  fresh_target_ = true;
  used_ = 1;
  timeouts_ = 0;
  return Verdict::attempt;
}

bool Course::hedge(Time now, bool within_budget) {
  if (!may_repeat()) return false;
  bypassed_.reset();
  fresh_target_ = false;
  if (used_ < policy().attempts && timeouts_ == 0 && within_budget) {
    step_ = cure_for({.kind = FailureKind::timeout}, 0);
    ++used_;
    ++timeouts_;
  } else if (next_target(now) != Verdict::attempt) {
    return false;
  }
  step_.cure = Cure::hedge;
  return true;
}

}  // namespace backstop::policy
