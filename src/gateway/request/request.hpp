#pragma once

#include "backstop/gateway/gateway.hpp"
#include "backstop/policy/overrides.hpp"
#include "backstop/policy/routing.hpp"

namespace backstop::gateway {

class Allowance;

// Who asks, and where the request goes. What it asks for is its Payload.
struct Request {
  Request(Context given_context, Caller given_caller);
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  // `http` must last as long as calls are made for the request.
  std::optional<Rejection> read_head(const net::Request& http);
  // Each finds the chain, and the policy of each target.
  std::optional<Rejection> route(std::string_view model, bool streams);
  std::optional<Rejection> route_to_own_provider();

  const Setup& setup() const { return *context.setup; }
  const dialect::CallerDialect& dialect() const { return dialect::caller_dialect(caller.endpoint.dialect); }
  dialect::Operation operation() const { return caller.endpoint.operation; }
  bool generates() const { return operation() == dialect::Operation::generate; }
  bool passes_through() const { return operation() == dialect::Operation::pass_through || asks_own_provider; }
  // Tells callers apart, also those that share a client key or have none but send keys of their own.
  std::size_t caller_hash() const;
  void redact(std::string& text) const { setup().redact(text, sent_callers_key ? caller.provider_key : ""); }

  Context context;
  Caller caller;
  Time start = Clock::now();
  net::Lease lease;  // for the body, and all that is made of it

  const net::Request* head = nullptr;
  policy::Overrides overrides;
  bool from_vercel_sdk = false;
  bool from_codex = false;

  policy::Chain chain;
  std::vector<config::Policy> policies;  // of each target, with the request's overrides
  Allowance* allowance = nullptr;        // where limits or budgets apply
  bool asks_own_provider = false;
  bool sent_callers_key = false;
};

inline constexpr std::size_t longest_model_name = 2048;  // a Bedrock ARN can be that long

// The type of provider that the caller's SDK was made for.
config::ProviderType own_type(const dialect::Endpoint& endpoint);

bool may_use(const config::Client* client, std::string_view route);

}  // namespace backstop::gateway
