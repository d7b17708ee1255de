#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace backstop::net {

// The header fields of a message that was read. Names are in lower case.
class Headers {
 public:
  struct Field {
    std::string_view name;
    std::string_view value;
  };

  void add(std::string_view name, std::string_view value);
  void clear();

  std::string_view get(std::string_view lower_case_name) const;  // the first; empty if there is none
  std::size_t size() const { return spans_.size(); }
  Field operator[](std::size_t index) const {
    const Span& span = spans_[index];
    const char* start = text_.data() + span.offset;
    return {{start, span.name_size}, {start + span.name_size, span.value_size}};
  }

 private:
  struct Span {
    std::uint32_t offset;
    std::uint32_t name_size;
    std::uint32_t value_size;
  };
  std::string text_;
  std::vector<Span> spans_;
};

// Appends "name: value\r\n". Control characters in the value become spaces, so text cannot add a header.
void append_header(std::string& lines, std::string_view name, std::string_view value);

}  // namespace backstop::net
