#pragma once

#include <zlib.h>

#include <array>
#include <optional>
#include <string_view>

namespace backstop::net {

// Undoes gzip and deflate a piece at a time, so that a small input cannot demand a large buffer.
class Inflater {
 public:
  Inflater() {
    constexpr int either_header = 32;
    inflateInit2(&stream_, MAX_WBITS + either_header);
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  // `bytes` must last until next() has given an empty piece.
  void feed(std::string_view bytes) {
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
    stream_.avail_in = static_cast<uInt>(bytes.size());
  }

  // Empty when the input is used up; nothing when it is corrupt.
  std::optional<std::string_view> next() {
    stream_.next_out = reinterpret_cast<Bytef*>(piece_.data());
    stream_.avail_out = static_cast<uInt>(piece_.size());
    do {
      if (finished_ && stream_.avail_in == 0) break;
      if (finished_) inflateReset(&stream_);  // gzip members may follow one another
      const int code = inflate(&stream_, Z_SYNC_FLUSH);
      if (code != Z_OK && code != Z_STREAM_END && code != Z_BUF_ERROR) return std::nullopt;
      finished_ = code == Z_STREAM_END;
    } while (stream_.avail_in > 0 && stream_.avail_out == piece_.size());
    return std::string_view(piece_.data(), piece_.size() - stream_.avail_out);
  }

  bool finished() const { return finished_; }

 private:
  z_stream stream_{};
  std::array<char, 16 * 1024> piece_{};
  bool finished_ = false;
};

}  // namespace backstop::net
