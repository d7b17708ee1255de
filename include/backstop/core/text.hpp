#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace backstop {

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
bool equals_ignoring_case(std::string_view a, std::string_view b);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// The same as a == b, for loops over keys and other short names: it makes no call for those.
[[gnu::always_inline]] inline bool same_name(std::string_view a, std::string_view b) {
  const std::size_t size = a.size();
  if (size != b.size()) return false;
  const auto same_at = [&](std::size_t at, std::size_t count) {
    return std::memcmp(a.data() + at, b.data() + at, count) == 0;
  };
  if (size > 16) return same_at(0, size);
  if (size >= 8) return same_at(0, 8) && same_at(size - 8, 8);
  if (size >= 4) return same_at(0, 4) && same_at(size - 4, 4);
  return size == 0 || (a.front() == b.front() && a[size / 2] == b[size / 2] && a.back() == b.back());
}

void replace_all(std::string& text, std::string_view from, std::string_view to);

// The first or last `count` characters of UTF-8 text.
std::string_view first_characters(std::string_view text, std::size_t count);
std::string_view last_characters(std::string_view text, std::size_t count);

// Text from elsewhere, for a message: valid UTF-8, and ending in "..." where it was longer than `count`.
std::string excerpt(std::string_view text, std::size_t count);

// All of `text` as a decimal integer.
std::optional<std::int64_t> parse_integer(std::string_view text);

// Whether `text` matches `pattern`, in which * stands for any run of characters.
bool matches_glob(std::string_view pattern, std::string_view text);

// Escapes all but letters, digits, "-._~" and `keep`, for a URL or a header value.
std::string percent_encode(std::string_view text, std::string_view keep = {});
std::string percent_decode(std::string_view text);

std::string base64_encode(std::string_view bytes);
// Reads the standard and the URL alphabet, padded or not.
std::optional<std::string> base64_decode(std::string_view text);

}  // namespace backstop
