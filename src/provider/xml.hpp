#pragma once

#include <string>
#include <string_view>

namespace backstop::provider {

// The text at a path such as ErrorResponse.Error.Code, in a reply of AWS STS. Empty if it is not there, or
// if `document` is not XML.
std::string xml_text(std::string_view document, const std::string& path);

}  // namespace backstop::provider
