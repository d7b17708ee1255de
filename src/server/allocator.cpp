#include "server/allocator.hpp"

#ifdef BACKSTOP_MIMALLOC
#include <mimalloc.h>

#include <new>

// Debian's mimalloc is compiled as C, so its own operator new aborts where it should throw.
// NOLINTBEGIN(misc-new-delete-overloads,cert-dcl54-cpp): its operator delete is right
void* operator new(std::size_t size) {
  void* block = mi_malloc(size);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void* operator new(std::size_t size, std::align_val_t alignment) {
  void* block = mi_malloc_aligned(size, static_cast<std::size_t>(alignment));
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void* operator new[](std::size_t size) { return operator new(size); }
// NOLINTEND(misc-new-delete-overloads,cert-dcl54-cpp)
#endif

namespace backstop::server {

void release_free_memory() {
#ifdef BACKSTOP_MIMALLOC
  mi_collect(true);
#endif
}

}  // namespace backstop::server
