#include "backstop/core/json_escapes.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/locale/utf.hpp>
#include <cstdint>
#include <cstring>

#include "backstop/core/json.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace backstop::json {
namespace {

using Bytes = signed char __attribute__((vector_size(16)));

constexpr std::size_t block_size = 64;
static_assert(block_size <= padding);
constexpr std::size_t unicode_escape_size = 6;

Bytes bytes_at(const char* from) {
  Bytes bytes;
  std::memcpy(&bytes, from, sizeof bytes);
  return bytes;
}

// A bit for each byte of a comparison's result, the first byte's lowest.
std::uint64_t bits_of(Bytes matches) {
#ifdef __x86_64__
  return static_cast<std::uint16_t>(_mm_movemask_epi8(std::bit_cast<__m128i>(matches)));
#else
  static_assert(std::endian::native == std::endian::little);
  // The product gathers one bit of each byte in its top byte.
  const auto gather = [](std::uint64_t word) {
    return (word & 0x8040201008040201) * 0x0101010101010101 >> 56U;
  };
  const auto [low, high] = std::bit_cast<std::array<std::uint64_t, 2> >(matches);
  return gather(low) | gather(high) << 8U;
#endif
}

std::uint64_t backslashes_in(const char* block) {
  std::uint64_t bits = 0;
#pragma GCC unroll 4
  for (std::size_t at = 0; at < block_size; at += sizeof(Bytes))
    bits |= bits_of(bytes_at(block + at) == '\\') << at;
  return bits;
}

// Backslashes before anything but a letter of the usual escapes. It reads one byte past the block.
std::uint64_t unusual_escapes_in(const char* block) {
  std::uint64_t bits = 0;
#pragma GCC unroll 4
  for (std::size_t at = 0; at < block_size; at += sizeof(Bytes)) {
    const Bytes next = bytes_at(block + at + 1);
    const Bytes usual = (next == 'n') | (next == '"') | (next == 't') | (next == 'r') | (next == '\\');
    bits |= bits_of((bytes_at(block + at) == '\\') & ~usual) << at;
  }
  return bits;
}

#ifdef __x86_64__
// The same test in fewer instructions, for the long stretches in which it finds nothing.
[[gnu::target("avx2")]] const char* skip_usual_by_avx2(const char* block, const char* end) {
  // By a letter's low four bits, which 'r' shares with the quote.
  const __m256i letters =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(1, 0, '"', 0, 't', 0, 0, 0, 0, 0, 0, 0, '\\', 0, 'n', 0));
  for (; end - block > std::ptrdiff_t{block_size}; block += block_size) {
    __m256i unusual = _mm256_setzero_si256();
    for (const char* half : {block, block + sizeof(__m256i)}) {
      const __m256i here = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(half));
      const __m256i next = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(half + 1));
      const __m256i usual = _mm256_cmpeq_epi8(next, _mm256_shuffle_epi8(letters, next)) |
                            _mm256_cmpeq_epi8(next, _mm256_set1_epi8('r'));
      unusual |= _mm256_cmpeq_epi8(here, _mm256_set1_epi8('\\')) & ~usual;
    }
    if (_mm256_movemask_epi8(unusual) != 0) break;
  }
  return block;
}
#endif

// Calls `visit` with the place of each escape other than \n, \r, \t, \" and \\, until it returns false.
template <class Visit>
void for_each_unusual_escape(std::string_view json, const Visit& visit) {
  const auto is_itself_escaped = [json](std::size_t place) {
    std::size_t run = 0;
    while (run < place && json[place - run - 1] == '\\') ++run;
    return run % 2 == 1;
  };
  for (std::size_t at = 0; at < json.size(); at += block_size) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
      at = static_cast<std::size_t>(skip_usual_by_avx2(json.data() + at, json.data() + json.size()) -
                                    json.data());
#endif
    std::uint64_t bits = 0;
    if (json.size() - at > block_size) {
      bits = unusual_escapes_in(json.data() + at);
    } else {
      std::array<char, block_size + 1> last{};
      json.copy(last.data(), block_size, at);
      bits = unusual_escapes_in(last.data());
    }
    for (; bits != 0; bits &= bits - 1) {
      const std::size_t place = at + static_cast<std::size_t>(std::countr_zero(bits));
      if (!is_itself_escaped(place) && !visit(place)) return;
    }
  }
}

// Zero for a letter that stands for no single character.
constexpr std::array<char, 256> meanings_of_letters = [] {
  std::array<char, 256> table{};
  constexpr std::string_view letters = "nrtbf\"\\/";
  constexpr std::string_view meanings = "\n\r\t\b\f\"\\/";
  for (std::size_t i = 0; i < letters.size(); ++i)
    table[static_cast<unsigned char>(letters[i])] = meanings[i];
  return table;
}();
char meaning_of(char letter) { return meanings_of_letters[static_cast<unsigned char>(letter)]; }

constexpr std::uint32_t no_unit = 0x10000;

constexpr std::array<std::uint32_t, 256> values_of_hex_digits = [] {
  std::array<std::uint32_t, 256> table{};
  table.fill(no_unit);
  for (std::uint32_t value = 0; value < 16; ++value) {
    table[static_cast<unsigned char>("0123456789abcdef"[value])] = value;
    table[static_cast<unsigned char>("0123456789ABCDEF"[value])] = value;
  }
  return table;
}();

// The UTF-16 unit of a \u escape at that place, or else at least no_unit.
std::uint32_t unit_at(std::string_view json, std::size_t at) {
  if (at + unicode_escape_size > json.size() || json[at] != '\\' || json[at + 1] != 'u') return no_unit;
  const auto digit = [&](std::size_t i) {
    return values_of_hex_digits[static_cast<unsigned char>(json[at + i])];
  };
  return digit(2) << 12U | digit(3) << 8U | digit(4) << 4U | digit(5);
}

bool is_high_surrogate(std::uint32_t unit) { return unit >= 0xD800 && unit < 0xDC00; }
bool is_low_surrogate(std::uint32_t unit) { return unit >= 0xDC00 && unit < 0xE000; }

struct Character {
  std::uint32_t code = 0xFFFD;
  std::size_t escaped_size = unicode_escape_size;
  bool is_broken = false;
};

// Of the \u escape, or the pair of them, at that place.
Character character_at(std::string_view json, std::size_t at) {
  const std::uint32_t unit = unit_at(json, at);
  if (unit >= no_unit) return {.code = '?', .escaped_size = 2};  // a text must never grow by unescaping
  if (is_low_surrogate(unit)) return {.is_broken = true};
  if (!is_high_surrogate(unit)) return {.code = unit};
  const std::uint32_t low = unit_at(json, at + unicode_escape_size);
  if (!is_low_surrogate(low)) return {.is_broken = true};
  return {.code = 0x10000 + ((unit - 0xD800) << 10U) + (low - 0xDC00),
          .escaped_size = 2 * unicode_escape_size};
}

}  // namespace

std::optional<std::size_t> find_bad_escape(std::string_view json) {
  std::optional<std::size_t> bad;
  for_each_unusual_escape(json, [&](std::size_t at) {
    if (unit_at(json, at) >= no_unit && (at + 1 == json.size() || meaning_of(json[at + 1]) == 0)) bad = at;
    return !bad;
  });
  return bad;
}

// simdjson starts afresh after each escape, which is slow for JSON inside a string, where every eighth byte
// may be one. Here one look finds all the escapes of a block.
std::string_view unescape(std::string_view escaped, char* room) {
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
    const std::uint64_t within = UINT64_MAX >> (block_size - count);
    for (std::uint64_t bits = backslashes_in(block) & within; bits != 0; bits &= bits - 1) {
      const char* backslash = block + std::countr_zero(bits);
      if (backslash < from) continue;  // it was part of the escape before
      copy_until(backslash);
      if (backslash[1] == 'u') [[unlikely]] {
        const Character character = character_at({from, end}, 0);
        to = boost::locale::utf::utf_traits<char>::encode(character.code, to);
        from += character.escaped_size;
      } else {
        *to++ = meaning_of(backslash[1]);
        from += 2;
      }
    }
    copy_until(std::max(from, block + count));
  }
  return {room, to};
}

bool replace_lone_surrogates(std::string& json) {
  bool replaced = false;
  std::size_t read_until = 0;
  for_each_unusual_escape(json, [&](std::size_t at) {
    if (at < read_until) return true;  // the second of a pair
    const Character character = character_at(json, at);
    read_until = at + character.escaped_size;
    if (character.is_broken) std::ranges::copy(std::string_view("\\ufffd"), &json[at]);
    replaced = replaced || character.is_broken;
    return true;
  });
  return replaced;
}

}  // namespace backstop::json
