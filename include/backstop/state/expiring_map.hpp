#pragma once

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "backstop/core/time.hpp"

namespace backstop::state {

// Values by a hash, each until a time. Callers choose the keys, so there is a bound on their number.
template <class Value, std::size_t most>
class ExpiringMap {
 public:
  bool empty() const { return entries_.empty(); }

  Value* find(std::size_t key, Time now) {
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    if (now < found->second.until) return &found->second.value;
    entries_.erase(found);
    return nullptr;
  }

  void set(std::size_t key, Value value, Time until) {
    if (entries_.size() >= most && !entries_.contains(key)) make_room();
    entries_.insert_or_assign(key, Entry{std::move(value), until});
  }

  void erase(std::size_t key) { entries_.erase(key); }

 private:
  struct Entry {
    Value value;
    Time until;
  };

  // Drops the quarter that would expire first, so that a flood of keys does not pay for a scan each.
  void make_room() {
    std::vector<Time> ends;
    ends.reserve(entries_.size());
    for (const auto& [key, entry] : entries_) ends.push_back(entry.until);
    const auto cut = ends.begin() + std::ssize(ends) / 4;
    std::ranges::nth_element(ends, cut);
    std::erase_if(entries_, [&](const auto& item) { return item.second.until <= *cut; });
  }

  std::unordered_map<std::size_t, Entry> entries_;
};

}  // namespace backstop::state
