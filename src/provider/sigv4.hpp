#pragma once

#include <ctime>
#include <mutex>
#include <string>

#include "backstop/config/settings.hpp"
#include "backstop/net/client.hpp"

namespace backstop::provider {

// AWS Signature Version 4, for JSON calls to Bedrock that have no query. Safe to share between threads.
class Sigv4 {
 public:
  Sigv4(const config::Provider& settings, const net::Origin& origin);

  // Adds the date, the session token and the signature to the request's headers.
  void sign(net::Outgoing& request, std::time_t now) const;

 private:
  std::string key_for(std::string_view day) const;

  config::Aws aws_;
  std::string headers_before_date_;  // in canonical form; the date is the only one that changes
  std::string headers_after_date_;
  std::string signed_names_;

  mutable std::mutex mutex_;
  mutable std::string key_day_;
  mutable std::string key_;
};

}  // namespace backstop::provider
