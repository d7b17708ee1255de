#pragma once

#include "backstop/dialect/restoration.hpp"
#include "backstop/inspect/inspect.hpp"
#include "backstop/policy/attempt_spec.hpp"
#include "gateway/target/schema_forms.hpp"

namespace backstop::gateway {

// What one attempt sends, and what its reply is held to. Each is made afresh from the original request.
// Target::plan() begins it; the functions below need nothing else, and may run on any thread.
struct Plan {
  policy::AttemptSpec spec;
  dialect::Id dialect;  // the provider's
  bool native = false;  // the caller's own bytes are sent, with edits
  std::size_t key = 0;
  SchemaForms forms;
  dialect::Changes changes;
  inspect::Expectation expectation;
  std::int64_t thinking_budget = 0;
  std::int64_t tokens_sent_on = 0;  // to the caller, by the attempts that this one resumes

  // Set by complete_plan(), after which the plan points into itself and must not move.
  bool live = false;  // output goes to the caller as it comes
  bool limit_can_rise = false;
  dialect::Restoration restoration;
  dialect::Adjustments adjustments;
};

// Chooses the schemas' forms and the token limit.
void complete_plan(Plan& plan, const Request& request, const Payload& payload);

// An error says why the target cannot honour the request. Unless it `may_borrow`, the body is whole.
Result<dialect::AuxiliaryCall> write_generation_body(const Plan& plan, const Request& request,
                                                     Payload& payload, bool may_borrow);

// A different request that may pass where the provider refused this one. At most one is set.
struct Remedy {
  std::optional<dialect::Correction> correction;
  std::optional<SchemaForms> plainer_forms;
};
Remedy find_remedy(const Plan& plan, const Failure& refusal, const Request& request, Payload& payload);

}  // namespace backstop::gateway
