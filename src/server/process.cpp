#include "server/process.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>

namespace backstop::server {
namespace {

// The machine's memory, or the limit of the process's control group or of one above it if that is less.
std::size_t usable_memory() {
  auto least = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_version_2 = line.starts_with("0::");
    if (!is_version_2 && line.find(":memory:") == std::string::npos) continue;
    const std::filesystem::path top = is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    // A container sees its own group at the top, whatever the line calls it.
    std::filesystem::path group;
    for (const auto& part : std::filesystem::path(line.substr(line.find(":/") + 1))) {
      group /= part;
      const char* file = is_version_2 ? "memory.max" : "memory.limit_in_bytes";
      if (std::size_t limit = 0; std::ifstream(top / group.relative_path() / file) >> limit)
        least = std::min(least, limit);
    }
  }
  return least;
}

// The lesser of `ulimit -v` and `ulimit -d`, which count what is reserved although it is never touched.
std::size_t reservable_memory() {
  rlim_t least = RLIM_INFINITY;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit cap{}; getrlimit(resource, &cap) == 0) least = std::min(least, cap.rlim_cur);
  }
  return least;
}

}  // namespace

std::size_t default_threads() {
  cpu_set_t allowed;
  std::size_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  std::size_t quota = 0;
  std::size_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cpus = std::min(cpus, (quota + period - 1) / period);
  }
  // A loop and its helper each reserve a stack and a heap, some 80 MB in all; most must be left for bodies.
  constexpr std::size_t memory_for_a_loop = 256 * 1024 * 1024;
  return std::max<std::size_t>(std::min(cpus, reservable_memory() / memory_for_a_loop), 1);
}

// A body is held beside the request made of it, and its parser reserves six times its size.
std::size_t room_for_bodies() { return std::min(usable_memory() / 5, reservable_memory() / 10); }

std::size_t room_for_connections() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  const rlim_t for_the_process = std::min<rlim_t>(descriptors.rlim_cur / 2, 64);
  return std::max<rlim_t>((descriptors.rlim_cur - for_the_process) / 2, 1);
}

void prepare_process() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
  std::signal(SIGPIPE, SIG_IGN);
}

}  // namespace backstop::server
