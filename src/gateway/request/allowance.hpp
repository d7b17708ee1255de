#pragma once

#include "gateway/request/payload.hpp"

namespace backstop::gateway {

// A request's hold on its limits and budgets, from before its first attempt until it is settled.
class Allowance {
 public:
  // Whether any limit or budget applies to the request.
  static bool is_needed(const Request& request);

  // `request` is routed, and outlives this.
  Allowance(net::Loop& loop, Request& request) : request_(request), timer_(loop) { request.allowance = this; }
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;
  ~Allowance();

  // `answer` may be called before this returns. `owner` owns the allowance.
  using Answer = std::function<void(const std::optional<Rejection>& refused)>;
  void ask(const Payload& payload, std::weak_ptr<void> owner, Answer answer);
  std::string headers() const;  // what was left at the time of the answer

  // Before each call, a retry's, hedge's or part's too. False if a hard budget has no room for it.
  bool cover_call(const observe::RequestRecord& record);

  // Charges all the record's attempts, or stops waiting.
  void settle(const observe::RequestRecord& record);

 private:
  std::optional<Rejection> measure(const Payload& payload);
  void try_admission();

  const Request& request_;
  limits::Admission admission_;
  limits::Limiter::Balances balances_;
  std::int64_t calls_covered_ = 0;
  bool is_open_ = false;  // held or waiting
  net::Timer timer_;
  std::weak_ptr<void> owner_;
  Answer answer_;
};

}  // namespace backstop::gateway
