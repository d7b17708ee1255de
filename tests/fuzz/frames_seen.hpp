#pragma once

#include <string>

#include "backstop/core/frames.hpp"

namespace backstop::fuzz {

// All that `reader` makes of `bytes`, given `read_size` at a time.
inline std::string frames_seen(FrameReader& reader, std::string_view bytes, std::size_t read_size) {
  std::string seen;
  for (bool open = true; open;) {
    open = !bytes.empty();
    open ? reader.feed(bytes.substr(0, read_size)) : reader.close();
    bytes.remove_prefix(std::min(read_size, bytes.size()));
    while (true) {
      const auto frame = reader.next();
      if (!frame) return seen + frame.error().message;
      if (!*frame) break;
      seen.append((*frame)->name).append("\n").append((*frame)->data).append("\n\n");
    }
  }
  return seen;
}

}  // namespace backstop::fuzz
