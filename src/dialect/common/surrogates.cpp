#include "dialect/common/surrogates.hpp"

#include <charconv>
#include <string_view>

namespace backstop::dialect {
namespace {

constexpr std::size_t escape_length = 6;

// Without branches, so that it compiles to vector instructions: every translated request passes through.
bool may_hold_surrogate(std::string_view text) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(text.data());
  unsigned char found = 0;
  for (std::size_t at = 1; at < text.size(); ++at) {
    found |= static_cast<unsigned char>(static_cast<int>(bytes[at - 1] == '\\') &
                                        static_cast<int>(bytes[at] == 'u'));
  }
  return found != 0;
}

bool is_half_at(std::string_view json, std::size_t at, unsigned first) {
  if (at + escape_length > json.size() || json[at] != '\\' || json[at + 1] != 'u') return false;
  unsigned unit = 0;
  std::from_chars(json.data() + at + 2, json.data() + at + escape_length, unit, 16);
  return unit >= first && unit < first + 0x400;
}

}  // namespace

bool replace_lone_surrogates(std::string& json) {
  constexpr unsigned high = 0xD800;
  constexpr unsigned low = 0xDC00;
  if (!may_hold_surrogate(json)) return false;
  bool replaced = false;
  for (std::size_t at = json.find('\\'); at != std::string::npos; at = json.find('\\', at + 2)) {
    if (is_half_at(json, at, high) && is_half_at(json, at + escape_length, low)) {
      at += escape_length;
    } else if (is_half_at(json, at, high) || is_half_at(json, at, low)) {
      json.replace(at, escape_length, "\\ufffd");
      replaced = true;
    }
  }
  return replaced;
}

}  // namespace backstop::dialect
