#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace backstop::observe {

// The schema paths that fail most, in bounded memory. Once there are too many to keep, counts are lower
// bounds.
class PathCounts {
 public:
  static constexpr std::size_t max_tracked = 256;
  struct Entry {
    std::string path;
    std::uint64_t count = 0;
    std::uint64_t inherited = 0;  // the weight of the entry it replaced
  };
  void add(std::string_view path, std::uint64_t count = 1);
  PathCounts& operator+=(const PathCounts& other);

  std::uint64_t total() const { return total_; }
  std::vector<Entry> top() const;
  // The field that causes most violations, once there are enough to tell.
  std::optional<Entry> dominant() const;

 private:
  std::vector<Entry> most_frequent(std::size_t count) const;

  std::vector<Entry> entries_;
  std::uint64_t total_ = 0;
};

}  // namespace backstop::observe
