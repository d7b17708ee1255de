// Server-sent events give the same frames wherever reads end. The first byte sets the size of a read.
#include <cstdint>
#include <cstdlib>

#include "backstop/core/frames.hpp"
#include "frames_seen.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using backstop::make_sse_reader;
  using backstop::fuzz::frames_seen;
  if (size < 2) return 0;
  const std::string_view bytes(reinterpret_cast<const char*>(data) + 1, size - 1);
  if (frames_seen(*make_sse_reader(), bytes, data[0] % 16 + 1U) !=
      frames_seen(*make_sse_reader(), bytes, bytes.size()))
    std::abort();
  return 0;
}
