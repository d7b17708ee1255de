#include "backstop/core/file.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

namespace backstop {

namespace {

// Standard input cannot be opened by name when it is a socket, as it is for a child of Node.
std::FILE* open_for_reading(const std::string& path) {
  if (path != "/dev/stdin") return std::fopen(path.c_str(), "rbe");
  const int copy = dup(STDIN_FILENO);
  return copy < 0 ? nullptr : fdopen(copy, "rb");
}

}  // namespace

Result<std::string> read_file(const std::string& path) {
  constexpr std::size_t largest = 64 * 1024 * 1024;  // the path may be that of a device
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(open_for_reading(path), std::fclose);
  std::string text;
  std::array<char, 8192> block{};
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    text.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (text.size() > largest) return Error{"cannot read " + path + ": it is larger than 64 MB"};
  }
  if (!file || std::ferror(file.get()) != 0) {
    return Error{"cannot read " + path + ": " + std::generic_category().message(errno)};
  }
  return text;
}

}  // namespace backstop
