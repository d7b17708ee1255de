#pragma once

#include "backstop/dialect/thinking.hpp"
#include "gateway/target/plan.hpp"

namespace backstop::gateway {

// How long an attempt was silent, for as far as it got.
struct SilenceTimes {
  std::optional<Duration> before_output;
  std::optional<Duration> longest_gap;
};

// One target of a request's chain. It plans the attempts there, and passes what they teach on to the state
// that all requests share.
class Target {
 public:
  Target(const Request& request, Payload& payload, std::size_t index, Time now);

  const policy::Target& where() const { return request_.chain.targets[index_]; }
  const config::Policy& policy() const { return request_.policies[index_]; }
  const config::Provider& settings() const { return request_.setup().settings.providers[where().provider]; }
  const Upstream& upstream() const { return request_.setup().upstreams[where().provider]; }
  const std::shared_ptr<state::TargetState>& state() const { return state_; }
  const std::shared_ptr<state::RatePacer>& pacer() const { return pacer_; }  // of the quota that it draws on

  // False if its circuit is open and it `may_bypass`.
  bool admit(bool may_bypass, Time now);
  std::int64_t estimated_tokens() const;  // that a call counts for in a rate limit
  // `turns` are added to the conversation: a repair turn, or the request to go on.
  Plan plan(const policy::AttemptSpec& spec, std::optional<dialect::Changes::Repair> turns, Time now);

  policy::BudgetAnswer spend_retry(Time now);
  std::optional<Duration> hedge_delay(policy::Silence silence);
  Duration patience_before_diverting(policy::Silence silence, Time now);

  // It has taken the request: it has begun or finished an answer, good or bad.
  void on_taken(const Plan& plan, Time now);
  void on_reply(const Plan& plan, const SilenceTimes& silences, bool good, Time now);
  // It failed before a reply could be judged. Fills in what can be done about that.
  void on_failure(const Plan& plan, const Failure& failure, Remedy remedy, policy::FailedAttempt& failed,
                  Time now);
  void feed_circuit(const Failure& failure, policy::FailedAttempt& failed, Time now);
  bool is_busy(Time now) const;  // as policy::FailedAttempt has it
  // Gives whether this request had been rate limited here before.
  bool note_rate_limited() { return std::exchange(rate_limited_, true); }
  // A call was given up for another target's answer.
  void on_diverted(policy::Silence silence, Duration length);

 private:
  bool streams(const policy::AttemptSpec& spec) const;
  void plan_nonce(Plan& plan);
  bool has_other_key(const Plan& plan, const Failure& failure, Time now);
  state::Silences& silences(state::TargetFacts& facts, policy::Silence silence);
  std::size_t schema_hash();
  std::size_t lesson_key() const;
  std::size_t raised_limit_key();

  const Request& request_;
  Payload& payload_;
  std::size_t index_;
  std::shared_ptr<state::TargetState> state_;
  std::shared_ptr<state::RatePacer> pacer_;
  dialect::Id dialect_;
  dialect::Quirks quirks_;
  SchemaForms forms_;
  dialect::Thinking thinking_;
  std::optional<std::size_t> schema_hash_;
  std::string nonce_;
  bool starts_raised_ = false;

  std::optional<std::size_t> next_key_;
  std::size_t keys_spent_ = 0;
  std::vector<Time> retries_spent_;
  bool counted_ = false;  // as a first attempt, in the retry budget
  bool rate_limited_ = false;
  enum class Corrections { none, about_model, about_request } corrections_ = Corrections::none;
};

bool is_up(const Request& request, std::size_t target, Time now);

}  // namespace backstop::gateway
