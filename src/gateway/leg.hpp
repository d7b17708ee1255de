#pragma once

#include "backstop/inspect/inspect.hpp"
#include "backstop/policy/course.hpp"
#include "gateway/job.hpp"
#include "gateway/schema_forms.hpp"

namespace backstop::gateway {

// One attempt, decided in full.
struct Plan {
  policy::Step step;
  dialect::Changes changes;
  inspect::Expectation expectation;
  bool live = false;  // output goes to the caller as it comes
  bool limit_can_rise = false;
  std::size_t key = 0;
};

// A request's stay at one target: it plans each attempt there afresh from the original request, and keeps
// what they teach.
class Leg {
 public:
  Leg(Job& job, std::size_t stop);

  std::size_t stop() const { return stop_; }
  const config::Policy& policy() const { return job_.policies[stop_]; }
  const config::Provider& settings() const { return job_.setup().settings.providers[where().provider]; }
  provider::Provider& provider() const { return *upstream_.provider; }
  dialect::Id dialect() const { return dialect_; }
  bool native() const { return dialect_ == job_.caller.endpoint.dialect; }
  dialect::AuxiliaryTarget auxiliary_target(const Plan& plan) const;

  bool admit(Time now) { return state_->lock()->circuit.admit(now, policy().breaker); }
  bool within_budget(Time now) const;
  // When the retry is decided, not when it starts: all that back off together would find the budget unspent.
  void charge_for(const policy::Step& step, Time now) const;

  // `calls_only`: the caller already has the text.
  Plan plan(const policy::Step& step, const std::optional<dialect::Changes::Repair>& repair, bool calls_only,
            Time now);
  // An error says why this target cannot honour the request. Unless it `may_borrow`, the body is whole.
  Result<dialect::AuxiliaryCall> body_for(const Plan& plan, bool may_borrow = false) const;  // on any thread
  Result<net::Outgoing> address(const Plan& plan, dialect::AuxiliaryCall call) const;

  void on_answer();  // the target is alive, and took the request
  // The target failed before any reply could be judged. Fills in what can be done about that.
  void learn(const Plan& plan, Failure& failure, policy::Setback& setback, Time now);

 private:
  const policy::Stop& where() const { return job_.chain.stops[stop_]; }
  void plan_schemas(Plan& plan) const;
  void plan_nonce(Plan& plan);
  void plan_stream(Plan& plan) const;

  void feed_circuit(const Failure& failure, policy::Setback& setback, Time now);
  bool has_other_key(const Plan& plan, const Failure& failure, Time now);

  Job& job_;
  std::size_t stop_;
  const Upstream& upstream_;
  std::shared_ptr<state::TargetState> state_;
  dialect::Id dialect_;
  dialect::Quirks quirks_;
  SchemaForms forms_;
  std::string nonce_;
  std::size_t keys_spent_ = 0;
  bool counted_ = false;  // as a first attempt, in the retry budget
  bool fed_circuit_ = false;
  bool has_own_quirks_ = false;
};

}  // namespace backstop::gateway
