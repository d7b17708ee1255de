#pragma once

#include <cstddef>

namespace backstop::server {

// The CPUs that the process may use: its affinity, or its container's quota if that is less.
std::size_t usable_cpus();

// Sets the descriptor limit and SIGPIPE as a server needs them.
void prepare_process();

}  // namespace backstop::server
