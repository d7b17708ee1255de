#pragma once

#include <deque>
#include <map>

#include "gateway/batch/batch_result.hpp"

namespace backstop::gateway {

// To whom a batch reports. Exactly one of these ends its work, unless it is abandoned.
class BatchListener {
 public:
  virtual void on_merged(const MergedAnswer& merged) = 0;
  // `members` is for the error's body: the items that failed, and the answer for the rest.
  virtual void on_batch_failure(const AttemptFailure& decisive, std::span<const AttemptFailure> failures,
                                std::string members) = 0;
  virtual void on_overload(const Error& error) = 0;

 protected:
  ~BatchListener() = default;
};

// Halves a batch that no retry can save, runs a few parts at a time, and halves those that fail again.
class BatchRunner final : private PartListener {
 public:
  struct Shared {
    net::Loop& loop;
    std::weak_ptr<void> owner;  // of the runner and all of these
    Request& request;
    Payload& payload;
    Recorder& recorder;
    BatchListener& listener;
  };
  explicit BatchRunner(Shared shared);  // the route has a `split`

  // Reads the whole prompt, on any thread. Unless it has been called, can_split() does that.
  void find_items();
  std::size_t memory_of_items() const { return batch_ ? batch_->memory() : 0; }

  // If not, the request's record says why.
  bool can_split();
  // `failures` are those of the whole batch.
  void start(std::size_t target, std::span<const AttemptFailure> failures);
  // Closes every call. Its listener hears no more.
  void abandon();

 private:
  split::CallBudget calls_left() const;
  std::string obstacle() const;
  void queue_halves(split::Range items, std::size_t target);
  void advance_soon();
  void advance();
  void retire(PartRunner& part);
  void stop_parts();
  void run_out_of_time();
  void conclude();
  void report();

  bool can_halve(const PartOrder& part) override;
  bool spend_call(PartOrder& part, std::size_t target) override;
  std::optional<Duration> usual_silence_limit(const PartOrder& part, std::size_t target) override;
  void on_part_answer(PartRunner& part, PartAnswer answer) override;
  void on_part_failure(PartRunner& part, const AttemptFailure& decisive) override;
  void on_part_split(PartRunner& part, std::size_t target) override;
  void on_overload(const Error& error) override;

  Shared shared_;
  const config::Split& settings_;
  bool has_looked_ = false;
  Result<split::Batch> batch_ = Error{};
  split::CallBudget calls_;
  std::size_t first_target_ = 0;
  Time last_halving_;
  Time deadline_;
  net::Timer deadline_timer_;
  net::Timer advance_timer_;

  std::deque<PartOrder> waiting_;
  // Each of these keeps the owner alive, so they must be let go however the batch ends.
  std::vector<std::shared_ptr<PartRunner>> running_;
  std::map<std::size_t, AnsweredPart> answered_;  // by first item
  std::vector<split::Range> failed_;
  std::vector<AttemptFailure> failures_;  // of every attempt
  std::vector<AttemptFailure> decisive_;  // of the parts that failed

  Work work_;
  BatchResult result_;  // of that work
};

}  // namespace backstop::gateway
