#pragma once

#include <span>
#include <string_view>

#include "backstop/core/failure.hpp"

namespace backstop::dialect {

// Whether another request with the same key would get the same error.
enum class About { request, key };

// A provider's own code, type or reason, in lower case.
struct ErrorCode {
  std::string_view code;
  FailureKind kind;
  About about = About::request;
};

// Words of a message, in lower case and outside its quotations. The first row that matches counts.
struct ErrorText {
  std::string_view says;  // a * stands for any words
  FailureKind kind;
  About about = About::request;
};

std::span<const ErrorCode> error_codes();
std::span<const ErrorText> error_texts();

// The row that decides what `message` means under `status`, or null.
const ErrorText* error_text_for(int status, std::string_view message);

}  // namespace backstop::dialect
