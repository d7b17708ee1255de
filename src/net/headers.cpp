#include "backstop/net/headers.hpp"

#include <algorithm>

#include "backstop/core/text.hpp"
#include "backstop/net/server.hpp"

namespace backstop::net {

void Headers::add(std::string_view name, std::string_view value) {
  const std::size_t offset = text_.size();
  spans_.push_back({static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(name.size()),
                    static_cast<std::uint32_t>(value.size())});
  text_.append(name).append(value);
  char* stored = text_.data() + offset;
  std::transform(stored, stored + name.size(), stored,
                 [](char c) { return c >= 'A' && c <= 'Z' ? c | 0x20 : c; });
}

void Headers::clear() {
  text_.clear();
  spans_.clear();
}

std::string_view Headers::get(std::string_view lower_case_name) const {
  for (std::size_t i = 0; i < size(); ++i) {
    if (const Field field = (*this)[i]; field.name == lower_case_name) return field.value;
  }
  return {};
}

void append_header(std::string& lines, std::string_view name, std::string_view value) {
  const std::size_t start = lines.size();
  lines.resize(start + name.size() + value.size() + 4);
  char* at = std::ranges::copy(name, lines.data() + start).out;
  *at++ = ':';
  *at++ = ' ';
  at = std::ranges::transform(value, at, [](char c) {
         return (c >= 0 && c < ' ') || c == 0x7F ? ' ' : c;
       }).out;
  *at++ = '\r';
  *at = '\n';
}

std::optional<std::string> Request::query(std::string_view name) const {
  std::string_view rest = std::string_view(target).substr(path().size());
  while (!rest.empty()) {
    rest.remove_prefix(1);  // the ? or &
    const std::string_view pair = rest.substr(0, rest.find('&'));
    const std::string_view key = pair.substr(0, pair.find('='));
    if (percent_decode(key) == name)
      return percent_decode(pair.substr(std::min(pair.size(), key.size() + 1)));
    rest.remove_prefix(pair.size());
  }
  return std::nullopt;
}

}  // namespace backstop::net
