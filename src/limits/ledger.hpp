#pragma once

#include "backstop/config/settings.hpp"
#include "backstop/limits/admission.hpp"
#include "limits/account.hpp"

namespace backstop::limits {

struct Payer {
  Account* account = nullptr;  // null for a client without limits of its own
  Estimator estimator;
};

// All the accounts of one replica, and the decision to let a request in. It takes no lock and does no I/O.
// Accounts stay when their client leaves the config, so that what was spent is still known if it returns.
class Ledger {
 public:
  explicit Ledger(std::string replica) : replica_(std::move(replica)) {}

  void configure(const config::Settings& settings);

  // `client` is empty where no key is needed. After Waiting, ask again with the same admission.
  Decision admit(std::string_view client, Admission& admission, Sharing sharing, Moment now);
  // Raises the hold to cover what was used and so many calls more. False if it cannot.
  bool cover(Admission& admission, const Usage& used, std::int64_t calls, Sharing sharing, Moment now);
  // Ends an admission, whatever became of it. A second call does nothing.
  void settle(Admission& admission, const Usage& usage, Moment now);

  static Balance balance_of(Account& account, Moment now);
  Account& all_traffic() { return all_traffic_; }
  Account* account_of(std::string_view client);  // null unless it has limits

  Account& account_named(const std::string& name);
  std::map<std::string, Account>& accounts() { return accounts_; }

 private:
  std::string replica_;
  std::map<std::string, Account> accounts_;  // by their name in the store
  Account& all_traffic_ = account_named("all");
  std::map<std::string, Payer, std::less<>> payers_;  // by client
  bool hard_budgets_ = false;
};

}  // namespace backstop::limits
