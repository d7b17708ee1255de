#include "backstop/schema/work_limit.hpp"

#include <algorithm>
#include <utility>

#include "schema/budget.hpp"

namespace backstop::schema {
namespace {

constexpr std::int64_t units_between_polls = 100'000;

constinit thread_local WorkLimit current_limit;

// Puts a limit in force on this thread for as long as it lives.
class LimitScope {
 public:
  explicit LimitScope(WorkLimit limit)
      : outer_limit_(std::exchange(current_limit, limit)), outer_units_(std::exchange(units_until_poll, 0)) {}
  LimitScope(const LimitScope&) = delete;
  LimitScope& operator=(const LimitScope&) = delete;
  ~LimitScope() {
    current_limit = outer_limit_;
    units_until_poll = outer_units_;
  }

 private:
  WorkLimit outer_limit_;
  std::int64_t outer_units_;
};

}  // namespace

void poll_work_limit() {
  current_limit.units += std::exchange(units_until_poll, 0);  // takes off the overdraft
  const bool cancelled = current_limit.cancelled != nullptr && current_limit.cancelled->load();
  if (cancelled || current_limit.units < 0) throw Interrupted();
  units_until_poll = std::min(units_between_polls, current_limit.units);
  current_limit.units -= units_until_poll;
}

bool run_within(WorkLimit limit, const std::function<void()>& task) {
  const LimitScope scope(limit);
  try {
    task();
  } catch (const Interrupted&) {
    return false;
  }
  return true;
}

}  // namespace backstop::schema
