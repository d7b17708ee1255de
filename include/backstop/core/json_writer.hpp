#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "backstop/core/json.hpp"

namespace backstop::json {

// `text` must be UTF-8; see excerpt() for bytes of unknown origin.
void append_quoted(std::string& out, std::string_view text);
std::string quote(std::string_view text);

// Appends compact JSON to a string and places the commas:
//   Writer(out).begin_object().key("n").integer(1).key("tags").value(tags).end_object();
class Writer {
 public:
  explicit Writer(std::string& out) : out_(out) {}

  Writer& begin_object() { return open('{'); }
  Writer& end_object() { return close('}'); }
  Writer& begin_array() { return open('['); }
  Writer& end_array() { return close(']'); }
  Writer& key(std::string_view name);
  // A literal must need no escape. Most keys are such, and this puts their punctuation around them for free.
  template <std::size_t size>
  [[gnu::always_inline]] Writer& key(const char (&literal)[size]) {
    std::array<char, size + 3> text{',', '"'};
    std::memcpy(&text[2], literal, size - 1);
    text[size + 1] = '"';
    text[size + 2] = ':';
    const std::size_t skipped = std::exchange(needs_comma_, false) ? 0 : 1;
    out_.append(text.data() + skipped, text.size() - skipped);
    return *this;
  }

  Writer& string(std::string_view text);
  Writer& integer(std::int64_t number);
  Writer& number(double number);
  Writer& boolean(bool truth) { return raw(truth ? "true" : "false"); }
  Writer& null() { return raw("null"); }
  Writer& raw(std::string_view json);  // text that is JSON already
  Writer& value(Value value) { return value.exists() ? raw(value.raw()) : null(); }
  Writer& compact(Value source);  // without the source's white space; a line of SSE needs that

  // Members that are left out when there is nothing to say.
  Writer& string_if(std::string_view name, std::string_view text) {
    return text.empty() ? *this : key(name).string(text);
  }
  Writer& value_if(std::string_view name, Value member) { return member ? key(name).value(member) : *this; }

 private:
  void separate() {
    if (needs_comma_) out_ += ',';
    needs_comma_ = true;
  }
  Writer& open(char bracket) {
    separate();
    out_ += bracket;
    needs_comma_ = false;
    return *this;
  }
  Writer& close(char bracket) {
    out_ += bracket;
    needs_comma_ = true;
    return *this;
  }

  std::string& out_;
  bool needs_comma_ = false;
};

}  // namespace backstop::json
