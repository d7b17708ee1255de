#pragma once

#include <atomic>
#include <mutex>

#include "gateway/request/request.hpp"

namespace backstop::gateway {

// What a request asks for: its body, read. Its views point into it, so it stays where it is.
class Payload {
 public:
  // `request` outlives the payload, and so does `batch`, if this is a part of one.
  explicit Payload(const Request& request, Payload* batch = nullptr) : request_(request), batch_(batch) {}
  Payload(const Payload&) = delete;
  Payload& operator=(const Payload&) = delete;

  // Both may run on any thread. The second needs the request to be routed.
  std::optional<Rejection> parse(std::string body);
  std::optional<Rejection> compile_schemas();

  bool is_part() const { return batch_ != nullptr; }
  Payload& whole() { return is_part() ? *batch_ : *this; }  // as the caller sent it

  std::string_view text() const { return document_.text(); }
  std::size_t memory_beyond_text() const;
  // The keywords of tool schemas that cannot be enforced, as a header's value.
  std::string unchecked_keywords() const;

  // Null where there is none.
  const schema::Schema* response_schema() const {
    return response_.all.empty() ? nullptr : response_.all[0].get();
  }
  const schema::Schema* tool_schema(std::size_t tool) const { return tools_.all[tool].get(); }

  // Each is worked out on first need. The first may be asked for on any thread.
  const Result<dialect::Conversation>& conversation();
  std::size_t hash();
  // Counts the conversation among the bytes in flight, if it has been built. The error says there is no room.
  std::optional<Error> charge_conversation();

  dialect::RequestView view;
  std::string unread_body;  // of a request that is passed through, in place of all else

 private:
  const Request& request_;
  Payload* batch_;
  json::Document document_;
  state::SchemaCache::Schemas response_;
  state::SchemaCache::Schemas tools_;

  std::once_flag conversation_read_;
  std::unique_ptr<const Result<dialect::Conversation>> conversation_;
  std::atomic<std::size_t> conversation_bytes_ = 0;
  net::Lease conversation_lease_;
  std::optional<std::size_t> hash_;
};

}  // namespace backstop::gateway
