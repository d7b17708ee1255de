#pragma once

#include <string>
#include <string_view>

#include "backstop/core/json_writer.hpp"
#include "backstop/dialect/reply.hpp"
#include "backstop/dialect/request.hpp"

// The objects that a whole response and a streamed one are both made of.
namespace backstop::dialect::openai_responses {

// A part as an output item.
struct OutputItem {
  OutputItem(Part from, Id from_dialect, const RequestView& request);

  // Whole, or empty as a stream announces it.
  void write(json::Writer& out, bool whole) const;
  std::string text() const;
  // The one piece of a message's content or of a reasoning summary.
  void write_content(json::Writer& out, bool whole) const;
  // Whether a caller that refers to items needs it stowed; it sends calls back whole.
  bool needs_stowing() const;

  Part part;
  Id origin;
  std::string id;
  bool cut_off = false;
  std::string_view space;       // of the tool that a call is for
  bool custom = false;          // the call's text is a custom tool's input, not arguments
  std::string earlier_content;  // of a relayed message: the pieces before this part, with commas between them
};

// Whether a part, or its first delta, makes an item. OpenAI's own all do, so that their numbers stay.
template <class PartOrEvent>
bool makes_item(const PartOrEvent& part, PartKind kind, Id origin) {
  if (kind == PartKind::opaque) return origin == Id::openai_responses && !part.text.empty();
  return origin == Id::openai_responses || kind == PartKind::call || !part.text.empty() ||
         (kind == PartKind::reasoning && !part.signature.empty());
}

std::string response_id(std::string_view providers, Id origin);
bool is_complete(const Choice& choice);

// `output` is the JSON of the items, with commas between them. Without a `choice` or an `error`, it is in
// progress.
struct ResponseObject {
  std::string_view id;
  std::string_view model;
  std::int64_t created = 0;
  std::string_view output;
  const Choice* choice = nullptr;
  Usage usage;
  std::string_view providers_usage;  // as JSON, in place of `usage`
  json::Value error;
};
void write_response(json::Writer& out, const ResponseObject& response, const RequestView& request);

}  // namespace backstop::dialect::openai_responses
