// AWS's binary event stream. A message is its length, the length of its headers, a CRC of those two, the
// headers, the payload, and a CRC of all before it. Numbers are big-endian.
#include <zlib.h>

#include <array>

#include "backstop/core/json_writer.hpp"
#include "dialect/bedrock/dialect.hpp"
#include "dialect/common/words.hpp"

namespace backstop::dialect::bedrock {
namespace {

constexpr std::size_t crc_size = 4;
constexpr std::size_t prelude_size = 12;
constexpr std::size_t largest_message = 32 * 1024 * 1024;

std::size_t big_endian(std::string_view bytes) {
  std::size_t number = 0;
  for (const char byte : bytes) number = number << 8U | static_cast<unsigned char>(byte);
  return number;
}

bool ends_in_its_crc(std::string_view bytes) {
  const std::size_t size = bytes.size() - crc_size;
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), size) == big_endian(bytes.substr(size));
}

struct MessageHeaders {
  std::string_view event;
  std::string_view error;  // the name of an exception, or an error's code
  std::string_view error_message;
};

std::optional<MessageHeaders> read_headers(std::string_view bytes) {
  // By type: true, false, byte, short, integer, long, bytes, string, timestamp, uuid. Two carry their length.
  constexpr std::array<std::size_t, 10> value_sizes{0, 0, 1, 2, 4, 8, 0, 0, 8, 16};
  bool whole = true;
  const auto take = [&](std::size_t count) {
    whole = whole && count <= bytes.size();
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(taken.size());
    return taken;
  };
  MessageHeaders headers;
  while (!bytes.empty()) {
    const std::string_view name = take(big_endian(take(1)));
    const std::size_t type = big_endian(take(1));
    if (type >= value_sizes.size()) return std::nullopt;
    const std::string_view value = take(type == 6 || type == 7 ? big_endian(take(2)) : value_sizes[type]);
    if (name == ":event-type") headers.event = value;
    if (name == ":exception-type" || name == ":error-code") headers.error = value;
    if (name == ":error-message") headers.error_message = value;
  }
  return whole ? std::optional(headers) : std::nullopt;
}

class EventStreamReader final : public FrameReader {
 public:
  void feed(std::string_view bytes) override {
    buffer_.erase(0, std::exchange(read_, 0));
    buffer_ += bytes;
  }

  // A message that was cut off is no frame, and the decoder knows whether the stream was finished.
  void close() override {}

  Result<std::optional<Frame>> next() override {
    const std::string_view bytes = std::string_view(buffer_).substr(read_);
    if (bytes.size() < prelude_size) return std::optional<Frame>();
    const std::size_t size = big_endian(bytes.substr(0, 4));
    const std::size_t headers_size = big_endian(bytes.substr(4, 4));
    if (!ends_in_its_crc(bytes.substr(0, prelude_size))) return broken("fails the checksum of its length");
    if (size > largest_message || size < prelude_size + headers_size + crc_size)
      return broken("has an impossible length");
    if (bytes.size() < size) return std::optional<Frame>();
    if (!ends_in_its_crc(bytes.substr(0, size))) return broken("fails its checksum");
    const auto headers = read_headers(bytes.substr(prelude_size, headers_size));
    if (!headers) return broken("has malformed headers");
    read_ += size;
    const std::string_view payload = bytes.substr(0, size - crc_size).substr(prelude_size + headers_size);
    return std::optional(headers->error.empty() ? Frame{headers->event, payload}
                                                : error_frame(*headers, payload));
  }

  std::size_t pending() const override { return buffer_.size() - read_; }

 private:
  static Error broken(std::string_view how) { return {concat({"a message of the event stream ", how})}; }

  // In the shape that the other providers give an error.
  Frame error_frame(const MessageHeaders& headers, std::string_view payload) {
    constexpr std::size_t longest = 2000;
    json::Document document;
    const std::string_view message = document.parse(payload) ? document.root()["message"].str() : "";
    error_.clear();
    json::Writer out(error_);
    out.begin_object().key("type").string(excerpt(headers.error, longest)).key("message");
    out.string(excerpt(first_known(first_known(message, headers.error_message), headers.error), longest))
        .end_object();
    return {"error", error_};
  }

  std::string buffer_;
  std::size_t read_ = 0;
  std::string error_;
};

}  // namespace

std::unique_ptr<FrameReader> Dialect::make_frame_reader() const {
  return std::make_unique<EventStreamReader>();
}

}  // namespace backstop::dialect::bedrock
