#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "backstop/core/failure.hpp"

namespace backstop::dialect {

// What a provider said when it refused a request, without the words that it only repeated from that request.
class Complaint {
 public:
  explicit Complaint(const Failure& failure);

  // `phrases` are in lower case, with | between alternatives. A phrase matches whole words, so "stream" is
  // not in "octet-stream" or "upstream"; one that ends in * may go on.
  bool says(std::string_view phrases) const;
  // The number that comes right after one of `phrases`.
  std::optional<std::int64_t> number_after(std::string_view phrases) const;

 private:
  std::size_t end_of(std::string_view phrase, std::size_t from) const;

  std::string text_;
};

}  // namespace backstop::dialect
