#pragma once

#include <string_view>

#include "backstop/inspect/inspect.hpp"

namespace backstop::inspect {

// How gpt-oss begins where its server parses nothing. A call may follow the reasoning's end.
inline constexpr std::string_view unparsed_reasoning = "<|channel|>analysis<|message|>";

// Reads the markup of a tool call. Every family of models has its own, but all are made of the same few words
// and marks around a tool's name and its arguments, so this skips those and knows no family by name.
class MarkupReader {
 public:
  enum class Token {
    name,       // of an offered tool, which is passed over
    object,     // the reader stands at its {
    parameter,  // the reader stands at the word in <parameter or <arg_key
    prose,
    end,
  };

  MarkupReader(std::string_view text, const Expectation& expectation)
      : text_(text), expectation_(expectation) {}

  Token next();
  std::string_view name() const { return name_; }  // the last one
  std::string_view rest() const { return text_.substr(at_); }
  void skip(std::size_t bytes) { at_ += bytes; }

 private:
  bool take_name();

  std::string_view text_;
  const Expectation& expectation_;
  std::size_t at_ = 0;
  std::string_view name_;
};

// The size of the prefix in a tag such as "minimax:tool_call" or "longcat_tool_call", or 0.
std::size_t vendor_size(std::string_view tag);
// The size of the string that `text` begins with, quotes included; all of it if that never closes.
std::size_t quoted_size(std::string_view text);
// The size of the bracketed value that `text` begins with, or 0 if it never closes.
std::size_t bracketed_size(std::string_view text, std::string_view quotes = "\"");

// A whole text that turned out to hold markup.
struct CallsInText {
  std::size_t start = 0;             // of the markup
  std::vector<dialect::Part> calls;  // empty if it cannot be read, or not for certain
};
std::optional<CallsInText> find_calls_in(std::string_view text, const Expectation& expectation);

}  // namespace backstop::inspect
