#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "backstop/core/result.hpp"

namespace backstop {

// One message of a provider's stream. The views last until the reader is next used.
struct Frame {
  std::string_view name;  // the SSE event name, if any
  std::string_view data;
};

// Cuts a byte stream into frames, wherever the reads happen to end.
class FrameReader {
 public:
  virtual ~FrameReader() = default;
  virtual void feed(std::string_view bytes) = 0;
  // No more bytes will come: what is left may be a last frame that lacks its terminator.
  virtual void close() = 0;
  // The next whole frame, nothing if more bytes are needed, or an error if the framing is broken.
  virtual Result<std::optional<Frame>> next() = 0;
  // Bytes held for a frame that is not whole yet.
  virtual std::size_t pending() const = 0;
};

// Server-sent events. Comments are dropped. Text outside the framing, which is how Gemini reports an error
// in mid-stream, comes out as a frame of its own.
std::unique_ptr<FrameReader> make_sse_reader();

// Appends one event. `name` may be empty.
void append_sse(std::string& out, std::string_view name, std::string_view data);

}  // namespace backstop
