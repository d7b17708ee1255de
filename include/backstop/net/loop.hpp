#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "backstop/core/time.hpp"

// Sockets, TLS and timers. Everything that is made on a Loop is used only on that loop's thread. No callback
// runs from inside the call that asked for it, and its owner is kept alive while it runs.
namespace backstop::net {

class Timer;
enum class Cut;

// One thread's event loop.
class Loop {
 public:
  Loop();
  ~Loop();

  void run();                             // until stop()
  void stop();                            // from any thread
  void restart();                         // lets run() be called again after stop()
  void post(std::function<void()> work);  // from any thread
  void on_signals(const std::vector<int>& signals, std::function<void(int)> handler);
  void cut_requests(Cut reason);  // all that are in flight
  // To be called now and then. It runs the function here and on each helper thread, and renews the reserve
  // with which a request is answered when memory has run out.
  void tidy_memory(void (*release_free_memory)());

  struct Core;  // Asio stays out of this header: it is slow to compile
  Core& core() { return *core_; }

 private:
  std::unique_ptr<Core> core_;
};

// Costs no system call to set or cancel, as long as some earlier timer is waiting.
class Timer {
 public:
  explicit Timer(Loop& loop) : loop_(loop) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { cancel(); }

  // Replaces what was set before. `action` is dropped if `owner` has gone by then.
  void set(Time when, std::weak_ptr<void> owner, std::function<void()> action);
  void cancel();

 private:
  friend struct Loop::Core;
  using Queue = std::multimap<Time, Timer*>;

  Loop& loop_;
  bool waiting_ = false;
  Queue::iterator place_;
  Queue::node_type spare_;  // saves an allocation when it is set again
  std::weak_ptr<void> owner_;
  std::function<void()> action_;
};

// A timer for a deadline that moves with every read: moving it later only stores it.
class Watchdog {
 public:
  explicit Watchdog(Loop& loop) : timer_(loop) {}

  void on_expiry(std::weak_ptr<void> owner, std::function<void()> action);  // once, before it is set
  void expire_at(Time deadline) {
    deadline_ = deadline;
    if (deadline < armed_for_) arm();
  }
  void never_expire() { deadline_ = Time::max(); }

 private:
  void arm();

  Timer timer_;
  std::weak_ptr<void> owner_;
  std::function<void()> action_;
  Time deadline_ = Time::max();
  Time armed_for_ = Time::max();
};

}  // namespace backstop::net
