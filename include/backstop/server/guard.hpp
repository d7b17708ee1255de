#pragma once

#include "backstop/gateway/gateway.hpp"

// Who may call. No I/O.
namespace backstop::server {

struct Identity {
  const config::Client* client = nullptr;
  std::string provider_key;  // the caller's credential, unless that is one of Backstop's own keys
};

// Looks for a key wherever an SDK puts one.
Identity identify(const config::Settings& settings, const net::Request& request);

// With keys configured, one is needed. Without, a web page must not be able to spend the user's credit.
std::optional<gateway::Rejection> admit(const config::Settings& settings, const net::Request& request);

// The header lines that let an allowed web page read a reply; empty for any other caller.
std::string cors_headers(const config::Settings& settings, const net::Request& request);

}  // namespace backstop::server
