#include "gateway/target/turn.hpp"

namespace backstop::gateway {
namespace {

// Hands out the turns that are due, to requests on any loop. Whichever loop finds the queue without an alarm
// keeps one for it.
void serve_queue(net::Loop& loop, const std::shared_ptr<state::Pacer>& pacer) {
  const Time now = Clock::now();
  std::vector<state::TurnQueue::Turn> due;
  std::optional<Time> alarm;
  {
    const auto held = pacer->lock();
    due = held.queue.take_due(held.throttle, now);
    alarm = held.queue.claim_alarm(held.throttle, now);
  }
  if (alarm) {
    const auto timer = std::make_shared<net::Timer>(loop);
    timer->set(*alarm, timer, [timer, &loop, pacer] { serve_queue(loop, pacer); });
  }
  for (const state::TurnQueue::Turn& turn : due) turn.on_turn(turn.ticket);
}

void release_limits(net::Loop& loop, const std::shared_ptr<state::ProviderState>& provider,
                    const state::Ticket& ticket, std::int64_t tokens_used) {
  provider->pacer.with_throttle([&](state::StatedLimits& limits) { limits.release(ticket, tokens_used); });
  serve_queue(loop, {provider, &provider->pacer});
}

}  // namespace

void Turn::ask(const Ask& ask, const std::weak_ptr<void>& owner, Answer answer) {
  ask_ = ask;
  owner_ = owner;
  answer_ = std::move(answer);
  if (!ask.terms.paced) stage_ = Stage::stated_limits;
  advance();
}

void Turn::advance() {
  if (stage_ == Stage::learned_rate && !take_or_wait()) return;
  if (target_.settings().limits.any() && stage_ == Stage::stated_limits && !take_or_wait()) return;
  answer_(std::nullopt);
}

std::shared_ptr<state::Pacer> Turn::pacer() const {
  if (stage_ == Stage::learned_rate) return target_.pacer();
  return {target_.upstream().state, &target_.upstream().state->pacer};
}

// True if the turn at this stage was free.
bool Turn::take_or_wait() {
  const Time now = Clock::now();
  const auto queue = pacer();
  const auto ticket = [&] {
    const auto held = queue->lock();
    return held.queue.try_turn(held.throttle, target_.estimated_tokens(), now);
  }();
  if (ticket) {
    accept(*ticket);
  } else {
    wait(queue, now);
  }
  return ticket.has_value();
}

void Turn::accept(const state::Ticket& ticket) {
  if (stage_ == Stage::learned_rate) {
    rate_ticket_ = ticket;
    stage_ = Stage::stated_limits;
  } else {
    limits_ticket_ = ticket;
    stage_ = Stage::granted;
  }
}

void Turn::wait(const std::shared_ptr<state::Pacer>& pacer, Time now) {
  // The request may be gone by the time that its turn reaches its loop, and then the turn is given back.
  const auto holds_slot = stage_ == Stage::stated_limits ? target_.upstream().state : nullptr;
  const auto on_turn = [this, &loop = loop_, owner = owner_, holds_slot](const state::Ticket& ticket) {
    loop.post([this, &loop, owner, holds_slot, ticket] {
      if (const auto alive = owner.lock(); alive && waiting_) {
        stop_waiting();
        accept(ticket);
        advance();
      } else if (holds_slot) {
        release_limits(loop, holds_slot, ticket, 0);
      }
    });
  };
  state::TurnQueue::Waiter waiter{.client = ask_.client,
                                  .tokens = target_.estimated_tokens(),
                                  .is_retry = ask_.is_retry,
                                  .on_turn = on_turn};
  Duration expected{};
  {
    const auto held = pacer->lock();
    expected = held.queue.least_wait(held.throttle, waiter, now);
    if (now + expected < ask_.terms.deadline) {
      waiting_ = std::make_unique<Waiting>(loop_);
      waiting_->pacer = pacer;
      waiting_->since = now;
      waiting_->place = held.queue.join(std::move(waiter));
    }
  }
  if (!waiting_) {
    answer_(expected);
    return;
  }
  if (stage_ == Stage::stated_limits) ++target_.state()->waiting_for_limits;
  waiting_->deadline.set(ask_.terms.deadline, owner_, [this, expected] {
    stop_waiting();
    answer_(std::max(expected - waited_, Duration()));
  });
  serve_queue(loop_, pacer);
}

void Turn::stop_waiting() {
  const auto waiting = std::exchange(waiting_, nullptr);
  waiting->pacer->lock().queue.leave(waiting->place);
  if (stage_ == Stage::stated_limits) --target_.state()->waiting_for_limits;
  waited_ += Clock::now() - waiting->since;
}

void Turn::on_rate_limited(const state::RateLimitSignal& signal, bool again, Time now) {
  if (!rate_ticket_) return;
  target_.pacer()->with_throttle(
      [&](state::RateController& rate) { rate.on_refused(*rate_ticket_, signal, again, now); });
  serve_queue(loop_, target_.pacer());
}

void Turn::release(std::optional<std::int64_t> tokens_used) {
  if (waiting_) stop_waiting();
  if (const auto ticket = std::exchange(limits_ticket_, std::nullopt))
    release_limits(loop_, target_.upstream().state, *ticket, tokens_used.value_or(ticket->tokens));
}

}  // namespace backstop::gateway
