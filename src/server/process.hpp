#pragma once

#include <cstddef>

namespace backstop::server {

// One for each CPU that the affinity and the container's quota allow, as far as `ulimit` leaves memory.
std::size_t default_threads();

// How many bytes of bodies the memory that the process may use can hold, with all that is made of them.
std::size_t room_for_bodies();

// How many callers the descriptors suffice for, each with its call to a provider.
std::size_t room_for_connections();

// Sets the descriptor limit and SIGPIPE as a server needs them.
void prepare_process();

}  // namespace backstop::server
