#pragma once

#include <optional>

#include "backstop/state/throttle.hpp"

namespace backstop::state {

// What a provider's 429 says.
struct RateLimitSignal {
  std::optional<Duration> retry_after;
  std::optional<double> requests_per_second;  // at which its allowance fills, by its headers
  bool about_tokens = false;
};

// Learns the rate that a target accepts. It does nothing until several requests are refused. Then it sends a
// little more than was accepted in the last second, and more and more while nothing is refused.
//
// A call counts as accepted unless it is refused: a refusal comes at once, and an answer may take minutes.
class RateController final : public Throttle {
 public:
  Time next_turn(Time now) override;
  Ticket take_turn(std::int64_t tokens, Time now) override;
  void note_demand() override { period_.had_demand = true; }
  Duration least_wait(std::size_t requests_ahead, std::int64_t tokens_ahead, Time now) const override;

  // `again`: this request was refused before, which may say more about it than about the target.
  void on_refused(const Ticket& ticket, const RateLimitSignal& signal, bool again, Time now);

  bool paced(Time now) const;
  // Nothing while calls are not paced, or not by that measure.
  std::optional<double> requests_per_second(Time now) const;
  std::optional<double> tokens_per_second(Time now) const;

 private:
  // About a second of calls, and at least a few. Under a token quota a call is weighed by its size, a typical
  // one counting 1.
  struct Period {
    Time start;
    double sent = 0;
    double refused = 0;
    double tokens = 0;
    bool had_demand = false;

    double accepted() const { return sent > refused ? sent - refused : 0; }
  };
  // Everything is being refused, so single probes go out, ever further apart.
  struct Closed {
    Time since;
    Time next_probe;
    Time told_until;                     // by Retry-After
    std::optional<std::uint64_t> probe;  // that is out, and has not been refused
  };

  double weight_of(std::int64_t tokens) const;
  void end_period(Time now);
  void slow_down(double accepted_per_second, double refused_share, Time now);
  void speed_up();
  bool ends_run_of_refusals(const Ticket& ticket, Time now);
  Duration period_length() const;
  double tolerated_share(Time now) const;
  void close(Time now);
  void reopen(Time now);
  Duration probe_interval(Time now) const;

  std::optional<double> rate_;  // in typical calls a second
  std::optional<double> typical_tokens_;
  std::optional<double> stated_rate_;
  std::optional<Closed> closed_;
  Time paid_until_;
  Time last_refusal_;
  Time last_reopening_;
  Duration refusal_latency_{};

  Period period_;
  Period previous_;
  int clean_periods_ = 0;
  std::uint64_t next_ticket_ = 1;
  std::uint64_t first_current_ticket_ = 0;  // earlier ones went out before the last reopening
  std::uint64_t refused_tickets_ = 0;       // bit 0 is the latest ticket

  // For telling a quota from shared capacity, where a share of calls is refused at any rate.
  int futile_cuts_ = 0;
  Time tolerated_until_;
};

}  // namespace backstop::state
