#pragma once

#include <variant>

#include "backstop/limits/meter.hpp"

namespace backstop::limits {

class Account;
struct Payer;

// No request waits longer for a store that does not answer.
inline constexpr Duration longest_store_wait = std::chrono::milliseconds(35);

// What an account has left, for each of its limits.
struct Balance {
  OptionalAmounts limits;
  Amounts remaining{};
  std::chrono::sys_seconds budget_resets;
};

struct Admitted {};
struct Waiting {
  Time ask_again;
};
struct Refused {
  enum class Cause { used_up, held, no_store };
  Cause cause = Cause::used_up;
  Meter meter = concurrent;
  bool for_all_traffic = false;
  Balance balance;  // of the account that refused
  Duration retry_after{};
};
using Decision = std::variant<Admitted, Waiting, Refused>;

// One request's dealings with its accounts: its client's, and that of all traffic.
struct Admission {
  Demand demand;
  Time arrived;
  Duration patience{};  // for estimates in its way to settle

  // The rest is the ledger's.
  struct Entry {
    Account* account = nullptr;
    Amounts amounts{};
    bool is_waiting = false;
    bool is_held = false;
  };
  Time last_progress;  // when something was last settled in the account that it waits for
  std::int64_t last_remaining = -1;
  Payer* payer = nullptr;
  std::array<Entry, 2> entries;
};

}  // namespace backstop::limits
