#pragma once

#include <memory>
#include <string_view>

#include "backstop/core/result.hpp"
#include "schema/budget.hpp"

struct pcre2_real_code_8;

namespace backstop::schema {

// A regular expression, read as ECMA-262 reads it and run by PCRE2. Safe to share between threads.
class Pattern {
 public:
  static Result<Pattern> compile(std::string_view source);

  // False, with the budget exhausted, if the answer would cost more than is left.
  bool found_in(std::string_view text, Budget& budget) const;

  std::string_view source() const { return source_; }
  std::size_t bytes() const;
  // Without lookaround, backreferences, word boundaries, Unicode classes or large counts, none of which
  // providers can turn into a grammar.
  bool is_plain() const { return plain_; }

 private:
  std::string_view source_;
  std::shared_ptr<pcre2_real_code_8> code_;
  std::size_t step_cost_ = 0;
  bool plain_ = true;
};

}  // namespace backstop::schema
