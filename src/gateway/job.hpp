#pragma once

#include <mutex>

#include "backstop/gateway/gateway.hpp"
#include "backstop/policy/overrides.hpp"
#include "backstop/policy/routing.hpp"

namespace backstop::gateway {

// A caller's request, read and routed. Its views point into it, so it stays where it is.
struct Job {
  Job(Context given_context, Caller given_caller);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  // `http` must last as long as the request is worked on.
  std::optional<Rejection> read_head(const net::Request& http);
  std::optional<Rejection> read_body(std::string body);  // on any thread

  const Setup& setup() const { return *context.setup; }
  const dialect::CallerDialect& dialect() const { return dialect::caller_dialect(caller.endpoint.dialect); }
  bool generates() const { return caller.endpoint.operation == dialect::Operation::generate; }
  const policy::Overrides& overrides() const { return overrides_; }
  void redact(std::string& text) const { setup().redact(text, sent_callers_key ? caller.provider_key : ""); }

  std::optional<Rejection> route();  // by request.model

  net::Response error_response(const dialect::ErrorReply& error) const;
  // Each of these logs the request, which can be done once.
  void log(int status);
  net::Response reject(const Rejection& rejection);
  void reject(net::Exchange& exchange, const Rejection& rejection);

  // Built on first need, once for all targets.
  const Result<dialect::Conversation>& conversation();

  Context context;
  Caller caller;  // its reply_headers include the request id
  Time start = Clock::now();
  observe::RequestRecord record;

  const net::Request* head = nullptr;
  json::Document document;
  dialect::RequestView request;
  policy::Chain chain;
  std::vector<config::Policy> policies;  // of each stop, with the request's overrides
  std::shared_ptr<const schema::Schema> response_schema;
  std::vector<std::shared_ptr<const schema::Schema>> tool_schemas;  // null for a tool that has none
  bool sent_callers_key = false;
  bool from_vercel_sdk = false;

 private:
  std::optional<Rejection> parse(std::string body);
  std::optional<Rejection> compile_schemas();

  policy::Overrides overrides_;

  std::once_flag conversation_read_;
  std::optional<Result<dialect::Conversation>> conversation_;
};

inline constexpr int caller_hung_up = 499;  // the status in the log, as nginx has it

// The type of provider that the caller's SDK was made for.
config::ProviderType own_type(const dialect::Endpoint& endpoint);

bool may_use(const config::Client* client, std::string_view route);

}  // namespace backstop::gateway
