#include "backstop/net/task.hpp"

#include <atomic>

#include "net/asio.hpp"

namespace backstop::net {
namespace {

asio::thread_pool& helper_for(Loop::Core& core, Duration cost) {
  std::size_t lane = 0;
  if (cost >= 16 * Task::most_inline) lane = 1;
  if (cost >= 256 * Task::most_inline) lane = 2;
  std::optional<asio::thread_pool>& helper = core.helpers.at(lane);
  try {
    return helper ? *helper : helper.emplace(1);
  } catch (const boost::system::system_error&) {  // no room for the thread's stack
    throw std::bad_alloc();
  }
}

}  // namespace

// What it owns is let go on the loop's thread, whichever thread drops it last.
struct Task::Offloaded {
  std::shared_ptr<void> owner;
  std::function<void()> work;
  std::function<void()> then;
  std::atomic<bool> claimed = false;  // by the helper, or by cancel()
  bool out_of_memory = false;
  bool finished = false;

  void finish(Loop::Core& core) {
    finished = true;
    const auto alive = std::move(owner);
    const auto next = std::exchange(then, nullptr);
    work = nullptr;
    if (out_of_memory) {
      core.cut_request_of(alive);
    } else {
      core.run_for(alive, next);
    }
  }
};

void Task::offload(Duration cost, std::shared_ptr<void> owner, std::function<void()> work,
                   std::function<void()> then) {
  const auto offloaded = std::make_shared<Offloaded>();
  offloaded->owner = std::move(owner);
  offloaded->work = std::move(work);
  offloaded->then = std::move(then);
  offloaded_ = offloaded;
  Loop::Core& core = loop_.core();
  asio::post(helper_for(core, cost), [&core, offloaded] {
    if (offloaded->claimed.exchange(true)) return;
    try {
      offloaded->work();
    } catch (const std::bad_alloc&) {
      offloaded->out_of_memory = true;
    }
    asio::post(core.io, [&core, offloaded] { offloaded->finish(core); });
  });
}

bool Task::cancel() {
  const auto offloaded = offloaded_.lock();
  if (!offloaded || offloaded->finished) return true;
  if (offloaded->claimed.exchange(true)) return false;
  offloaded->finished = true;
  offloaded->work = nullptr;
  offloaded->then = nullptr;
  offloaded->owner.reset();  // last, since it may own this task
  return true;
}

}  // namespace backstop::net
