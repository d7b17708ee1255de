#pragma once

#include "backstop/state/stated_limits.hpp"
#include "limits/table.hpp"

namespace backstop::limits {

// Divides a provider's `limits` among the replicas by what each needs. Rates are divided as fractions, so
// that every replica still spreads its calls evenly. Concurrent calls are leased, as in an Account.
class ProviderShare {
 public:
  ProviderShare(std::string name, std::string replica) : table_(std::move(name), std::move(replica)) {}

  Time next_update() const;
  TableUpdate update(state::StatedLimits& limits, std::size_t queued, Time now);
  TableUpdate leave(Time now) { return table_.update(R"({"left":true})", now); }
  void merge(const TableChanges& changes, state::StatedLimits& limits, Time now);
  void on_outage(state::StatedLimits& limits, Time now) const;

 private:
  struct Need {
    double pace = 0;  // as a share of the whole rate, and more than all of it with a long queue
    std::int64_t calls = 0;
    std::int64_t claimed_calls = 0;
    std::int64_t starved_ms = 0;  // for which it has had a queue and no call
  };
  std::int64_t fair_calls(std::int64_t limit) const;

  TableCopy table_;
  Need own_;
  Need others_;  // their sum, but the longest of `starved_ms`
  std::int64_t replicas_ = 1;
  std::int64_t usable_calls_ = 0;  // once the update that is under way has been answered
  double recent_pace_ = 0;
  Time last_served_;
};

}  // namespace backstop::limits
