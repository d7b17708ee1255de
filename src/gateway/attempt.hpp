#pragma once

#include "backstop/inspect/reply_reader.hpp"
#include "backstop/net/client.hpp"
#include "gateway/delivery/delivery.hpp"
#include "gateway/leg.hpp"
#include "gateway/outlet.hpp"

namespace backstop::gateway {

class Attempt;

class AttemptOwner {
 public:
  virtual void on_output(Attempt& attempt) = 0;  // it is committed, and has written to the outlet's buffer
  virtual void on_finished(Attempt& attempt) = 0;
  virtual void on_holding(std::size_t bytes) = 0;  // of a large reply; it may cancel the attempt

 protected:
  ~AttemptOwner() = default;
};

// One call to a provider, from its credentials to the verdict on its reply.
class Attempt final : public net::CallListener, private StreamGate {
 public:
  struct Surroundings {
    net::Loop& loop;
    Job& job;
    Outlet& outlet;
    AttemptOwner& owner;
  };
  Attempt(Surroundings around, std::shared_ptr<Leg> leg, Plan plan, policy::Deadlines deadlines, Time now);

  // `keeper` owns this attempt. It can finish before this returns.
  void start(const std::shared_ptr<void>& keeper);
  void cancel();
  void pause();  // the caller is slow, which is not the provider's silence
  void resume();

  Leg& leg() const { return *leg_; }
  const Plan& plan() const { return plan_; }
  bool running() const { return running_; }
  bool silent() const { return !has_output_; }
  bool committed() const { return committed_; }
  Time started() const { return started_; }
  int status() const { return status_; }
  std::string_view provider_headers() const { return provider_headers_; }

  // Once it has finished.
  inspect::Finding& finding() { return finding_; }
  bool has_reply() const { return has_reply_; }  // one that ended, good or bad
  const dialect::Reply& reply() { return reader_.reply(); }

  std::string_view error_body() const { return accepted() ? std::string_view() : body_; }

  void discard_reply();

  // The reply, amended, in the caller's dialect. The view lasts as long as the attempt.
  std::string_view body_for_caller();
  void finish_stream();
  void finish_stream_with_calls_of(Attempt& repaired);

  std::size_t entry = 0;  // in the request's history

 private:
  void on_head(int status, const net::Headers& headers) override;
  void on_body(std::string_view bytes) override;
  void on_pause() override;
  void on_end() override;
  void on_error(const net::CallError& error) override;

  CallerStream* claim_stream() override {
    committed_ = true;
    return &around_.outlet.stream();
  }
  void send();
  void send_written();
  bool accepted() const { return status_ / 100 == 2; }
  Duration allowed_silence() const;
  Time deadline() const;
  void set_watchdog();
  void on_time_up();

  void judge_refusal();
  void judge_auxiliary();
  void judge_reply();
  void take_finding();
  bool continue_generation();
  // `note` is for the log: the failure in words that are Backstop's own.
  void fail(Failure failure, std::string note);
  void fail_plainly(FailureKind kind, const std::string& detail);
  void fail_in_reply(Failure failure);
  void finish();

  Surroundings around_;
  std::shared_ptr<Leg> leg_;
  Plan plan_;
  policy::Deadlines deadlines_;
  std::weak_ptr<net::CallListener> self_;
  net::Call call_;
  net::Watchdog watchdog_;
  Time started_;
  Time last_progress_;
  bool running_ = true;
  bool has_output_ = false;
  bool paused_ = false;
  int continuations_ = 0;

  int status_ = 0;
  std::size_t received_ = 0;
  std::optional<Duration> retry_after_;
  std::string provider_headers_;
  std::string body_;  // of an error or an auxiliary reply; later, what the caller gets

  // What a helper thread may be writing, apart from what the session may read.
  Result<dialect::AuxiliaryCall> written_;
  inspect::Finding inspected_;

  bool committed_ = false;
  Delivery delivery_;
  inspect::ReplyReader reader_;
  inspect::Finding finding_;
  bool has_reply_ = false;
};

}  // namespace backstop::gateway
