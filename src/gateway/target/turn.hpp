#pragma once

#include "backstop/net/loop.hpp"
#include "backstop/policy/request_machine.hpp"
#include "gateway/target/target.hpp"

namespace backstop::gateway {

// One attempt's turn at its target: first at the rate that has been learned, then within the provider's
// `limits`. Mostly both are free at once.
class Turn {
 public:
  struct Ask {
    policy::TurnRequest terms;
    std::size_t client = 0;
    bool is_retry = false;
  };
  // With nothing if the turn has come; else with how long the wait would have been.
  using Answer = std::function<void(std::optional<Duration> refused)>;

  Turn(net::Loop& loop, const Target& target) : loop_(loop), target_(target) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  // `answer` may be called before this returns. `owner` owns the turn.
  void ask(const Ask& ask, const std::weak_ptr<void>& owner, Answer answer);
  Duration waited() const { return waited_; }

  void on_rate_limited(const state::RateLimitSignal& signal, bool again, Time now);
  // Leaves the queue, or ends the call that was made, which used so many tokens if that is known.
  void release(std::optional<std::int64_t> tokens_used = {});

 private:
  enum class Stage { learned_rate, stated_limits, granted };
  struct Waiting {
    explicit Waiting(net::Loop& loop) : deadline(loop) {}
    std::shared_ptr<state::Pacer> pacer;
    state::TurnQueue::Place place = 0;
    net::Timer deadline;
    Time since;
  };

  void advance();
  std::shared_ptr<state::Pacer> pacer() const;
  bool take_or_wait();
  void wait(const std::shared_ptr<state::Pacer>& pacer, Time now);
  void accept(const state::Ticket& ticket);
  void stop_waiting();

  net::Loop& loop_;
  const Target& target_;
  Ask ask_;
  std::weak_ptr<void> owner_;
  Answer answer_;
  Stage stage_ = Stage::learned_rate;
  std::unique_ptr<Waiting> waiting_;
  Duration waited_{};
  std::optional<state::Ticket> rate_ticket_;
  std::optional<state::Ticket> limits_ticket_;
};

}  // namespace backstop::gateway
