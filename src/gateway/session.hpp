#pragma once

#include "gateway/history.hpp"

namespace backstop::gateway {

// The attempt loop of one request: it carries out what the course decides.
class Session final : public net::Responder,
                      private AttemptOwner,
                      public std::enable_shared_from_this<Session> {
 public:
  Session(const Context& context, net::Exchange& exchange, Caller caller);
  void run(net::Exchange& exchange);

 private:
  using Verdict = policy::Course::Verdict;

  void on_hangup() override;
  void on_drained() override;
  void on_output(Attempt& attempt) override;
  void on_finished(Attempt& attempt) override;
  void on_holding(std::size_t bytes) override;

  void begin(net::Exchange& exchange);
  void make_attempt(Time now);
  void hedge();
  void commit(Attempt& attempt, Time now);
  policy::Setback assess(Attempt& attempt, Time now);
  bool fallback_is_up(Time now) const;
  void follow(Verdict verdict, Time now);

  void conclude_if_idle();
  void deliver(Attempt& attempt);
  void fail(bool of_last_attempt);
  void cancel_all_but(const Attempt* spared, Time now);

  net::Loop& loop_;
  Job job_;
  Outlet outlet_;
  History history_;
  std::optional<Rejection> rejection_;
  std::optional<policy::Course> course_;
  net::Timer timer_;  // for a backoff or a hedge

  std::shared_ptr<Leg> leg_;
  std::optional<dialect::Changes::Repair> repair_;
  std::vector<std::unique_ptr<Attempt>> attempts_;
  Attempt* leader_ = nullptr;     // whose failure moves the course on; one that was hedged is only waited for
  Attempt* committed_ = nullptr;  // whose text the caller has
  Attempt* usable_ = nullptr;     // the latest imperfect answer, for when nothing better comes
  std::optional<Verdict> ending_;
  std::size_t charged_for_replies_ = 0;
};

}  // namespace backstop::gateway
