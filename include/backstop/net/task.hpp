#pragma once

#include <functional>
#include <memory>

#include "backstop/net/loop.hpp"

namespace backstop::net {

// CPU work that may be long enough to stall the other connections of its loop. One piece at a time.
class Task {
 public:
  static constexpr Duration most_inline = std::chrono::milliseconds(1);
  // The cost of parsing, translating or copying so many bytes.
  static constexpr Duration cost_of(std::size_t bytes) { return std::chrono::nanoseconds(2 * bytes); }

  explicit Task(Loop& loop) : loop_(loop) {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  // `cost` is an estimate of the CPU time. Cheap work and its `then` are done before this returns. Other work
  // runs on a helper thread, behind work of like cost only, with `then` following on the loop and `owner`
  // kept alive until then. If it runs out of memory, `then` is dropped and the request of `owner` is cut.
  template <class Work, class Then>
  void run(Duration cost, const std::weak_ptr<void>& owner, Work work, Then then) {
    if (cost < most_inline) {
      work();
      then();
    } else {
      offload(cost, owner.lock(), std::move(work), std::move(then));
    }
  }

  // Drops work that has not begun, with its `then` and its hold on the owner. False if it is too late: the
  // work goes on, and `then` will follow.
  bool cancel();

 private:
  struct Offloaded;
  void offload(Duration cost, std::shared_ptr<void> owner, std::function<void()> work,
               std::function<void()> then);

  Loop& loop_;
  std::weak_ptr<Offloaded> offloaded_;
};

}  // namespace backstop::net
