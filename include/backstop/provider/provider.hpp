#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "backstop/config/load.hpp"
#include "backstop/core/failure.hpp"
#include "backstop/core/result.hpp"
#include "backstop/dialect/endpoint.hpp"
#include "backstop/net/client.hpp"

namespace backstop::provider {

// One call to a provider, before it has an address.
struct CallSpec {
  const dialect::Endpoint& endpoint;  // what the caller asked for
  const net::Request& caller;         // for the headers and query parameters that travel on; not its body
  dialect::Id dialect;                // that the body is in
  std::string_view model;
  bool stream = false;
  std::string_view verb;         // of a Gemini embedding or token count
  std::size_t key = 0;           // which of the provider's keys
  std::string_view caller_key;   // used only with `api_key: passthrough`
  std::string_view traceparent;  // sent in place of the caller's, unless empty
  std::string_view body_digest;  // from Provider::digest_of
};

// A provider's addresses and credentials. Safe to share between threads.
class Provider {
 public:
  // An error names what is wrong, such as a credentials file that cannot be read.
  static Result<std::shared_ptr<Provider>> make(const config::Provider& settings,
                                                const config::Environment& environment);
  virtual ~Provider() = default;

  // The dialect in which to call `model` for this caller and operation. Passing through needs no model.
  virtual dialect::Id dialect_for(const dialect::Endpoint& endpoint, std::string_view model = {},
                                  bool has_tools = false) const = 0;

  // Whether address() can be called now. Starts renewing a token that is near its end.
  virtual bool ready(net::Loop& loop) = 0;
  // Calls `done` on `loop`, never from inside this call, once it is ready or cannot become so.
  virtual void when_ready(net::Loop& loop, std::function<void(std::optional<Failure>)> done) = 0;
  // The provider refused the credential. True if a new one can be fetched, so another try is worthwhile.
  virtual bool renew() = 0;

  // What its signature needs of a body, if it signs. This reads the whole body, which address() never does.
  virtual std::string digest_of(std::string_view body) const = 0;
  // An error says why the call cannot be made, such as a model name that would leave the base path.
  virtual Result<net::Outgoing> address(const CallSpec& call, std::string body) const = 0;

  // Strikes the tokens that it fetched from `text`.
  virtual void redact(std::string& text) const = 0;
};

}  // namespace backstop::provider
