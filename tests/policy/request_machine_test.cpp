#include "backstop/policy/request_machine.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "policy/fake_conditions.hpp"

namespace backstop::policy {
namespace {

using Kind = Action::Kind;

// Plays the gateway, the providers and the caller around one machine, in an order drawn from a seed. It also
// tells the machine of attempts that are over, as a helper thread or a queue on another thread can.
class Ordering {
 public:
  explicit Ordering(unsigned seed) : random_(seed), policies_(1 + pick(3)) {
    for (config::Policy& policy : policies_) draw(policy);
    const RequestTraits traits{.start = now_, .side_effects = chance(10), .single_call = chance(5)};
    single_call_ = traits.single_call;
    machine_.emplace(policies_, traits, world_);
  }

  // Gives how the request ended, or else what went wrong.
  std::string play() {
    machine_->start(now_);
    take_actions();
    for (int step = 0; !ending_ && fault_.empty(); ++step) {
      if (step > 5000) return "the request never ends";
      change_world();
      // After a while nothing more happens of itself, and the machine's own timers must end the request.
      if (step < 40) {
        happen();
      } else {
        pass_time_or_grant_turn();
      }
      take_actions();
    }
    for (int late = 0; late < 5; ++late) {
      happen();
      take_actions();
    }
    for (const auto& [id, call] : calls_)
      expect(call.state == State::closed, "a call or a wait is left open");
    expect(machine_->next_wake() == Time::max(), "a timer is left set");
    return fault_.empty() ? *ending_ : fault_;
  }

 private:
  enum class State { waiting, open, closed };
  struct Call {
    State state = State::waiting;
    bool answered = false;           // it has a reply that could be delivered
    std::size_t words_at_start = 0;  // that the caller had
    std::size_t words_sent = 0;
  };

  std::size_t pick(std::size_t count) { return random_() % count; }
  bool chance(std::size_t percent) { return pick(100) < percent; }
  void expect(bool holds, const char* fault) {
    if (!holds && fault_.empty()) fault_ = fault;
  }

  void draw(config::Policy& policy) {
    policy.attempts = 1 + static_cast<int>(pick(3));
    policy.auto_hedge = chance(60);
    if (!policy.auto_hedge && chance(60)) policy.hedge_after = std::chrono::seconds(1);
    if (chance(25)) policy.queue.reset();
    policy.resume = chance(80);
    if (chance(20)) policy.on_failure.at(pick(failure_kind_count)) = static_cast<config::Reaction>(pick(4));
  }

  void change_world() {
    world_.fallback_is_up = chance(80);
    world_.budget = chance(80) ? BudgetAnswer::granted : static_cast<BudgetAnswer>(pick(3));
    world_.resumable = chance(90);
    world_.splittable = chance(3);
    world_.patience = std::chrono::seconds(chance(20) ? 16 : 0);
  }

  void happen() {
    const std::size_t event = pick(100);
    if (event < 25 || calls_.empty()) {
      pass_time_or_grant_turn();
    } else if (event < 27) {
      machine_->on_hangup();
    } else if (event < 30) {
      machine_->on_congested();
    } else if (event < 35) {
      machine_->on_drained(now_);
    } else {
      // Mostly one of the latest two, which are the ones that race.
      const auto newest = calls_.rbegin();
      const AttemptId id =
          std::next(newest, static_cast<long>(pick(chance(80) ? 2 : 9) % calls_.size()))->first;
      happen_to(id, event);
    }
  }

  void happen_to(AttemptId id, std::size_t event) {
    if (calls_[id].state == State::waiting || event < 45) {
      answer_turn(id);
    } else if (event < 55) {
      machine_->on_progress(id, static_cast<Silence>(1 + pick(3)), now_);
    } else if (event < 75) {
      relay(id);
    } else if (event < 80) {
      succeed(id);
    } else {
      fail(id, static_cast<FailureKind>(chance(60) ? pick(4) : pick(failure_kind_count)));
    }
  }

  void pass_time_or_grant_turn() {
    for (const auto& [id, call] : calls_) {
      if (call.state != State::waiting) continue;
      answer_turn(id);
      return;
    }
    machine_->on_drained(now_);
    // A stream that is making progress has no deadline, but its silence has one.
    for (const auto& [id, call] : calls_) machine_->on_streaming(id, true);
    const Time wake = machine_->next_wake();
    expect(ending_ || wake != Time::max(), "nothing will ever happen");
    if (wake != Time::max()) now_ = std::max(now_, wake);
    machine_->on_timer(now_);
  }

  void answer_turn(AttemptId id) {
    if (chance(85)) {
      machine_->on_turn(id, now_);
      return;
    }
    const bool was_waiting = calls_[id].state == State::waiting;
    if (was_waiting) calls_[id].state = State::closed;
    if (was_waiting && machine_->turn_request(now_).may_bypass) {
      machine_->on_open_circuit(id, now_);
    } else {
      machine_->on_no_turn(id, std::chrono::seconds(pick(5)), now_);
    }
  }

  // The caller's text must be one attempt's, or be carried on by one that was shown all of it.
  void expect_fits(AttemptId id) {
    const Call& call = calls_[id];
    expect(call.words_at_start + call.words_sent == words_, "two attempts' outputs are spliced");
    expect(call.words_at_start == 0 || machine_->spec(id).wanted != Wanted::everything,
           "a whole answer follows the beginning of another");
  }

  void relay(AttemptId id) {
    if (machine_->spec(id).wanted == Wanted::calls || !machine_->on_content(id)) return;
    expect(calls_[id].state == State::open && !ending_, "an attempt that is over writes");
    expect_fits(id);
    ++calls_[id].words_sent;
    ++words_;
    machine_->on_progress(id, Silence::within_text, now_);
  }

  void succeed(AttemptId id) {
    if (calls_[id].state == State::open) {
      calls_[id].state = State::closed;
      calls_[id].answered = true;
    }
    machine_->on_success(id);
  }

  void fail(AttemptId id, FailureKind kind) {
    const bool has_reply = class_of(kind) != FailureClass::transport && chance(70);
    const FailedAttempt failed{
        .kind = kind,
        .did_nothing = chance(20),
        .has_reply = has_reply,
        .usable = has_reply && chance(40),
        .in_calls = has_reply && chance(40),
        .seam_refused = machine_->spec(id).wanted == Wanted::rest_of_text && chance(20),
        .has_correction = !has_reply && chance(5)};
    const bool was_open = calls_[id].state == State::open;
    if (was_open) calls_[id].state = State::closed;
    machine_->on_failure(id, failed, now_);
    if (was_open) calls_[id].answered = has_reply && machine_->may_deliver(id);
  }

  void take_actions() {
    while (const auto action = machine_->next_action()) {
      expect(!ending_, "something is done after the request has settled");
      carry_out(*action);
    }
  }

  void carry_out(const Action& action) {
    const AttemptId id = action.attempt;
    switch (action.kind) {
      case Kind::ask_turn:
        expect(calls_.try_emplace(id).second, "an attempt asks for two turns");
        break;
      case Kind::start:
        expect(calls_[id].state == State::waiting, "an attempt starts without a turn");
        calls_[id] = {.state = State::open, .words_at_start = words_};
        break;
      case Kind::cancel:
        expect(std::exchange(calls_[id].state, State::closed) != State::closed, "a call is closed twice");
        break;
      case Kind::expire:
        expect(calls_[id].state == State::open, "a call that is not open expires");
        fail(id, FailureKind::timeout);
        break;
      case Kind::pause:
      case Kind::resume:
        expect(id == machine_->committed(), "the caller's slowness holds up another attempt");
        break;
      case Kind::deliver:
        expect(calls_[id].answered, "there is no such answer");
        expect_fits(id);
        ending_ = calls_[id].words_at_start > 0 ? "carried on" : "delivered";
        break;
      case Kind::split:
        expect(words_ == 0 && !single_call_, "a batch is split after its answer has begun");
        ending_ = "split";
        break;
      case Kind::fail:
        ending_ = "failed";
        break;
      case Kind::abandon:
        ending_ = "abandoned";
        break;
    }
  }

  std::mt19937 random_;
  std::vector<config::Policy> policies_;
  FakeConditions world_;
  Time now_ = Time() + std::chrono::hours(1);
  std::optional<RequestMachine> machine_;
  bool single_call_ = false;

  std::map<AttemptId, Call> calls_;
  std::size_t words_ = 0;  // that the caller has
  std::optional<std::string> ending_;
  std::string fault_;
};

TEST(RequestMachine, GivesOneAnswerClosesEveryCallAndSettlesOnceInAnyOrdering) {
  std::map<std::string, int> endings{
      {"delivered", 0}, {"carried on", 0}, {"split", 0}, {"failed", 0}, {"abandoned", 0}};
  for (unsigned seed = 0; seed < 100'000; ++seed) {
    const std::string ending = Ordering(seed).play();
    ASSERT_TRUE(endings.contains(ending)) << "seed " << seed << ": " << ending;
    ++endings[ending];
  }
  for (const auto& [ending, count] : endings) EXPECT_GT(count, 100) << ending;
}

}  // namespace
}  // namespace backstop::policy
