#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "document.hpp"

namespace backstop::config {

// A file's text, made ready for the YAML parser. Each ${VAR} is swapped for a marker and filled in after
// parsing, so that it needs no quotes, and no value from the environment can change the file's structure.
class SourceText {
 public:
  // Takes UTF-8 with any line ends. UTF-16 and UTF-32 are left as they are, for the parser.
  explicit SourceText(std::string_view bytes);

  const std::string& masked() const { return masked_; }
  // A scalar of the masked text, as the file spells it.
  std::string spelling(std::string_view scalar) const;

 private:
  std::string masked_;
  std::vector<std::string> references_;
};

// Fills in the variables of a scalar as the file spells it. A mistake is reported at `place`.
std::string expand_variables(std::string_view scalar, const Environment& environment, const Node& place);

}  // namespace backstop::config
