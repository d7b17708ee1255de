// Whatever a capture file holds, what is found in it are whole lines of the request that was asked for.
#include <fmt/format.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "backstop/core/json.hpp"
#include "backstop/observe/captured.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-naming)
  using namespace backstop;
  static const std::string file = fmt::format("/proc/self/fd/{}", memfd_create("capture", 0));
  std::ofstream(file) << std::string_view(reinterpret_cast<const char*>(data), size);
  const auto found = observe::find_captured(file, "a");
  if (!found) return 0;
  json::Document document;
  for (const std::string& line : found->attempts) {
    if (!document.parse(line) || document.root()["id"].str() != "a") std::abort();
  }
  return 0;
}
