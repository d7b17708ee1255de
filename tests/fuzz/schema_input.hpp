#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

namespace backstop::fuzz {

inline void require(bool holds) {
  if (!holds) std::abort();
}

// A schema on the first line, and a model's output after it.
struct SchemaInput {
  SchemaInput(const std::uint8_t* data, std::size_t size) {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    schema = text.substr(0, text.find('\n'));
    output = text.substr(schema.size());
  }
  std::string schema;
  std::string output;
};

}  // namespace backstop::fuzz
