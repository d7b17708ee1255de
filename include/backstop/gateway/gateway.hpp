#pragma once

#include "backstop/dialect/dialect.hpp"
#include "backstop/dialect/endpoint.hpp"
#include "backstop/gateway/setup.hpp"
#include "backstop/net/server.hpp"
#include "backstop/observe/observer.hpp"
#include "backstop/state/schema_cache.hpp"

namespace backstop::gateway {

struct Context {
  std::shared_ptr<const Setup> setup;
  state::SchemaCache* schemas = nullptr;
  observe::Observer* observer = nullptr;
};

// Who is asking, and for what.
struct Caller {
  dialect::Endpoint endpoint;
  const config::Client* client = nullptr;  // null where no keys are configured
  std::string provider_key;                // a credential that is not one of Backstop's own
  std::string reply_headers;               // lines for every reply
};

// Answers a request to one of the dialects' endpoints, now or later.
void handle(const Context& context, net::Exchange& exchange, Caller caller);

// Why a request reaches no provider.
struct Rejection {
  int status = 400;
  std::string_view code = "invalid_request";  // a literal
  std::string message;
  std::string param;
  std::optional<Duration> retry_after;  // where it will pass with time
};

// Logs a request that is turned away before handle(), and gives its reply in the caller's dialect.
net::Response reject(const Context& context, const Caller& caller, const Rejection& rejection);

}  // namespace backstop::gateway
