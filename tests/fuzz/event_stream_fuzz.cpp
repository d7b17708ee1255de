// Bedrock's event stream gives the same frames wherever reads end. The input is also sealed into a message
// with good checksums, which a fuzzer would never find, so that its headers are reached.
#include <zlib.h>

#include <cstdint>
#include <cstdlib>

#include "backstop/dialect/dialect.hpp"
#include "frames_seen.hpp"

namespace {

std::string frames_in(std::string_view bytes, std::size_t read_size) {
  const auto reader = backstop::dialect::provider_dialect(backstop::dialect::Id::bedrock).make_frame_reader();
  return backstop::fuzz::frames_seen(*reader, bytes, read_size);
}

void append_number(std::string& bytes, std::size_t number) {
  for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(number >> shift);
}

void append_crc(std::string& bytes) {
  append_number(bytes, crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size < 2) return 0;
  const std::string_view content(reinterpret_cast<const char*>(data) + 2, size - 2);
  std::string message;
  append_number(message, content.size() + 16);
  append_number(message, data[0]);
  append_crc(message);
  append_crc(message.append(content));
  const std::string bytes = (message + message).append(content);
  if (frames_in(bytes, data[1] + 1U) != frames_in(bytes, bytes.size())) std::abort();
  return 0;
}
