#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "backstop/config/settings.hpp"
#include "backstop/dialect/quirks.hpp"
#include "backstop/schema/schema.hpp"
#include "backstop/state/circuit.hpp"
#include "backstop/state/key_ring.hpp"
#include "backstop/state/retry_budget.hpp"

namespace backstop::state {

// A value that is only reached through its lock: `guarded.lock()->member`.
template <class T>
class Guarded {
 public:
  explicit Guarded(T value) : value_(std::move(value)) {}

  struct Access {
    std::scoped_lock<std::mutex> held;
    T& value;
    T* operator->() const { return &value; }
  };
  Access lock() { return {std::scoped_lock(mutex_), value_}; }

 private:
  std::mutex mutex_;
  T value_;
};

// What has been learned about one model at one provider.
struct TargetFacts {
  Circuit circuit;
  dialect::Quirks quirks;
  // The plainer forms that it took after rejecting the first, by a hash of the schemas.
  std::unordered_map<std::size_t, schema::Profile> schema_forms;

  void remember_form(std::size_t schemas, schema::Profile form);
};
using TargetState = Guarded<TargetFacts>;

// What outlives a request about one provider. Safe to share between threads.
class ProviderState {
 public:
  explicit ProviderState(const config::Provider& provider);

  // Whether what was learned still holds after a reload.
  bool describes(const config::Provider& provider) const;

  std::shared_ptr<TargetState> target(const std::string& model);
  std::map<std::string, std::shared_ptr<TargetState>> targets();

  Guarded<KeyRing> keys;
  Guarded<RetryBudget> budget{{}};

 private:
  config::Provider provider_;
  Guarded<std::map<std::string, std::shared_ptr<TargetState>>> targets_{{}};
};

}  // namespace backstop::state
