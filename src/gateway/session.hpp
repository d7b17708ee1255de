#pragma once

#include "gateway/batch/batch_runner.hpp"
#include "gateway/caller_connection.hpp"
#include "gateway/request/allowance.hpp"
#include "gateway/request/repeats.hpp"

namespace backstop::gateway {

// One request from its arrival to its log line. Every endpoint takes the same five phases: admit, route,
// attempts, deliver, settle. The session owns all that the request uses.
class Session final : public net::Responder,
                      private RunnerListener,
                      private BatchListener,
                      public std::enable_shared_from_this<Session> {
 public:
  Session(const Context& context, net::Exchange& exchange, Caller caller);

  void admit(net::Exchange& exchange);

 private:
  void route();
  void find_items_ahead();
  void list_models();
  void hold_allowance();
  void run_attempts();
  BatchRunner* batch();  // null unless the route splits batches

  // Deliver.
  void on_output(const Answer& so_far) override;
  void on_answer(const Answer& answer) override;
  void on_failure(const AttemptFailure& decisive, std::span<const AttemptFailure> failures) override;
  void on_merged(const MergedAnswer& merged) override;
  void on_batch_failure(const AttemptFailure& decisive, std::span<const AttemptFailure> failures,
                        std::string members) override;
  void on_overload(const Error& error) override;
  void reject(const Rejection& rejection);
  void fail(const ErrorReport& report);
  CallerConnection::Head head_for(const Answer& answer) const;

  void settle(int status);

  CallerStream* stream() override { return &connection_.stream(); }
  bool can_split() override { return batch() != nullptr && batch_->can_split(); }
  void on_split(std::size_t target) override { batch_->start(target, runner_->failures()); }

  void on_hangup() override;
  void on_cut(net::Cut reason) override;
  void on_drained() override;
  void stop_working();

  net::Loop& loop_;
  Request request_;
  Payload payload_;
  Recorder recorder_;
  CallerConnection connection_;
  Repeats repeats_;
  std::optional<Work> work_;
  std::optional<Rejection> rejection_;    // what that work found
  std::unique_ptr<Allowance> allowance_;  // where limits or budgets apply
  std::optional<AttemptRunner> runner_;
  std::unique_ptr<BatchRunner> batch_;  // made on first need
  bool settled_ = false;
};

}  // namespace backstop::gateway
