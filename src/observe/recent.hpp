#pragma once

#include <array>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "observe/ending.hpp"

namespace backstop::observe {

// The log lines of one client's latest requests, within a number of bytes. Each group of endings has a share
// of its own, so that neither healthy traffic nor routine rescues push out a failure.
class RecentRequests {
 public:
  static constexpr std::array<std::string_view, 4> group_names{"first_try", "rescued", "failed", "rejected"};
  static constexpr std::size_t listed_of_each = 50;

  void add(Ending ending, Duration uptime, std::string_view line, std::size_t capacity);

  // The rest read those of several clients as one.
  using Several = std::span<const RecentRequests* const>;

  struct Kept {
    std::size_t requests = 0;
    Duration complete_since{};  // an uptime: none that ended after it has been forgotten
  };
  static std::array<Kept, group_names.size()> kept(Several stores);
  static std::vector<std::string> newest_first(Several stores);  // `listed_of_each` of each group
  // By Backstop's id, or else the latest with this trace id or x-request-id.
  static std::optional<std::string> find(Several stores, std::string_view id);

 private:
  struct Entry {
    Duration uptime{};
    std::string line;
  };
  struct Group {
    std::deque<Entry> entries;  // oldest first
    std::size_t bytes = 0;
    Duration complete_since{};
  };
  std::array<Group, group_names.size()> groups_;
};

}  // namespace backstop::observe
