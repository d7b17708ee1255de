#include "backstop/core/json_writer.hpp"

#include <fmt/format.h>

#include <cmath>
#include <cstring>

namespace backstop::json {
namespace {

bool needs_escape(char c) { return static_cast<unsigned char>(c) < 0x20 || c == '"' || c == '\\'; }

// Sixteen bytes at a time, since prompts and images pass through here.
const char* next_to_escape(const char* at, const char* end) {
  using Block = unsigned char __attribute__((vector_size(16)));
  for (; end - at >= 16; at += 16) {
    Block block;
    std::memcpy(&block, at, sizeof block);
    const auto hits = (block < 0x20) | (block == '"') | (block == '\\');
    std::uint64_t halves[2];
    std::memcpy(halves, &hits, sizeof halves);
    if ((halves[0] | halves[1]) != 0) break;
  }
  while (at < end && !needs_escape(*at)) ++at;
  return at;
}

void append_escape(std::string& out, char c) {
  out += '\\';
  switch (c) {
    case '"':
    case '\\':
      out += c;
      break;
    case '\n':
      out += 'n';
      break;
    case '\r':
      out += 'r';
      break;
    case '\t':
      out += 't';
      break;
    default:
      out += fmt::format("u{:04x}", static_cast<int>(c));
  }
}

}  // namespace

void append_quoted(std::string& out, std::string_view text) {
  out += '"';
  const char* end = text.data() + text.size();
  for (const char* at = text.data(); at != end;) {
    const char* special = next_to_escape(at, end);
    out.append(at, static_cast<std::size_t>(special - at));
    if (special == end) break;
    append_escape(out, *special);
    at = special + 1;
  }
  out += '"';
}

std::string quote(std::string_view text) {
  std::string out;
  append_quoted(out, text);
  return out;
}

Writer& Writer::key(std::string_view name) {
  string(name);
  out_ += ':';
  needs_comma_ = false;
  return *this;
}

Writer& Writer::string(std::string_view text) {
  separate();
  append_quoted(out_, text);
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
