#pragma once

#include <optional>
#include <string>
#include <string_view>

// Passes over the escapes of JSON strings. Whole prompts and replies go through them, so each takes a block
// of bytes at a time.
namespace backstop::json {

// The place of the first escape that JSON does not allow. `json` must not begin inside an escape.
std::optional<std::size_t> find_bad_escape(std::string_view json);

// Unescapes what stands between a string's quotes into `room`; half a surrogate pair becomes U+FFFD. It reads
// and writes up to `padding` bytes past the text, even if an escape is bad.
std::string_view unescape(std::string_view escaped, char* room);

// JavaScript writes half a surrogate pair when a string was cut inside an emoji. This puts U+FFFD in the
// place of each, and says whether there was any.
bool replace_lone_surrogates(std::string& json);

}  // namespace backstop::json
