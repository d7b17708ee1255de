#pragma once

#include <ctime>
#include <map>
#include <mutex>
#include <string>

#include "backstop/config/settings.hpp"
#include "backstop/net/client.hpp"
#include "provider/token_keeper.hpp"

namespace backstop::provider {

// AWS Signature Version 4, for JSON calls to Bedrock that have no query. Safe to share between threads.
class Sigv4 {
 public:
  Sigv4(const config::Provider& settings, const net::Origin& origin);

  // Adds the date, the session token and the signature to the request's headers.
  void sign(net::Outgoing& request, std::string_view body_digest, const Token& credentials,
            std::time_t now) const;

 private:
  std::string key_for(std::string_view day, const std::string& secret) const;

  std::string region_;
  std::map<std::string, std::string, std::less<>> fixed_headers_;  // those that are signed, in canonical form

  mutable std::mutex mutex_;
  mutable std::string key_day_;
  mutable std::string key_secret_;
  mutable std::string key_;
};

}  // namespace backstop::provider
