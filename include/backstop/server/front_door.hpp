#pragma once

#include <atomic>
#include <functional>

#include "backstop/gateway/gateway.hpp"

namespace backstop::server {

// What the front doors of all threads need to know of the whole process.
struct Status {
  std::atomic<bool> draining = false;
  std::atomic<bool> closed = false;  // to new requests, later in the drain
  const net::Listener* listener = nullptr;
};

// One thread's endpoints: it admits a request, answers the operations paths and hands the rest to the
// gateway.
class FrontDoor final : public net::Service {
 public:
  FrontDoor(gateway::Context context, const Status& status) : context_(std::move(context)), status_(status) {}

  void use(std::shared_ptr<const gateway::Setup> setup) { context_.setup = std::move(setup); }

  void serve(net::Exchange& exchange) override;
  bool is_probe(const net::Request& head) const override;
  std::optional<net::Response> screen(const net::Request& head) override;
  net::Response refuse(const net::Request& head, int status, std::string_view reason) override;
  net::ServerLimits limits() const override;

 private:
  const config::Settings& settings() const { return context_.setup->settings; }
  std::optional<net::Response> operations_reply(const net::Request& request) const;
  std::optional<net::Response> figures_reply(const net::Request& request) const;
  net::Response ask_for_key(const net::Request& request, const gateway::Rejection& rejection) const;
  net::Response turn_away(const net::Request& request, const gateway::Rejection& rejection) const;

  gateway::Context context_;
  const Status& status_;
};

}  // namespace backstop::server
