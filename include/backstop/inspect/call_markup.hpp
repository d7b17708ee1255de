#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "backstop/inspect/inspect.hpp"

// A server that fails to parse a model's tool call passes it on as text, in the markup that the model was
// trained to write. Markup in code or in quotes, or that names no offered tool, is ordinary text.
namespace backstop::inspect {

// Follows one text part as it is streamed.
class CallMarkupWatch {
 public:
  // `expectation` must outlive the watch.
  explicit CallMarkupWatch(const Expectation& expectation) : expectation_(&expectation) {}

  // True while the text so far may hold a call or the start of one, and so must not be relayed.
  bool feed(std::string_view piece);

  // Where in the whole text the markup that names a tool begins.
  std::optional<std::size_t> start() const { return found_ ? std::optional(passed_) : std::nullopt; }

 private:
  enum class Match { no, undecided, yes };
  Match match_at(std::string_view rest) const;
  bool may_begin_whole_call(std::string_view text) const;
  bool may_open_with(unsigned char byte) const;
  void pass(char character);

  const Expectation* expectation_;
  std::string waiting_;     // the text from where markup may begin
  std::size_t passed_ = 0;  // bytes before that
  bool found_ = false;
  bool blank_ = true;  // all that has passed is white space
  char previous_ = '\n';
  std::size_t backticks_ = 0;       // in the run that `previous_` ends
  std::size_t code_opened_by_ = 0;  // that many backticks, or 0 outside code
};

}  // namespace backstop::inspect
