#pragma once

#include "gateway/report/error_report.hpp"
#include "gateway/target/turn.hpp"

namespace backstop::gateway {

// The answer that a request, or a part of a batch, has come to.
struct Answer {
  Attempt& attempt;
  Attempt* committed;  // whose text the caller has, if any
  Recorder::Entry entry;
  Outcome outcome;
};

// To whom a runner reports. Exactly one of the last four ends its work, unless it is abandoned.
class RunnerListener {
 public:
  virtual CallerStream* stream() = 0;                // null where nothing may be relayed
  virtual void on_output(const Answer& so_far) = 0;  // there are bytes in the stream
  virtual bool can_split() = 0;
  // A batch bounds its parts' calls, and knows how long their like have taken.
  virtual bool spend_call(std::size_t /*target*/) { return true; }
  virtual std::optional<Duration> hedge_delay(std::size_t /*target*/, std::optional<Duration> learned) {
    return learned;
  }

  virtual void on_answer(const Answer& answer) = 0;
  virtual void on_failure(const AttemptFailure& decisive, std::span<const AttemptFailure> failures) = 0;
  virtual void on_split(std::size_t target) = 0;
  virtual void on_overload(const Error& error) = 0;

 protected:
  ~RunnerListener() = default;
};

// Carries out what a request machine decides, and tells it what happens. It decides nothing itself.
class AttemptRunner final : private policy::Conditions, private AttemptListener {
 public:
  struct Parts {
    net::Loop& loop;
    std::weak_ptr<void> owner;  // of the runner and all of these
    Request& request;
    Payload& payload;
    Recorder& recorder;
    RunnerListener& listener;
    std::optional<observe::BatchPart> part;
  };
  AttemptRunner(Parts parts, const policy::RequestTraits& traits);

  void start();  // it can end before this returns
  // Closes every call, wherever the runner was interrupted. Its listener hears no more.
  void abandon();
  void on_congested();
  void on_drained();
  std::span<const AttemptFailure> failures() const { return failures_; }

 private:
  // One of the machine's attempts.
  struct Slot {
    std::unique_ptr<Turn> turn;
    std::unique_ptr<Attempt> attempt;  // null until it has its turn
    Recorder::Entry entry = 0;
    bool open = false;  // its entry
  };
  struct Diverted {
    std::size_t target;
    policy::Silence silence;
    Duration length;
  };

  bool is_up(std::size_t target, Time now) override;
  policy::BudgetAnswer spend_retry(std::size_t target, Time now) override;
  std::optional<Duration> hedge_delay(std::size_t target, policy::Silence silence) override;
  Duration patience_before_diverting(std::size_t target, policy::Silence silence, Time now) override;
  bool can_resume() override;
  bool can_split() override { return parts_.listener.can_split(); }
  double jitter() override;

  void on_streaming(const Attempt& attempt, bool streaming) override;
  void on_progress(const Attempt& attempt, policy::Silence next_silence, Time now) override;
  CallerStream* claim_stream(const Attempt& attempt) override;
  void on_output(const Attempt& attempt) override;
  void on_finished(Attempt& attempt) override;
  void on_overload(const Error& error) override;

  void run_actions();
  void carry_out(const policy::Action& action);
  void ask_turn(policy::AttemptId id);
  void skip(policy::AttemptId id, Failure failure, Time now);
  void start_attempt(policy::AttemptId id);
  void cancel(policy::AttemptId id);
  void close(Slot& slot, Time now);
  void record_diversions(std::optional<std::size_t> winner);
  Answer answer_of(policy::AttemptId id);
  void report_failure_of_all();

  Target& target_at(std::size_t index);

  Parts parts_;
  policy::RequestMachine machine_;
  net::Watchdog timer_;
  std::vector<std::unique_ptr<Target>> targets_;  // null until the request gets there
  std::vector<Slot> slots_;
  std::vector<AttemptFailure> failures_;
  std::vector<Diverted> diverted_;
  std::optional<dialect::Changes::Repair> repair_;
  bool resumed_ = false;
  bool running_actions_ = false;
  bool abandoned_ = false;
};

}  // namespace backstop::gateway
