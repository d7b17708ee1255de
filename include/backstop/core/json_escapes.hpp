#pragma once

#include <string>
#include <string_view>

// Passes over the escapes of JSON strings. Whole prompts and replies go through them, so each takes a block
// of bytes at a time.
namespace backstop::json {

// Whether every backslash is followed by one of the usual letters, which proves the escapes valid. `escaped`
// is what stands between a string's quotes, and is at least 32 bytes long.
bool has_only_common_escapes(std::string_view escaped);

// Unescapes such a string into `room`. It reads and writes up to `padding` bytes past the text.
std::string_view unescape_common(std::string_view escaped, char* room);

// JavaScript writes half a surrogate pair when a string was cut inside an emoji. This puts U+FFFD in the
// place of each, and says whether there was any.
bool replace_lone_surrogates(std::string& json);

}  // namespace backstop::json
