#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <utility>

#include "backstop/core/result.hpp"

namespace backstop::net {

// A share of the bytes in flight, given back when it is destroyed. Keep it beside the memory that it stands
// for. One thread at a time may use it.
class Lease {
 public:
  using Total = std::atomic<std::size_t>;

  Lease() = default;  // counts toward no limit
  Lease(std::shared_ptr<Total> total, std::size_t limit, std::size_t leeway = 0)
      : total_(std::move(total)), limit_(limit), leeway_(leeway) {}
  Lease(Lease&& other) noexcept
      : total_(std::move(other.total_)),
        limit_(other.limit_),
        leeway_(other.leeway_),
        size_(std::exchange(other.size_, 0)) {}
  Lease& operator=(Lease&& other) noexcept;
  ~Lease() { shrink(size_); }

  // An empty lease under the same limit, for memory that has another lifetime or thread.
  Lease sibling() const { return {total_, limit_, leeway_}; }
  void allow_past_limit(std::size_t bytes) { leeway_ = bytes; }

  std::size_t size() const { return size_; }
  // Each error says that there is no room, and leaves the lease as it was.
  std::optional<Error> check_room(std::size_t bytes) const;
  std::optional<Error> grow(std::size_t bytes);
  std::optional<Error> resize(std::size_t bytes);
  void overdraw(std::size_t bytes);  // for memory that is taken already, room or not
  void shrink(std::size_t bytes);    // by at most its size

 private:
  std::shared_ptr<Total> total_;
  std::size_t limit_ = 0;
  std::size_t leeway_ = 0;
  std::size_t size_ = 0;
};

}  // namespace backstop::net
