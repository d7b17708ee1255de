#include "observe/books.hpp"

#include <algorithm>

namespace backstop::observe {

void Books::share_memory_among(std::size_t clients) {
  constexpr std::size_t in_all = 3 * most_recent_bytes_each;
  constexpr std::size_t least_each = 128 * 1024;
  const std::lock_guard lock(mutex_);
  recent_bytes_each_ =
      std::clamp(in_all / std::max<std::size_t>(clients, 1), least_each, most_recent_bytes_each);
}

void Books::add(const RequestRecord& request, std::string_view line, Duration uptime) {
  const Ending ending = ending_of(request);
  const std::lock_guard lock(mutex_);
  const auto known = clients_.find(request.client);
  ClientBooks& books = known != clients_.end() ? known->second : clients_[std::string(request.client)];
  books.ledger.add(request, uptime);
  books.seconds.add(uptime, ending, request.duration);
  books.minutes.add(uptime, ending, request.duration);
  books.recent.add(ending, uptime, line, recent_bytes_each_);
}

ByName<Ledger> Books::ledgers(const Viewer& viewer) const {
  ByName<Ledger> copies;
  const std::lock_guard lock(mutex_);
  for (const auto& [client, books] : clients_) {
    if (viewer.sees(client)) copies.emplace(client, books.ledger);
  }
  return copies;
}

RecentPast Books::recent_past(const Viewer& viewer) const {
  RecentPast past;
  const std::lock_guard lock(mutex_);
  for (const auto& [client, books] : clients_) {
    if (!viewer.sees(client)) continue;
    past.seconds += books.seconds;
    past.minutes += books.minutes;
  }
  const auto stores = recent_requests(viewer);
  past.lines = RecentRequests::newest_first(stores);
  past.kept = RecentRequests::kept(stores);
  return past;
}

std::optional<std::string> Books::find(const Viewer& viewer, std::string_view id) const {
  const std::lock_guard lock(mutex_);
  return RecentRequests::find(recent_requests(viewer), id);
}

std::vector<const RecentRequests*> Books::recent_requests(const Viewer& viewer) const {
  std::vector<const RecentRequests*> stores;
  for (const auto& [client, books] : clients_) {
    if (viewer.sees(client)) stores.push_back(&books.recent);
  }
  return stores;
}

}  // namespace backstop::observe
