#pragma once

namespace backstop::server {

void prepare_allocator();

// Gives the calling thread's free memory back to the system.
void release_free_memory();

}  // namespace backstop::server
