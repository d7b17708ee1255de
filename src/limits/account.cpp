#include "limits/account.hpp"

#include <algorithm>

namespace backstop::limits {

void Account::set_terms(const Terms& terms) {
  if (terms == terms_) return;
  terms_ = terms;
  own_.spare = unconfirmed_ = {};
  urgent_ = true;
}

std::int64_t Account::unused(Meter meter, Moment now) {
  const auto used_by = [&](Report& report) -> std::int64_t {
    switch (meter) {
      case budget_usd:
        return report.spending.in(terms_.period, now.utc).nanodollars;
      case budget_tokens:
        return report.spending.in(terms_.period, now.utc).tokens;
      case requests_per_minute:
        return report.requests.total(now.steady);
      case tokens_per_minute:
        return report.tokens.total(now.steady);
      case concurrent:
        break;
    }
    return 0;
  };
  return *terms_.limits[meter] - used_by(own_) - used_by(others_);
}

std::int64_t Account::held_by_others(Meter meter, Time now) const {
  return now < others_known_until_ ? others_.held[meter] : 0;
}

Obstacle Account::obstacle_for(Meter meter, std::int64_t amount, std::int64_t left, Sharing sharing,
                               Time now) const {
  const std::int64_t held = own_.held[meter];
  if (meter == concurrent && held >= left) return Obstacle::used_up;
  if (amount == 0) return Obstacle::none;
  if (sharing == Sharing::none) return held + amount <= left ? Obstacle::none : Obstacle::held;
  if (amount <= own_.spare[meter] && now < lease_ends_) return Obstacle::none;

  if (sharing == Sharing::leased)
    return held + held_by_others(meter, now) + amount <= left ? Obstacle::unclaimed : Obstacle::held;
  if (terms_.hard_budget && is_budget(meter)) return Obstacle::no_store;
  if (meter == concurrent) return Obstacle::none;
  if (sharing == Sharing::late) {
    // The store may only be slow, and be granting the rest to others.
    const std::int64_t overdraft = (left - held - others_.held[meter]) / 32;
    return amount <= own_.spare[meter] + overdraft ? Obstacle::none : Obstacle::unclaimed;
  }
  if (meter == requests_per_minute) return Obstacle::none;
  // The others are likely to be taking their part of what is left.
  return held == 0 || held + amount <= left / replicas_ ? Obstacle::none : Obstacle::held;
}

Verdict Account::check(const Estimate& estimate, Sharing sharing, Moment now) {
  Verdict verdict{.amounts = estimate.likely};
  for (const Meter meter : meters) {
    if (!terms_.limits[meter]) continue;
    const std::int64_t left = unused(meter, now);
    // A prompt that is larger than a whole minute's tokens gets a minute to itself.
    const std::int64_t least =
        is_budget(meter) ? estimate.least[meter] : std::min(estimate.least[meter], *terms_.limits[meter]);
    if (left <= 0 || left < least) return {.obstacle = Obstacle::used_up, .meter = meter};
    verdict.amounts[meter] = std::min(verdict.amounts[meter], left);
    const Obstacle obstacle = obstacle_for(meter, verdict.amounts[meter], left, sharing, now.steady);
    if (obstacle != Obstacle::none && obstacle >= verdict.obstacle) {
      verdict.obstacle = obstacle;
      verdict.meter = meter;
    }
  }
  return verdict;
}

void Account::hold(const Amounts& amounts, Moment now) {
  add_to_hold(amounts, now);
  if (terms_.limits[requests_per_minute]) own_.requests.add(1, now.steady);
  last_held_ = amounts;
}

bool Account::can_add_to_hold(const Amounts& more, Sharing sharing, Moment now) {
  return std::ranges::all_of(meters, [&](Meter meter) {
    return !is_budget(meter) || !terms_.limits[meter] ||
           obstacle_for(meter, more[meter], unused(meter, now), sharing, now.steady) == Obstacle::none;
  });
}

void Account::add_to_hold(const Amounts& more, Moment now) {
  for (const Meter meter : meters) {
    if (meter != requests_per_minute) own_.held[meter] += more[meter];
    if (terms_.limits[meter]) own_.spare[meter] -= more[meter];
  }
  note_change(now.steady);
}

void Account::settle(const Amounts& held, const Usage& usage, Moment now) {
  Amounts used{};
  used[budget_usd] = usage.nanodollars;
  used[budget_tokens] = used[tokens_per_minute] = usage.tokens;
  for (const Meter meter : meters) {
    if (meter == requests_per_minute) continue;
    own_.held[meter] -= held[meter];
    if (terms_.limits[meter])
      own_.spare[meter] = std::max(own_.spare[meter] + held[meter] - used[meter], -largest_amount);
  }
  own_.spending.add(usage, now.utc);
  if (terms_.limits[tokens_per_minute]) own_.tokens.add(usage.tokens, now.steady);
  note_change(now.steady);
}

// Near a limit there is no spare to refill, and the others must hear of each change at once.
void Account::note_change(Time now) {
  last_used_ = now;
  changed_ = true;
  for (const Meter meter : meters) {
    if (terms_.limits[meter] && (refill_below_[meter] == 0 || own_.spare[meter] < refill_below_[meter]))
      urgent_ = true;
  }
}

void Account::add_waiter(const Amounts& amounts) {
  ++waiters_;
  for (const Meter meter : meters) wanted_[meter] += amounts[meter];
}

void Account::remove_waiter(const Amounts& amounts) {
  --waiters_;
  for (const Meter meter : meters) wanted_[meter] -= amounts[meter];
  changed_ = true;
}

std::int64_t Account::remaining(Meter meter, Moment now) {
  const std::int64_t in_flight =
      meter == concurrent ? own_.held[meter] + held_by_others(meter, now.steady) : 0;
  return std::max<std::int64_t>(unused(meter, now) - in_flight, 0);
}

Duration Account::time_until_room(Meter rate, std::int64_t amount, Moment now) {
  const std::int64_t lacking = std::clamp<std::int64_t>(amount, 1, *terms_.limits[rate]) - unused(rate, now);
  Window all = rate == requests_per_minute ? own_.requests : own_.tokens;
  all.add(rate == requests_per_minute ? others_.requests : others_.tokens);
  return all.time_to_free(lacking, now.steady);
}

Spending Account::total_spending(Moment now) const {
  Spending total = own_.spending;
  total.add(others_.spending, now.utc);
  return total;
}

void Account::restore(const Spending& saved, Moment now) {
  own_.spending.add(saved.beyond(total_spending(now), now.utc), now.utc);
  last_used_ = now.steady;
}

}  // namespace backstop::limits
