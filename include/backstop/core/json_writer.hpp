#pragma once

#include <cstdint>
#include <string>
#include <string_view>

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
