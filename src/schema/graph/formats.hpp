#pragma once

#include <string_view>

namespace backstop::schema {

// A string format that is asserted.
struct Format {
  std::string_view name;
  std::string_view example;
  bool (*accepts)(std::string_view text);
};

// Null for a format that is only an annotation.
const Format* asserted_format(std::string_view name);

}  // namespace backstop::schema
