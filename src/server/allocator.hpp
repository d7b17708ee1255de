#pragma once

namespace backstop::server {

// Gives the calling thread's free memory back to the system.
void release_free_memory();

}  // namespace backstop::server
