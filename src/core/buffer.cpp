#include "backstop/core/buffer.hpp"

#include <sys/mman.h>

#include <memory>

namespace backstop {

void make_room(std::string& buffer, std::size_t capacity) {
  if (buffer.capacity() >= capacity) return;
  buffer.reserve(capacity);
  // The allocator takes so large a block fresh from the kernel, where small pages cost more than parsing it.
  constexpr std::size_t huge_page = 2 * 1024 * 1024;
  void* start = buffer.data();
  if (capacity >= 8 * huge_page && std::align(huge_page, huge_page, start, capacity) != nullptr) {
    madvise(start, capacity - capacity % huge_page, MADV_HUGEPAGE);
  }
}

}  // namespace backstop
