#pragma once

#include <string>
#include <string_view>

#include "backstop/dialect/request.hpp"

namespace backstop::gateway {

// The turns that show a model the text that the caller has, and ask it to repeat the last words and go on.
dialect::Changes::Repair turns_to_resume(std::string_view sent);

// Finds where a continuation stops repeating the text that the caller has. It is accepted only if it begins
// with at least the last 24 characters of that text, or all of it, and can be lined up in just one way.
class Seam {
 public:
  enum class Verdict { pending, accepted, rejected };

  explicit Seam(std::string_view sent);

  // Takes the continuation piece by piece, while the verdict is pending.
  void add(std::string_view piece);
  void end();  // there is no more

  Verdict verdict() const { return verdict_; }
  // Once accepted: how many bytes at the start of the continuation the caller already has.
  std::size_t overlap() const { return overlap_; }

 private:
  std::string sent_;           // without leading white space
  std::string leading_space_;  // of the continuation
  std::string text_;           // the rest of it
  std::size_t position_ = 0;   // where `text_` first occurs in `sent_`
  Verdict verdict_ = Verdict::pending;
  std::size_t overlap_ = 0;
};

}  // namespace backstop::gateway
