#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "backstop/core/result.hpp"

namespace backstop::config {

struct Url {
  bool tls = false;
  std::string host;  // in lower case, without brackets
  std::uint16_t port = 0;
  std::string path;         // as written; may be empty
  std::string query;        // as written, without the question mark
  std::string credentials;  // user:password, decoded
};

// Reads an http or https URL. An error never quotes it, since it can hold a password.
Result<Url> parse_url(std::string_view text);

// Reads the address of an HTTP proxy, whose scheme is often left out.
Result<Url> parse_proxy_url(std::string_view text);

// Whether `host` is localhost or a loopback address.
bool is_loopback_host(const std::string& host);

}  // namespace backstop::config
