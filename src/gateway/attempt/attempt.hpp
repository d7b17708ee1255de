#pragma once

#include "backstop/net/client.hpp"
#include "backstop/policy/request_machine.hpp"
#include "gateway/delivery/caller_stream.hpp"
#include "gateway/target/target.hpp"
#include "gateway/work.hpp"

namespace backstop::gateway {

class Attempt;

// To whom an attempt reports. Any of these may cancel it.
class AttemptListener {
 public:
  virtual void on_streaming(const Attempt& attempt, bool streaming) = 0;
  virtual void on_progress(const Attempt& attempt, policy::Silence next_silence, Time now) = 0;
  virtual CallerStream* claim_stream(const Attempt& attempt) = 0;  // as StreamGate's
  virtual void on_output(const Attempt& attempt) = 0;              // it has written to that stream
  virtual void on_finished(Attempt& attempt) = 0;
  virtual void on_overload(const Error& error) = 0;  // Backstop itself has run out of something

 protected:
  ~AttemptListener() = default;
};

// How an attempt ended.
struct AttemptResult {
  inspect::Finding finding;
  bool has_reply = false;  // one that ended, good or bad
  bool unsound_stream = false;
  bool seam_refused = false;
  Remedy remedy;
  state::RateLimitSignal rate_limit;
};

// One call to a provider, from its credentials to the verdict on its reply. It knows nothing of the caller's
// connection or of other attempts. Each kind of endpoint says what is sent and how a 2xx is read.
class Attempt : public net::CallListener {
 public:
  struct Parts {
    policy::AttemptId id;
    net::Loop& loop;
    const std::shared_ptr<void>& owner;  // of the attempt and all of these
    Request& request;
    Payload& payload;
    const Target& target;
    AttemptListener& listener;
    std::string traceparent;
  };
  Attempt(Parts parts, Plan&& plan);

  void start();  // it can finish before this returns
  void cancel();
  void expire(const policy::Expiry& expiry);
  void pause() { call_.pause(); }
  void resume();

  policy::AttemptId id() const { return id_; }
  const Target& target() const { return target_; }
  Time started() const { return started_; }
  Time last_progress() const { return last_progress_; }
  policy::Silence silence() const { return silence_; }
  const SilenceTimes& silence_times() const { return silence_times_; }
  int status() const { return status_; }
  std::size_t bytes_sent() const { return bytes_sent_; }
  std::string_view error_body() const { return accepted() ? std::string_view() : body_; }
  std::string_view provider_headers() const { return provider_headers_; }
  const AttemptResult& result() const { return result_; }
  // An attempt that was cancelled may still be worked on by a helper thread, and these must not be read then.
  bool busy() const { return work_.busy(); }
  const Plan& plan() const { return plan_; }
  virtual const dialect::Reply* reply() { return nullptr; }

  // What the caller gets of a finished attempt: a whole body, which lasts as long as the attempt, or the rest
  // of its stream. `committed` is the attempt whose text the caller already has, if any.
  virtual std::string_view body_for_caller() { return body_; }
  virtual void finish_stream(CallerStream& /*stream*/, Attempt* /*committed*/) {}
  virtual void discard_reply();

 protected:
  // These two may run on a helper thread, and more than once.
  virtual Result<dialect::AuxiliaryCall> write_call(bool may_borrow) = 0;
  virtual Remedy remedy_for(const Failure& /*refusal*/) { return {}; }

  virtual void before_sending() {}
  virtual void on_reply_head(const net::Headers& /*headers*/) {}
  virtual void on_reply_bytes(std::string_view bytes) { body_ += bytes; }
  virtual void on_reply_end() = 0;
  // The connection broke or went silent: true if the reply was complete all the same, and is being judged.
  virtual bool end_early() { return false; }
  virtual std::size_t held_bytes() const { return body_.size(); }
  virtual void on_refusal(Failure failure);
  void on_head(int status, const net::Headers& headers) override;

  void send();
  bool accepted() const { return status_ / 100 == 2; }
  void note_progress(policy::Silence next_silence);
  // `note` is for the log: the failure in words that are Backstop's own.
  void fail(Failure failure, std::string note);
  void fail_plainly(FailureKind kind, const std::string& detail);
  void finish();

  net::Loop& loop_;
  Request& request_;
  Payload& payload_;
  const Target& target_;
  AttemptListener& listener_;
  Plan plan_;
  Work work_;
  net::Call call_;
  bool running_ = true;
  std::size_t received_ = 0;
  std::string provider_headers_;
  std::string body_;  // of an error, or of a reply that is not read as it comes
  AttemptResult result_;

 private:
  void on_body(std::string_view bytes) final;
  void on_end() final;
  void on_error(const net::CallError& error) final;

  void send_written();
  Result<net::Outgoing> address(dialect::AuxiliaryCall call);
  bool charge(std::size_t bytes);
  void judge_refusal();

  policy::AttemptId id_;
  std::weak_ptr<net::CallListener> self_;
  std::string traceparent_;
  net::Lease lease_;
  Result<dialect::AuxiliaryCall> written_;
  std::string body_digest_;

  Time started_ = Clock::now();
  Time last_progress_ = started_;
  policy::Silence silence_ = policy::Silence::before_output;
  SilenceTimes silence_times_;
  int status_ = 0;
  std::size_t bytes_sent_ = 0;
  std::size_t received_when_charged_ = 0;
};

// Of the kind that the request's endpoint needs. `resumes` is the stream that it is to carry on, if any.
std::unique_ptr<Attempt> make_generation_attempt(Attempt::Parts parts, Plan&& plan,
                                                 const CallerStream* resumes);
std::unique_ptr<Attempt> make_auxiliary_attempt(Attempt::Parts parts, Plan&& plan);
std::unique_ptr<Attempt> make_pass_through_attempt(Attempt::Parts parts, Plan&& plan);

}  // namespace backstop::gateway
