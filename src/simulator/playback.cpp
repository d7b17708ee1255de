#include "simulator/playback.hpp"

namespace backstop::simulator {
namespace {

class Playback final : public net::Responder, public std::enable_shared_from_this<Playback> {
 public:
  Playback(net::Exchange& exchange, Plan plan, std::shared_ptr<Progress> progress)
      : exchange_(exchange),
        plan_(std::move(plan)),
        progress_(std::move(progress)),
        timer_(exchange.loop()) {}

  void start() {
    if (plan_.delay == Duration()) {
      begin();
    } else {
      timer_.set(Clock::now() + plan_.delay, weak_from_this(), [this] { begin(); });
    }
  }

  void on_hangup() override {
    timer_.cancel();
    progress_->state = "closed";
  }

  void on_drained() override {
    if (std::exchange(blocked_, false)) proceed();
  }

 private:
  void begin() {
    if (plan_.start == Plan::Start::whole) {
      progress_->state = "answered";
      exchange_.respond(plan_.reply.status, plan_.reply.headers, plan_.reply.body);
      return;
    }
    if (plan_.start == Plan::Start::stream) exchange_.begin(plan_.reply.status, plan_.reply.headers);
    proceed();
  }

  void proceed() {
    while (progress_->events < plan_.event_count) {
      exchange_.write((*plan_.events)[progress_->events++ % plan_.events->size()]);
      blocked_ = exchange_.backlog() > 0;
      if (blocked_) return;
      if (plan_.pace == Duration()) continue;
      timer_.set(Clock::now() + plan_.pace, weak_from_this(), [this] { proceed(); });
      return;
    }
    if (plan_.end == Plan::End::finish) {
      progress_->state = "answered";
      exchange_.end(plan_.reply.body);
    } else if (plan_.end == Plan::End::drop) {
      progress_->state = "dropped";
      exchange_.abort();
    }
  }

  net::Exchange& exchange_;
  Plan plan_;
  std::shared_ptr<Progress> progress_;
  net::Timer timer_;
  bool blocked_ = false;
};

}  // namespace

void play(net::Exchange& exchange, Plan plan, std::shared_ptr<Progress> progress) {
  const auto playback = std::make_shared<Playback>(exchange, std::move(plan), std::move(progress));
  exchange.attach(playback);
  playback->start();
}

}  // namespace backstop::simulator
