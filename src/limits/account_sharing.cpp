// The part of an Account that deals with the other replicas.
#include <algorithm>

#include "limits/account.hpp"

namespace backstop::limits {
namespace {

using namespace std::chrono_literals;

constexpr Duration lease_lifetime = row_lifetime - 1s;
constexpr Duration spare_kept_for = 1min;  // after the last request
constexpr Duration time_for_all_to_return = 1s;

void write_amounts(json::Writer& out, std::string_view key, const Amounts& amounts) {
  out.key(key).begin_object();
  for (const Meter meter : meters) {
    if (amounts[meter] > 0) out.key(meter_names[meter]).integer(amounts[meter]);
  }
  out.end_object();
}

Amounts read_amounts(json::Value object) {
  Amounts amounts{};
  for (const Meter meter : meters) amounts[meter] = read_amount(object[meter_names[meter]]).value_or(0);
  return amounts;
}

}  // namespace

std::string Account::write_report(const Report& report, Time now) {
  std::string text;
  json::Writer out(text);
  report.spending.write(out.begin_object().key("spent"));
  report.requests.write(out.key("requests"), now);
  report.tokens.write(out.key("tokens"), now);
  write_amounts(out, "held", report.held);
  write_amounts(out, "spare", report.spare);
  out.key("short").boolean(report.is_short).end_object();
  return text;
}

Account::Report Account::read_report(const TableCopy::Peer& peer) {
  json::Document document;
  if (!document.parse(peer.text)) return {};
  const json::Value row = document.root();
  return {.spending = Spending::read(row["spent"]).value_or(Spending()),
          .requests = Window::read(row["requests"], peer.written),
          .tokens = Window::read(row["tokens"], peer.written),
          .held = read_amounts(row["held"]),
          .spare = read_amounts(row["spare"]),
          .is_short = row["short"].is_true()};
}

Time Account::next_update(Duration idle_interval) const {
  if (urgent_ || table_.must_restore()) return {};
  if (waiters_ > 0) return table_.last_update() + 20ms;
  if (changed_) return table_.last_update() + 100ms;
  const bool has_claim = own_.held != Amounts() || own_.spare != Amounts() || unconfirmed_ != Amounts();
  return table_.last_update() + (has_claim ? 250ms : idle_interval);
}

TableUpdate Account::update(Moment now, bool leaving) {
  if (waiters_ > 0) last_used_ = now.steady;
  if (now.steady >= lease_ends_) own_.spare = {};

  // Waiting requests are claimed for whole or not at all: replicas with a part each would block each other.
  Amounts room{};
  Amounts per_waiter{};
  std::int64_t served = waiters_;
  for (const Meter meter : meters) {
    if (!terms_.limits[meter]) continue;
    const std::int64_t free = unused(meter, now) - own_.held[meter];
    const std::int64_t unclaimed = free - others_.held[meter] - others_.spare[meter];
    room[meter] = std::max<std::int64_t>({unclaimed, std::min(own_.spare[meter], free), 0});
    if (wanted_[meter] == 0) continue;
    per_waiter[meter] = (wanted_[meter] + waiters_ - 1) / waiters_;
    if (room[meter] < wanted_[meter]) served = std::min(served, room[meter] / per_waiter[meter]);
  }

  Report report = own_;
  report.is_short = served < waiters_;
  const bool in_use = last_used_ && now.steady < *last_used_ + spare_kept_for;
  const bool keeps_spare = in_use && !leaving && !report.is_short && !others_.is_short;
  for (const Meter meter : meters) {
    const std::int64_t for_waiters = std::min(served * per_waiter[meter], room[meter]);
    std::int64_t spare = keeps_spare ? (room[meter] - for_waiters) / (4 * replicas_) : 0;
    if (spare < last_held_[meter]) spare = 0;
    report.held[meter] += for_waiters;
    report.spare[meter] = spare;
    refill_below_[meter] = (spare + 1) / 2;
    // Less counts at once, and more when the reply has come.
    own_.spare[meter] = std::clamp<std::int64_t>(own_.spare[meter], 0, for_waiters + spare);
    unconfirmed_[meter] = for_waiters + spare - own_.spare[meter];
  }
  changed_ = urgent_ = false;
  return table_.update(last_used_ ? write_report(report, now.steady) : "", now.steady);
}

void Account::merge(const TableChanges& changes, Moment now) {
  const TableCopy::Merged merged = table_.merge(changes, now.steady);
  for (const std::string& replica : merged.changed_peers) {
    if (const auto peer = table_.peers().find(replica); peer != table_.peers().end())
      reports_[replica] = read_report(peer->second);
  }
  add_up_others(now);

  // Leases that the store has forgotten are still in use.
  if (merged.store_lost_rows) no_hard_lease_before_ = now.steady + time_for_all_to_return;
  const bool must_wait = terms_.hard_budget && now.steady < no_hard_lease_before_;
  for (const Meter meter : meters) {
    if (!terms_.limits[meter] || (must_wait && is_budget(meter))) continue;
    const std::int64_t unclaimed = unused(meter, now) - own_.held[meter] - own_.spare[meter] -
                                   others_.held[meter] - others_.spare[meter];
    own_.spare[meter] += std::clamp<std::int64_t>(unclaimed, 0, unconfirmed_[meter]);
  }
  lease_ends_ = table_.last_update() + lease_lifetime;
}

void Account::add_up_others(Moment now) {
  others_ = {};
  replicas_ = 1;
  std::erase_if(reports_, [&](const auto& entry) { return !table_.peers().contains(entry.first); });
  for (auto& [replica, report] : reports_) {
    others_.spending.add(report.spending, now.utc);
    if (report.requests.total(now.steady) > 0) others_.requests.add(report.requests);
    if (report.tokens.total(now.steady) > 0) others_.tokens.add(report.tokens);
    if (table_.peers().at(replica).alive_until <= now.steady) continue;
    ++replicas_;
    others_.is_short |= report.is_short;
    for (const Meter meter : meters) {
      others_.held[meter] = capped_sum(others_.held[meter], report.held[meter]);
      others_.spare[meter] = capped_sum(others_.spare[meter], report.spare[meter]);
    }
  }
  others_known_until_ = now.steady + row_lifetime;
}

}  // namespace backstop::limits
