#include "schema/graph/formats.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <string>

#include "backstop/core/text.hpp"

namespace backstop::schema {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_hex(char c) { return is_digit(c) || (c >= 'a' && c <= 'f') || (c >= 'A' && c <= 'F'); }

bool take_any(std::string_view& text, std::string_view characters) {
  if (text.empty() || std::ranges::count(characters, text.front()) == 0) return false;
  text.remove_prefix(1);
  return true;
}

// -1 unless there are `count` digits that make at most `most`.
inline int take_number(std::string_view& text, std::size_t count, int most) {
  if (text.size() < count) return -1;
  int number = 0;
  for (const char c : text.substr(0, count)) {
    if (!is_digit(c)) return -1;
    number = number * 10 + (c - '0');
  }
  text.remove_prefix(count);
  return number <= most ? number : -1;
}

bool take_date(std::string_view& text) {
  const int year = take_number(text, 4, 9999);
  const int month = take_any(text, "-") ? take_number(text, 2, 12) : -1;
  const int day = take_any(text, "-") ? take_number(text, 2, 31) : -1;
  return year >= 0 && month > 0 && day > 0 && (std::chrono::year(year) / month / day).ok();
}

// Seconds and offset may be left out: Zod and Pydantic name these formats for local times too, and a model
// that had to give an offset would invent one.
bool is_time(std::string_view text) {
  if (take_number(text, 2, 23) < 0 || !take_any(text, ":") || take_number(text, 2, 59) < 0) return false;
  if (take_any(text, ":")) {
    if (take_number(text, 2, 60) < 0) return false;
    if (take_any(text, ".")) {
      if (take_number(text, 1, 9) < 0) return false;
      while (take_any(text, "0123456789")) {
      }
    }
  }
  if (!take_any(text, "+-")) return text.empty() || text == "Z" || text == "z";
  if (take_number(text, 2, 23) < 0) return false;
  take_any(text, ":");
  return take_number(text, 2, 59) >= 0 && text.empty();
}

bool is_date_time(std::string_view text) { return take_date(text) && take_any(text, "Tt ") && is_time(text); }

bool is_date(std::string_view text) { return take_date(text) && text.empty(); }

bool is_uuid(std::string_view text) {
  if (text.size() != 36) return false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool hyphen = at == 8 || at == 13 || at == 18 || at == 23;
    if (hyphen ? text[at] != '-' : !is_hex(text[at])) return false;
  }
  return true;
}

bool is_dotted(std::string_view text, std::string_view signs) {
  return !text.empty() && !text.starts_with('.') && !text.ends_with('.') && !contains(text, "..") &&
         std::ranges::all_of(text, [&](char c) {
           return is_letter(c) || is_digit(c) || c == '.' || static_cast<unsigned char>(c) >= 0x80 ||
                  signs.find(c) != std::string_view::npos;
         });
}

bool is_email(std::string_view text) {
  const std::size_t at = text.rfind('@');
  if (at == std::string_view::npos) return false;
  const std::string_view local = text.substr(0, at);
  const std::string_view domain = text.substr(at + 1);
  const bool quoted = local.size() >= 2 && local.starts_with('"') && local.ends_with('"');
  const bool address = domain.starts_with('[') && domain.ends_with(']');
  return (quoted || is_dotted(local, "!#$%&'*+-/=?^_`{|}~")) && (address || is_dotted(domain, "-"));
}

// It needs a scheme, and a host for the schemes of the web. Letters beyond ASCII may stand unescaped.
bool is_uri(std::string_view text) {
  const auto needs_escaping = [](char c) {
    return static_cast<unsigned char>(c) <= ' ' || contains("<>\"\\", {&c, 1});
  };
  if (std::ranges::any_of(text, needs_escaping)) return false;
  const std::size_t colon = text.find(':');
  if (colon == std::string_view::npos || !is_letter(text.front())) return false;
  const std::string scheme = to_lower(text.substr(0, colon));
  if (scheme.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-.") != std::string::npos) return false;
  if (scheme != "http" && scheme != "https" && scheme != "ws" && scheme != "wss" && scheme != "ftp")
    return true;
  text.remove_prefix(colon + 1);
  if (!take_any(text, "/") || !take_any(text, "/")) return false;
  std::string_view host = text.substr(0, text.find_first_of("/\\?#"));
  host.remove_prefix(host.rfind('@') + 1);
  return !host.empty() && !host.starts_with(':') && host.find_first_of(" <>^|") == std::string_view::npos;
}

bool is_address(int family, std::string_view text) {
  in6_addr address{};
  return text.find('\0') == std::string_view::npos &&
         inet_pton(family, std::string(text).c_str(), &address) == 1;
}

bool is_ipv4(std::string_view text) { return is_address(AF_INET, text); }

bool is_ipv6(std::string_view text) { return is_address(AF_INET6, text); }

constexpr std::array<Format, 8> asserted_formats{{
    {"date", "2030-01-31", is_date},
    {"time", "14:30:00Z", is_time},
    {"date-time", "2030-01-31T14:30:00Z", is_date_time},
    {"uuid", "123e4567-e89b-42d3-a456-426614174000", is_uuid},
    {"email", "name@example.com", is_email},
    {"uri", "https://example.com/page", is_uri},
    {"ipv4", "192.0.2.1", is_ipv4},
    {"ipv6", "2001:db8::1", is_ipv6},
}};

}  // namespace

const Format* asserted_format(std::string_view name) {
  const auto* found = std::ranges::find(asserted_formats, name, &Format::name);
  return found == asserted_formats.end() ? nullptr : found;
}

}  // namespace backstop::schema
