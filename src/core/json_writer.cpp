#include "backstop/core/json_writer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "backstop/core/buffer.hpp"

namespace backstop::json {
namespace {

using Block = unsigned char __attribute__((vector_size(16)));

bool needs_escape(char c) { return static_cast<unsigned char>(c) < 0x20 || c == '"' || c == '\\'; }

// How many of the block's bytes come before the first that needs an escape.
inline std::size_t plain_bytes_in(const char* at) {
  static_assert(std::endian::native == std::endian::little);
  Block block;
  std::memcpy(&block, at, sizeof block);
  const auto [low, high] =
      std::bit_cast<std::array<std::uint64_t, 2>>((block < 0x20) | (block == '"') | (block == '\\'));
  if ((low | high) == 0) return sizeof block;
  return static_cast<std::size_t>(low != 0 ? std::countr_zero(low) : 64 + std::countr_zero(high)) / 8;
}

// A block at a time, since prompts and images pass through here.
std::size_t plain_bytes_of(std::string_view text) {
  std::size_t at = 0;
  while (at + sizeof(Block) <= text.size() && plain_bytes_in(&text[at]) == sizeof(Block)) at += sizeof(Block);
  while (at < text.size() && !needs_escape(text[at])) ++at;
  return at;
}

char* write_escape(char c, char* to) {
  *to++ = '\\';
  switch (c) {
    case '"':
    case '\\':
      *to++ = c;
      return to;
    case '\n':
      *to++ = 'n';
      return to;
    case '\r':
      *to++ = 'r';
      return to;
    case '\t':
      *to++ = 't';
      return to;
    default:
      return fmt::format_to(to, "u{:04x}", static_cast<int>(c));
  }
}

// Into room for the worst case, so that no byte pays for a check of the capacity.
char* write_escaped(std::string_view text, char* to) {
  while (text.size() >= sizeof(Block)) {
    std::memcpy(to, text.data(), sizeof(Block));
    const std::size_t plain = plain_bytes_in(text.data());
    to += plain;
    text.remove_prefix(plain);
    if (plain == sizeof(Block)) continue;
    to = write_escape(text.front(), to);
    text.remove_prefix(1);
  }
  for (const char c : text) {
    if (needs_escape(c)) {
      to = write_escape(c, to);
    } else {
      *to++ = c;
    }
  }
  return to;
}

// The first and the last bytes of a text that has at least so many.
template <class Word>
std::array<Word, 2> both_ends(std::string_view text) {
  std::array<Word, 2> ends{};
  std::memcpy(&ends.front(), text.data(), sizeof(Word));
  std::memcpy(&ends.back(), text.data() + text.size() - sizeof(Word), sizeof(Word));
  return ends;
}

// Keys and short values are most of what is written. Loads that overlap spare them a loop over their bytes.
bool is_short_and_plain(std::string_view text) {
  const auto is_plain = [](auto bytes) {
    return plain_bytes_in(reinterpret_cast<const char*>(&bytes)) == sizeof(Block);
  };
  if (text.size() > 2 * sizeof(Block)) return false;
  if (text.size() >= sizeof(Block))
    return std::ranges::all_of(both_ends<std::array<char, sizeof(Block)>>(text), is_plain);
  if (text.size() >= sizeof(std::uint64_t)) return is_plain(both_ends<std::uint64_t>(text));
  if (text.size() < sizeof(std::uint32_t)) return std::ranges::none_of(text, needs_escape);
  const auto word = std::bit_cast<std::uint64_t>(both_ends<std::uint32_t>(text));
  return is_plain(std::array{word, word});
}

void append_string(std::string& out, bool comma_before, std::string_view text, bool colon_after) {
  if (!is_short_and_plain(text)) {
    if (comma_before) out += ',';
    append_quoted(out, text);
    if (colon_after) out += ':';
    return;
  }
  std::array<char, 2 * sizeof(Block) + 4> room{',', '"'};
  char* end = std::ranges::copy(text, &room[2]).out;
  *end++ = '"';
  if (colon_after) *end++ = ':';
  const char* start = &room[comma_before ? 0 : 1];
  out.append(start, static_cast<std::size_t>(end - start));
}

}  // namespace

void append_quoted(std::string& out, std::string_view text) {
  constexpr std::size_t stretch = 1024;
  constexpr std::size_t longest_escape = 6;
  // With a little to spare, lest the closing bracket move it all.
  if (text.size() > stretch) make_room(out, out.size() + text.size() + stretch);
  out += '"';
  const std::size_t plain = plain_bytes_of(text);
  out.append(text.data(), plain);
  for (std::size_t at = plain; at < text.size(); at += stretch) {
    std::array<char, stretch * longest_escape> escaped;
    const char* end = write_escaped(text.substr(at, stretch), escaped.data());
    out.append(escaped.data(), static_cast<std::size_t>(end - escaped.data()));
  }
  out += '"';
}

std::string quote(std::string_view text) {
  std::string out;
  append_quoted(out, text);
  return out;
}

Writer& Writer::key(std::string_view name) {
  append_string(out_, std::exchange(needs_comma_, false), name, true);
  return *this;
}

Writer& Writer::string(std::string_view text) {
  append_string(out_, std::exchange(needs_comma_, true), text, false);
  return *this;
}

Writer& Writer::integer(std::int64_t number) {
  const fmt::format_int digits(number);
  return raw({digits.data(), digits.size()});
}

Writer& Writer::number(double number) { return std::isfinite(number) ? raw(fmt::to_string(number)) : null(); }

Writer& Writer::raw(std::string_view json) {
  separate();
  out_ += json;
  return *this;
}

Writer& Writer::compact(Value source) {
  if (source.is_object()) {
    begin_object();
    for (const Value member : source) key(member.key()).compact(member);
    return end_object();
  }
  if (source.is_array()) {
    begin_array();
    for (const Value item : source) compact(item);
    return end_array();
  }
  return value(source);
}

}  // namespace backstop::json
