#pragma once

#include <atomic>

#include "backstop/net/task.hpp"
#include "backstop/schema/work_limit.hpp"

namespace backstop::gateway {

// A request's CPU work, one piece at a time. It runs on the event loop if it is small, and else on a helper
// thread, so that the requests beside it keep flowing.
class Work {
 public:
  // `owner` owns this, and all that the work touches.
  Work(net::Loop& loop, std::weak_ptr<void> owner) : task_(loop), owner_(std::move(owner)) {}

  static bool is_small(std::size_t bytes) { return net::Task::cost_of(bytes) < net::Task::most_inline; }

  // `bytes` is how much `work` reads. What a schema costs shows only by trying, so work that turns out to be
  // long is unwound from within the schema layer and run again. `then` follows on the loop.
  template <class Piece, class Then>
  void run(std::size_t bytes, const Piece& work, const Then& then) {
    Duration cost = net::Task::cost_of(bytes);
    if (is_small(bytes)) {
      if (schema::run_within(schema::event_loop_limit, work)) {
        then();
        return;
      }
      cost = std::chrono::milliseconds(20);
    }
    busy_ = true;
    task_.run(
        cost, owner_,
        [this, work] { static_cast<void>(schema::run_within({.cancelled = &cancelled_}, work)); },
        [this, then] {
          busy_ = false;
          if (!cancelled_) then();
        });
  }

  // For good: no `then` follows.
  void cancel() {
    if (!busy_) return;
    cancelled_ = true;
    if (task_.cancel()) busy_ = false;
  }

  // A helper thread may be writing, so what the work touches must not be read.
  bool busy() const { return busy_; }

 private:
  net::Task task_;
  std::weak_ptr<void> owner_;
  std::atomic<bool> cancelled_ = false;
  bool busy_ = false;
};

}  // namespace backstop::gateway
