#include "backstop/net/loop.hpp"

#include <boost/asio/executor_work_guard.hpp>

#include "net/pool.hpp"
#include "net/server_connection.hpp"

namespace backstop::net {
namespace {

void await_signal(asio::signal_set& signals, std::function<void(int)> handler) {
  signals.async_wait([&signals, handler = std::move(handler)](error_code error, int signal) mutable {
    if (error) return;
    handler(signal);
    await_signal(signals, std::move(handler));
  });
}

}  // namespace

bool is_shortage(error_code error) {
  namespace errc = boost::system::errc;
  return error == errc::too_many_files_open || error == errc::too_many_files_open_in_system ||
         error == errc::not_enough_memory || error == errc::no_buffer_space;
}

// Short enough to need no allocation.
CallError out_of_memory_error() { return {.message = "out of memory", .local = true}; }

Loop::Loop() : core_(std::make_unique<Core>()) {}

Loop::~Loop() {
  for (auto& helper : core_->helpers) helper.reset();
  for (const auto& pool : core_->pools) pool->shut_down();
  while (!core_->timers.empty()) core_->timers.begin()->second->cancel();
}

void Loop::run() {
  const auto guard = asio::make_work_guard(core_->io);
  while (!core_->io.stopped()) {
    try {
      core_->io.run();
    } catch (const std::bad_alloc&) {  // in work that belongs to no request
      core_->spend_reserve();
    }
  }
}

void Loop::stop() { core_->io.stop(); }

void Loop::restart() { core_->io.restart(); }

void Loop::post(std::function<void()> work) { asio::post(core_->io, std::move(work)); }

void Loop::cut_requests(Cut reason) {
  std::vector<std::shared_ptr<Connection>> alive;
  for (ServerConnection* caller : core_->callers) alive.push_back(caller->shared_from_this());
  for (const auto& caller : alive) static_cast<ServerConnection&>(*caller).cut(reason);
}

void Loop::tidy_memory(void (*release_free_memory)()) {
  if (!core_->reserve) core_->reserve.reset(new (std::nothrow) char[Core::reserve_size]);
  release_free_memory();
  for (auto& helper : core_->helpers) {
    if (helper) asio::post(*helper, release_free_memory);
  }
}

void Loop::on_signals(const std::vector<int>& signals, std::function<void(int)> handler) {
  asio::signal_set& set = core_->signals.emplace(core_->io);
  for (const int signal : signals) set.add(signal);
  await_signal(set, std::move(handler));
}

void Loop::Core::add(Timer& timer, Time when) {
  if (timer.spare_) {
    timer.spare_.key() = when;
    timer.place_ = timers.insert(timers.end(), std::move(timer.spare_));
  } else {
    timer.place_ = timers.emplace_hint(timers.end(), when, &timer);
  }
  timer.waiting_ = true;
  ring_at(when);
}

// The alarm only ever moves earlier. When it rings for a timer that has gone, it finds nothing due.
void Loop::Core::ring_at(Time when) {
  if (when >= alarm_time) return;
  alarm.expires_at(when);
  alarm.async_wait([this](error_code error) {
    if (error) return;
    constexpr std::size_t sockets_in_a_turn = 128;  // as many as Asio asks the kernel for
    alarm_time = Time::max();
    ring_after_input(Clock::now(), open_connections / sockets_in_a_turn + 4, 0);
  });
  alarm_time = when;
}

// Bytes that wait in a socket are not silence, even if the process was paused for longer than a timeout. So
// timers ring once every socket has had its turn, or two turns of the loop have brought nothing.
void Loop::Core::ring_after_input(Time now, std::size_t turns_left, std::size_t quiet_turns) {
  if (turns_left == 0 || quiet_turns == 2) {
    ring(now);
    return;
  }
  asio::post(io, [=, this, reads = batch.reads()] {
    ring_after_input(now, turns_left - 1, reads == batch.reads() ? quiet_turns + 1 : 0);
  });
}

void Loop::Core::ring(Time now) {
  const Time next_alarm = std::exchange(alarm_time, Time::min());  // timers set by the actions wait for below
  while (!timers.empty() && timers.begin()->first <= now) {
    Timer& timer = *timers.begin()->second;
    const auto action = std::move(timer.action_);
    const auto owner = timer.owner_.lock();
    timer.cancel();
    if (owner) run_for(owner, action);
  }
  alarm_time = next_alarm;
  if (!timers.empty()) ring_at(timers.begin()->first);
}

void Loop::Core::run_for(const std::shared_ptr<void>& owner, const std::function<void()>& action) {
  try {
    action();
  } catch (const std::bad_alloc&) {
    cut_request_of(owner);
  }
}

bool Loop::Core::cut_request_of(const std::shared_ptr<void>& owner) {
  spend_reserve();
  const auto caller = std::ranges::find_if(callers, [&](auto* each) { return each->is_served_by(owner); });
  if (caller == callers.end()) return false;
  (*caller)->cut(Cut::out_of_memory);
  return true;
}

void Timer::set(Time when, std::weak_ptr<void> owner, std::function<void()> action) {
  cancel();
  owner_ = std::move(owner);
  action_ = std::move(action);
  loop_.core().add(*this, when);
}

void Timer::cancel() {
  if (std::exchange(waiting_, false)) spare_ = loop_.core().timers.extract(place_);
  std::exchange(action_, nullptr);  // last, since the action may own this timer
}

void Watchdog::on_expiry(std::weak_ptr<void> owner, std::function<void()> action) {
  owner_ = std::move(owner);
  action_ = std::move(action);
}

void Watchdog::arm() {
  armed_for_ = deadline_;
  if (deadline_ == Time::max()) return;
  timer_.set(deadline_, owner_, [this] {
    const bool due = deadline_ <= Clock::now();
    if (due) never_expire();
    arm();
    if (due) action_();
  });
}

}  // namespace backstop::net
