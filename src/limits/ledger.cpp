#include "limits/ledger.hpp"

#include <algorithm>

namespace backstop::limits {
namespace {

using namespace std::chrono_literals;

Terms terms_of(const config::RateLimits& rates, const std::optional<config::Budget>& budget, bool hard) {
  Terms terms{.hard_budget = hard};
  terms.limits[requests_per_minute] = rates.requests_per_minute;
  terms.limits[tokens_per_minute] = rates.tokens_per_minute;
  terms.limits[concurrent] = rates.concurrent;
  if (!budget) return terms;
  terms.period = budget->per;
  terms.limits[budget_tokens] = budget->tokens;
  if (budget->micro_usd) terms.limits[budget_usd] = *budget->micro_usd * 1000;
  return terms;
}

void stop_waiting(Admission& admission) {
  for (Admission::Entry& entry : admission.entries) {
    if (std::exchange(entry.is_waiting, false)) entry.account->remove_waiter(entry.amounts);
  }
}

void note_progress(Admission& admission, std::int64_t remaining, Time now) {
  if (std::exchange(admission.last_remaining, remaining) != remaining) admission.last_progress = now;
}

// How long a request may wait for this to pass.
Duration patience_with(const Verdict& verdict, const Admission& admission) {
  if (verdict.obstacle >= Obstacle::no_store) return {};
  // Another replica may be about to report that its request has ended.
  if (verdict.obstacle == Obstacle::held && verdict.meter == concurrent) return longest_store_wait;
  constexpr Duration longest_standstill = 10s;
  const Duration patience =
      std::min(admission.patience, admission.last_progress + longest_standstill - admission.arrived);
  // Or to hand back what it does not need.
  return verdict.obstacle == Obstacle::unclaimed ? std::max<Duration>(patience, 2s) : patience;
}

Refused refusal_by(Account& account, const Verdict& verdict, const Estimate& estimate, Moment now) {
  Refused refused{.meter = verdict.meter, .balance = Ledger::balance_of(account, now), .retry_after = 1s};
  if (verdict.obstacle == Obstacle::no_store) {
    refused.cause = Refused::Cause::no_store;
  } else if (verdict.obstacle != Obstacle::used_up) {
    refused.cause = Refused::Cause::held;
  } else if (verdict.meter == requests_per_minute || verdict.meter == tokens_per_minute) {
    refused.retry_after = account.time_until_room(verdict.meter, estimate.least[verdict.meter], now);
  }
  return refused;
}

}  // namespace

void Ledger::configure(const config::Settings& settings) {
  hard_budgets_ = settings.store.on_outage == config::OnOutage::refuse;
  all_traffic_.set_terms(terms_of(settings.rate_limits, settings.budget, hard_budgets_));
  for (auto& [name, payer] : payers_) payer.account = nullptr;
  for (const config::Client& client : settings.clients) {
    if (!client.limits.any() && !client.budget) continue;
    Account& account = account_named("client:" + client.name);
    account.set_terms(terms_of(client.limits, client.budget, hard_budgets_));
    payers_[client.name].account = &account;
  }
}

Account& Ledger::account_named(const std::string& name) {
  return accounts_.try_emplace(name, name, replica_).first->second;
}

Account* Ledger::account_of(std::string_view client) {
  const auto payer = payers_.find(client);
  return payer == payers_.end() ? nullptr : payer->second.account;
}

Decision Ledger::admit(std::string_view client, Admission& admission, Sharing sharing, Moment now) {
  if (admission.payer == nullptr) {
    auto payer = payers_.find(client);
    if (payer == payers_.end()) payer = payers_.emplace(client, Payer()).first;
    admission.payer = &payer->second;
    admission.entries[0].account = payer->second.account;
    if (all_traffic_.is_limited()) admission.entries[1].account = &all_traffic_;
  }
  stop_waiting(admission);

  const Estimate estimate = admission.payer->estimator.estimate(admission.demand, hard_budgets_);
  const Duration waited = now.steady - admission.arrived;
  Admission::Entry* obstructed = nullptr;
  for (Admission::Entry& entry : admission.entries) {
    if (entry.account == nullptr) continue;
    const Verdict verdict = entry.account->check(estimate, sharing, now);
    entry.amounts = verdict.amounts;
    if (verdict.obstacle == Obstacle::none) continue;
    if (obstructed == nullptr)
      note_progress(admission, entry.account->remaining(verdict.meter, now), now.steady);
    if (waited >= patience_with(verdict, admission)) {
      Refused refused = refusal_by(*entry.account, verdict, estimate, now);
      refused.for_all_traffic = entry.account == &all_traffic_;
      return refused;
    }
    if (obstructed == nullptr) obstructed = &entry;
  }

  // A request claims from all traffic only once its own account lets it in, so it cannot block other clients.
  for (Admission::Entry& entry : admission.entries) {
    if (entry.account == nullptr) continue;
    if (obstructed == nullptr) {
      entry.account->hold(entry.amounts, now);
      entry.is_held = true;
    } else if (&entry <= obstructed) {
      entry.account->add_waiter(entry.amounts);
      entry.is_waiting = true;
    }
  }
  if (obstructed == nullptr) return Admitted();
  if (waited < longest_store_wait) obstructed->account->hurry();
  return Waiting{.ask_again = now.steady + std::clamp<Duration>(waited / 8, 1ms, 50ms)};
}

bool Ledger::cover(Admission& admission, const Usage& used, std::int64_t calls, Sharing sharing, Moment now) {
  const Amounts each = admission.payer->estimator.estimate(admission.demand, hard_budgets_).likely;
  const auto lacking = [&](Meter meter, std::int64_t so_far, const Admission::Entry& entry) {
    const std::int64_t needed = std::min(so_far, largest_amount) + calls * each[meter];
    return std::max<std::int64_t>(needed - entry.amounts[meter], 0);
  };
  for (Admission::Entry& entry : admission.entries) {
    if (!entry.is_held) continue;
    Amounts more{};
    more[budget_tokens] = lacking(budget_tokens, used.tokens, entry);
    more[budget_usd] = lacking(budget_usd, used.nanodollars, entry);
    if (!entry.account->can_add_to_hold(more, sharing, now)) return false;
    entry.account->add_to_hold(more, now);
    for (const Meter meter : meters) entry.amounts[meter] += more[meter];
  }
  return true;
}

void Ledger::settle(Admission& admission, const Usage& usage, Moment now) {
  stop_waiting(admission);
  const Usage counted{.tokens = std::min(usage.tokens, largest_amount),
                      .nanodollars = std::min(usage.nanodollars, largest_amount)};
  bool was_held = false;
  for (Admission::Entry& entry : admission.entries) {
    if (!std::exchange(entry.is_held, false)) continue;
    entry.account->settle(entry.amounts, counted, now);
    was_held = true;
  }
  if (was_held && usage.answered) admission.payer->estimator.learn(admission.demand, counted.tokens);
}

Balance Ledger::balance_of(Account& account, Moment now) {
  Balance balance{.limits = account.terms().limits, .budget_resets = end_of(account.terms().period, now.utc)};
  for (const Meter meter : meters) {
    if (balance.limits[meter]) balance.remaining[meter] = account.remaining(meter, now);
  }
  return balance;
}

}  // namespace backstop::limits
