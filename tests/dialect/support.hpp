#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/dialect/dialect.hpp"
#include "support/shared_data.hpp"

namespace backstop::dialect {

using ::testing::HasSubstr;
using ::testing::Not;

inline constexpr std::array caller_ids{Id::openai_chat, Id::openai_responses, Id::gemini, Id::anthropic};
inline constexpr std::array provider_ids{Id::openai_chat, Id::openai_responses, Id::gemini, Id::anthropic,
                                         Id::bedrock};

std::string label_of(Id id);

// Compact, with the keys of objects sorted.
std::string canonical(json::Value value);
std::string canonical(std::string_view text);
// The canonical text at a path such as "messages/0/content", or "" if there is nothing there.
std::string json_at(std::string_view text, std::string_view path);

// A caller's request, which must be valid.
struct Call {
  Call(Id caller, std::string_view body);
  std::string edited(Changes changes = {}) const;
  // The request for a provider of another dialect, or "refused: " and the reason.
  std::string translated(Id provider, Changes changes = {}) const;

  Id dialect;
  json::Document document;
  RequestView view;
};
Call simple_call(Id caller);  // says "Hi"

struct Decoded {
  Reply reply;
  std::optional<Failure> failure;
  bool complete = true;
  std::string assembled;  // of a stream in a caller's dialect

  const Choice& choice() const;
  std::string text(PartKind kind = PartKind::text) const;
  std::vector<std::string> calls() const;  // each as name(arguments)
};
Decoded decode_body(Id provider, std::string_view body);
Decoded decode_stream(Id provider, std::string_view bytes, std::size_t read_size = 4096);

std::string sse_of(const std::vector<std::string>& events);
// `reply` as a stream for `call`, with its text in pieces of `piece_size` characters.
std::string stream_of(const Reply& reply, const Call& call, std::size_t piece_size = 1000);

// One message of AWS's event stream.
std::string event_stream_message(std::string_view header, std::string_view value, std::string_view payload);

}  // namespace backstop::dialect
