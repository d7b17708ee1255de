#include "backstop/net/loop.hpp"

#include <boost/asio/executor_work_guard.hpp>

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

Loop::Loop() : core_(std::make_unique<Core>()) {}

Loop::~Loop() {
  for (auto& helper : core_->helpers) helper.reset();
  while (!core_->timers.empty()) core_->timers.begin()->second->cancel();
}

void Loop::run() {
  const auto guard = asio::make_work_guard(core_->io);
  core_->io.run();
}

void Loop::stop() { core_->io.stop(); }

void Loop::post(std::function<void()> work) { asio::post(core_->io, std::move(work)); }

void Loop::offload(std::function<void()> work, std::function<void()> then) {
  if (!core_->helpers[0]) core_->helpers[0].emplace(1);
  asio::post(*core_->helpers[0], [this, work = std::move(work), then = std::move(then)]() mutable {
    work();
    post(std::exchange(then, nullptr));  // what it owns must be let go on the loop's thread
  });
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
  alarm_time = when;
  alarm.expires_at(when);
  alarm.async_wait([this](error_code error) {
    if (!error) ring();
  });
}

void Loop::Core::ring() {
  const Time now = Clock::now();
  alarm_time = Time::min();  // timers set by the actions wait for the one call below
  while (!timers.empty() && timers.begin()->first <= now) {
    Timer& timer = *timers.begin()->second;
    const auto action = std::move(timer.action_);
    const auto owner = timer.owner_.lock();
    timer.cancel();
    if (owner) run_for(owner, action);
  }
  alarm_time = Time::max();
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
