#include "observe/path_counts.hpp"

#include <algorithm>
#include <tuple>

namespace backstop::observe {
namespace {

constexpr std::size_t max_shown_paths = 10;
constexpr std::uint64_t fewest_violations_to_blame = 3;

}  // namespace

// The Space-Saving algorithm: a frequent path gets in and stays, however many rare ones came before it.
void PathCounts::add(std::string_view path, std::uint64_t count) {
  total_ += count;
  if (const auto known = std::ranges::find(entries_, path, &Entry::path); known != entries_.end()) {
    known->count += count;
  } else if (entries_.size() < max_tracked) {
    entries_.push_back({std::string(path), count});
  } else {
    const auto weight = [](const Entry& entry) { return entry.count + entry.inherited; };
    Entry& lightest = *std::ranges::min_element(entries_, {}, weight);
    lightest = {std::string(path), count, weight(lightest)};
  }
}

PathCounts& PathCounts::operator+=(const PathCounts& other) {
  const std::uint64_t total = total_ + other.total_;
  // The rest could hardly reach the top, and would make a sum of many cells slow.
  for (const Entry& entry : other.most_frequent(3 * max_shown_paths)) add(entry.path, entry.count);
  total_ = total;
  return *this;
}

std::vector<PathCounts::Entry> PathCounts::top() const { return most_frequent(max_shown_paths); }

std::vector<PathCounts::Entry> PathCounts::most_frequent(std::size_t count) const {
  std::vector<Entry> sorted(std::min(entries_.size(), count));
  std::ranges::partial_sort_copy(entries_, sorted, [](const Entry& a, const Entry& b) {
    return std::tie(b.count, a.path) < std::tie(a.count, b.path);
  });
  return sorted;
}

std::optional<PathCounts::Entry> PathCounts::dominant() const {
  for (const Entry& entry : entries_) {
    if (entry.count >= fewest_violations_to_blame && 2 * entry.count > total_) return entry;
  }
  return std::nullopt;
}

}  // namespace backstop::observe
