#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "backstop/observe/observer.hpp"
#include "observe/ledger.hpp"
#include "observe/recent.hpp"
#include "observe/series.hpp"

namespace backstop::observe {

// What /stats shows of the recent past.
struct RecentPast {
  Series seconds{std::chrono::seconds(1)};
  Series minutes{std::chrono::minutes(1)};
  std::vector<std::string> lines;
  std::array<RecentRequests::Kept, RecentRequests::group_names.size()> kept;
};

// All that is remembered of requests. Each client's is kept apart, so that one can be shown without a trace
// of the others. Readers get copies, so that requests do not wait while a report is written.
class Books {
 public:
  void share_memory_among(std::size_t clients);
  void add(const RequestRecord& request, std::string_view line, Duration uptime);

  ByName<Ledger> ledgers(const Viewer& viewer) const;  // by client; "" has the requests without one
  RecentPast recent_past(const Viewer& viewer) const;
  std::optional<std::string> find(const Viewer& viewer, std::string_view id) const;

 private:
  struct ClientBooks {
    Ledger ledger;
    Series seconds{std::chrono::seconds(1)};
    Series minutes{std::chrono::minutes(1)};
    RecentRequests recent;
  };
  std::vector<const RecentRequests*> recent_requests(const Viewer& viewer) const;

  static constexpr std::size_t most_recent_bytes_each = 8 * 1024 * 1024;
  mutable std::mutex mutex_;
  ByName<ClientBooks> clients_;
  std::size_t recent_bytes_each_ = most_recent_bytes_each;
};

}  // namespace backstop::observe
