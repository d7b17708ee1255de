#include "backstop/core/json_escapes.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstdint>
#include <cstring>

#include "backstop/core/json.hpp"

namespace backstop::json {
namespace {

using Bytes = signed char __attribute__((vector_size(16)));

constexpr std::size_t unicode_escape_size = 6;

Bytes bytes_at(const char* from) {
  Bytes bytes;
  std::memcpy(&bytes, from, sizeof bytes);
  return bytes;
}

template <class Vector>
[[gnu::always_inline]] inline bool is_zero(const Vector& vector) {
  std::array<std::uint64_t, sizeof(Vector) / 8> words{};
  std::memcpy(words.data(), &vector, sizeof vector);
  return words == decltype(words){};
}

// A bit for each byte of a comparison's result, the first byte's lowest.
std::uint64_t bits_of(Bytes matches) {
  static_assert(std::endian::native == std::endian::little);
  // The product gathers one bit of each byte in its top byte.
  const auto gather = [](std::uint64_t word) {
    return (word & 0x8040201008040201) * 0x0101010101010101 >> 56U;
  };
  const auto [low, high] = std::bit_cast<std::array<std::uint64_t, 2>>(matches);
  return gather(low) | gather(high) << 8U;
}

// Among the first `count` bytes, which are at most 64.
std::uint64_t backslashes_in(const char* block, std::size_t count) {
  std::uint64_t bits = 0;
#pragma GCC unroll 4
  for (std::size_t at = 0; at < 64; at += sizeof(Bytes)) bits |= bits_of(bytes_at(block + at) == '\\') << at;
  return bits & (UINT64_MAX >> (64 - count));
}

constexpr std::array<char, 256> meanings_of_common_escapes = [] {
  std::array<char, 256> table{};
  table['n'] = '\n';
  table['r'] = '\r';
  table['t'] = '\t';
  table['"'] = '"';
  table['\\'] = '\\';
  return table;
}();

template <class Vector>
[[gnu::always_inline]] inline bool has_only_common_escapes_by(std::string_view escaped) {
  Vector uncommon{};
  for (std::size_t at = 0; at < escaped.size(); at += sizeof(Vector)) {
    const char* from = escaped.data() + std::min(at, escaped.size() - sizeof(Vector));
    Vector here;
    Vector next;  // it ends with the closing quote at the latest
    std::memcpy(&here, from, sizeof here);
    std::memcpy(&next, from + 1, sizeof next);
    uncommon |=
        (here == '\\') & ~((next == 'n') | (next == '"') | (next == 't') | (next == 'r') | (next == '\\'));
  }
  return is_zero(uncommon);
}

#ifdef __x86_64__
[[gnu::target("avx2")]] bool has_only_common_escapes_by_avx2(std::string_view escaped) {
  return has_only_common_escapes_by<signed char __attribute__((vector_size(32)))>(escaped);
}
#endif

// Whether "\ud" or "\uD" is in it. A short text is not worth the look.
bool may_hold_surrogate(std::string_view json) {
  constexpr std::size_t reach = sizeof(Bytes) + 2;
  if (json.size() < reach) return true;
  const auto begins_one = [](const char* from) {
    return (bytes_at(from) == '\\') & (bytes_at(from + 1) == 'u') & ((bytes_at(from + 2) | 0x20) == 'd');
  };
  const std::size_t last = json.size() - reach;
  Bytes found = begins_one(&json[last]);
  for (std::size_t at = 0; at < last; at += sizeof(Bytes)) found |= begins_one(&json[at]);
  return !is_zero(found);
}

bool is_half_at(std::string_view json, std::size_t at, unsigned first) {
  if (at + unicode_escape_size > json.size() || json[at] != '\\' || json[at + 1] != 'u') return false;
  unsigned unit = 0;
  std::from_chars(json.data() + at + 2, json.data() + at + unicode_escape_size, unit, 16);
  return unit >= first && unit < first + 0x400;
}

}  // namespace

bool has_only_common_escapes(std::string_view escaped) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return has_only_common_escapes_by_avx2(escaped);
#endif
  return has_only_common_escapes_by<signed char __attribute__((vector_size(16)))>(escaped);
}

// simdjson starts afresh after each escape, which is slow for JSON inside a string, where every eighth byte
// may be one. Here one look finds all the escapes of a block.
std::string_view unescape_common(std::string_view escaped, char* room) {
  constexpr std::size_t block_size = 64;
  static_assert(block_size <= padding);
  char* to = room;
  const char* from = escaped.data();
  const auto copy_until = [&](const char* end) {
    std::memcpy(to, from, block_size);
    to += end - from;
    from = end;
  };
  for (const char* end = from + escaped.size(); from < end;) {
    const char* block = from;
    const std::size_t count = std::min(block_size, static_cast<std::size_t>(end - block));
    for (std::uint64_t bits = backslashes_in(block, count); bits != 0; bits &= bits - 1) {
      const char* backslash = block + std::countr_zero(bits);
      if (backslash < from) continue;  // it was itself escaped
      copy_until(backslash);
      *to++ = meanings_of_common_escapes[static_cast<unsigned char>(backslash[1])];
      from += 2;
    }
    copy_until(std::max(from, block + count));
  }
  return {room, to};
}

bool replace_lone_surrogates(std::string& json) {
  constexpr unsigned high = 0xD800;
  constexpr unsigned low = 0xDC00;
  if (!may_hold_surrogate(json)) return false;
  bool replaced = false;
  for (std::size_t at = json.find('\\'); at != std::string::npos; at = json.find('\\', at + 2)) {
    if (is_half_at(json, at, high) && is_half_at(json, at + unicode_escape_size, low)) {
      at += unicode_escape_size;
    } else if (is_half_at(json, at, high) || is_half_at(json, at, low)) {
      json.replace(at, unicode_escape_size, "\\ufffd");
      replaced = true;
    }
  }
  return replaced;
}

}  // namespace backstop::json
