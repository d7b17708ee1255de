#include "observe/recent.hpp"

#include <algorithm>
#include <cstring>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"

namespace backstop::observe {
namespace {

constexpr std::array<std::size_t, RecentRequests::group_names.size()> sixteenths_of_capacity{3, 4, 8, 1};

std::size_t group_of(Ending ending) {
  if (ending == Ending::first_try) return 0;
  if (is_rescue(ending)) return 1;
  return ending == Ending::rejected ? 3 : 2;
}

// Several times as fast as std::string_view::find, which stops at each first letter.
bool line_has(std::string_view line, std::string_view part) {
  return ::memmem(line.data(), line.size(), part.data(), part.size()) != nullptr;
}

}  // namespace

void RecentRequests::add(Ending ending, Duration uptime, std::string_view line, std::size_t capacity) {
  const std::size_t which = group_of(ending);
  Group& group = groups_[which];
  group.entries.push_back({.uptime = uptime, .line = std::string(line)});
  group.bytes += sizeof(Entry) + line.size();
  while (group.bytes > capacity / 16 * sixteenths_of_capacity[which] && group.entries.size() > 1) {
    group.bytes -= sizeof(Entry) + group.entries.front().line.size();
    group.complete_since = group.entries.front().uptime;
    group.entries.pop_front();
  }
}

auto RecentRequests::kept(Several stores) -> std::array<Kept, group_names.size()> {
  std::array<Kept, group_names.size()> sums;
  for (const RecentRequests* store : stores) {
    for (std::size_t at = 0; at < sums.size(); ++at) {
      sums[at].requests += store->groups_[at].entries.size();
      sums[at].complete_since = std::max(sums[at].complete_since, store->groups_[at].complete_since);
    }
  }
  return sums;
}

std::vector<std::string> RecentRequests::newest_first(Several stores) {
  std::vector<const Entry*> listed;
  for (std::size_t at = 0; at < group_names.size(); ++at) {
    std::vector<const Entry*> candidates;
    for (const RecentRequests* store : stores) {
      const std::deque<Entry>& entries = store->groups_[at].entries;
      for (std::size_t back = 1; back <= std::min(listed_of_each, entries.size()); ++back)
        candidates.push_back(&entries[entries.size() - back]);
    }
    const auto last =
        candidates.begin() + static_cast<std::ptrdiff_t>(std::min(listed_of_each, candidates.size()));
    std::ranges::nth_element(candidates, last, std::greater(), &Entry::uptime);
    listed.insert(listed.end(), candidates.begin(), last);
  }
  std::ranges::sort(listed, std::greater(), &Entry::uptime);
  std::vector<std::string> lines;
  lines.reserve(listed.size());
  for (const Entry* entry : listed) lines.emplace_back(trim(entry->line));
  return lines;
}

// The lines are searched as text. Within a value every quote is escaped, so no value can pass for a key.
std::optional<std::string> RecentRequests::find(Several stores, std::string_view id) {
  const std::string any_id = "id\":" + json::quote(id);
  const std::string own_id = '"' + any_id;
  const Entry* latest = nullptr;
  for (const RecentRequests* store : stores) {
    for (const Group& group : store->groups_) {
      for (const Entry& entry : group.entries) {
        if (!line_has(entry.line, any_id)) continue;
        if (line_has(entry.line, own_id)) return entry.line;
        if (latest == nullptr || entry.uptime > latest->uptime) latest = &entry;
      }
    }
  }
  return latest != nullptr ? std::optional(latest->line) : std::nullopt;
}

}  // namespace backstop::observe
