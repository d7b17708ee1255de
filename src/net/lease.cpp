#include "backstop/net/lease.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace backstop::net {

Lease& Lease::operator=(Lease&& other) noexcept {
  shrink(size_);
  total_ = std::move(other.total_);
  limit_ = other.limit_;
  leeway_ = other.leeway_;
  size_ = std::exchange(other.size_, 0);
  return *this;
}

std::optional<Error> Lease::check_room(std::size_t bytes) const {
  if (!total_ || bytes == 0 || *total_ + bytes <= limit_ + leeway_) return std::nullopt;
  return Error{fmt::format("The requests in flight would pass the limit of {} bytes.", limit_)};
}

std::optional<Error> Lease::grow(std::size_t bytes) {
  if (auto full = check_room(bytes)) return full;
  overdraw(bytes);
  return std::nullopt;
}

void Lease::overdraw(std::size_t bytes) {
  if (total_) *total_ += bytes;
  size_ += bytes;
}

std::optional<Error> Lease::resize(std::size_t bytes) {
  if (bytes > size_) return grow(bytes - size_);
  shrink(size_ - bytes);
  return std::nullopt;
}

void Lease::shrink(std::size_t bytes) {
  bytes = std::min(bytes, size_);
  if (total_ && bytes > 0) *total_ -= bytes;
  size_ -= bytes;
}

}  // namespace backstop::net
