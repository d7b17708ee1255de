#pragma once

#include "backstop/split/batch.hpp"
#include "backstop/split/call_budget.hpp"
#include "gateway/attempt/attempt_runner.hpp"

namespace backstop::gateway {

// Some of a batch's items, to be asked about by themselves.
struct PartOrder {
  split::Range items;
  std::size_t first_target = 0;
  split::CallBudget::Reserve calls;
};

// What is kept of a part that was answered.
struct PartAnswer {
  json::Document answer;
  dialect::Reply reply;  // without that answer
  Recorder::Entry entry = 0;
  std::size_t target = 0;
  Duration longest_silence{};
  std::string provider_headers;
  net::Lease lease;
};

class PartRunner;

// To whom a part reports. Exactly one of the last four ends its work, unless it is abandoned.
class PartListener {
 public:
  virtual bool can_halve(const PartOrder& part) = 0;
  virtual bool spend_call(PartOrder& part, std::size_t target) = 0;
  // How long a silence of this part may last, to judge by the parts that this target has answered.
  virtual std::optional<Duration> usual_silence_limit(const PartOrder& part, std::size_t target) = 0;

  virtual void on_part_answer(PartRunner& part, PartAnswer answer) = 0;
  virtual void on_part_failure(PartRunner& part, const AttemptFailure& decisive) = 0;
  virtual void on_part_split(PartRunner& part, std::size_t target) = 0;
  virtual void on_overload(const Error& error) = 0;

 protected:
  ~PartListener() = default;
};

// Takes one part along the chain as a request of its own. It is shared with the helper threads that work on
// it, so its memory is freed as soon as it has ended and they have too.
class PartRunner final : private RunnerListener, public std::enable_shared_from_this<PartRunner> {
 public:
  struct Shared {
    net::Loop& loop;
    std::shared_ptr<void> owner;  // of all of these
    Request& request;
    Payload& whole;
    Recorder& recorder;
    const split::Batch& batch;
    PartListener& listener;
  };
  PartRunner(Shared shared, PartOrder order);

  void start(Time deadline);  // it can end before this returns
  void abandon();

  PartOrder& order() { return order_; }
  std::span<const AttemptFailure> failures() const { return failures_; }

 private:
  void run_attempts(Time deadline);
  void halve_or_fail(const AttemptFailure& failure);

  CallerStream* stream() override { return nullptr; }
  void on_output(const Answer& /*so_far*/) override {}
  bool can_split() override { return shared_.listener.can_halve(order_); }
  bool spend_call(std::size_t target) override { return shared_.listener.spend_call(order_, target); }
  std::optional<Duration> hedge_delay(std::size_t target, std::optional<Duration> learned) override;
  void on_answer(const Answer& answer) override;
  void on_failure(const AttemptFailure& decisive, std::span<const AttemptFailure> failures) override;
  void on_split(std::size_t target) override;
  void on_overload(const Error& error) override { shared_.listener.on_overload(error); }

  Shared shared_;
  PartOrder order_;
  net::Lease lease_;
  Payload payload_;
  std::optional<Work> work_;
  std::optional<Rejection> rejection_;  // this and the next are what that work found
  Result<json::Document> answer_;
  std::optional<AttemptRunner> runner_;
  std::vector<AttemptFailure> failures_;
};

}  // namespace backstop::gateway
