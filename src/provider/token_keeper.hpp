#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "backstop/core/failure.hpp"
#include "backstop/core/result.hpp"
#include "backstop/net/loop.hpp"

namespace backstop::provider {

struct Token {
  std::string value;
  Duration lifetime{};
  // From AWS, where `value` is the session token.
  std::string access_key_id;
  std::string secret_access_key;
};
using OnToken = std::function<void(Result<Token, Failure>)>;
// Gets a new token, and reports once, on the loop's thread; possibly before it returns.
using TokenSource = std::function<void(net::Loop&, OnToken)>;

// Holds one token for all callers and threads, and has at most one request for a new one under way.
class TokenKeeper : public std::enable_shared_from_this<TokenKeeper> {
 public:
  using Waiter = std::function<void(std::optional<Failure>)>;

  explicit TokenKeeper(TokenSource source, std::function<Time()> now = Clock::now)
      : source_(std::move(source)), now_(std::move(now)) {}

  // These do what Provider's functions of the same names promise.
  bool ready(net::Loop& loop);
  void when_ready(net::Loop& loop, Waiter done);
  void renew();
  void redact(std::string& text) const;

  // The newest token; null before the first.
  std::shared_ptr<const Token> current() const;

 private:
  void fetch(net::Loop& loop);
  void finish(const Result<Token, Failure>& result);

  const TokenSource source_;
  const std::function<Time()> now_;

  mutable std::mutex mutex_;
  std::deque<std::shared_ptr<const Token>>
      recent_;  // newest first; a slow call can still echo an earlier one
  Time renew_at_ = Time::min();
  Time expires_at_ = Time::min();
  Time trusted_until_ = Time::min();
  bool fetching_ = false;
  std::vector<std::pair<net::Loop*, Waiter>> waiters_;
};

}  // namespace backstop::provider
