#include "gateway/report/content.hpp"

#include <algorithm>
#include <array>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"

namespace backstop::gateway {
namespace {

using dialect::Block;

bool shapes_the_request(std::string_view header) {
  static constexpr auto names = std::to_array<std::string_view>(
      {"user-agent", "anthropic-version", "anthropic-beta", "x-anthropic-beta", "openai-beta", "api-revision",
       "x-goog-api-client", "x-vertex-ai-llm-request-type", "x-vertex-ai-llm-shared-request-type"});
  if (header.starts_with("x-backstop-")) return header != "x-backstop-key";
  return std::ranges::count(names, header) > 0;
}

void write_parts(json::Writer& out, const std::vector<Block>& blocks) {
  out.begin_array();
  for (const Block& block : blocks) {
    out.begin_object().key("type");
    switch (block.kind) {
      case Block::Kind::text:
        out.string("text").key("content").string(block.text);
        break;
      case Block::Kind::reasoning:
        out.string("reasoning").key("content").string(block.text);
        break;
      case Block::Kind::media:
        out.string("blob").key("mime_type").string(block.media.type).key("content").string("");
        break;
      case Block::Kind::call:
        out.string("tool_call").key("id").string(block.id).key("name").string(block.name);
        out.key("arguments").string(block.text);
        break;
      case Block::Kind::result:
        write_parts(out.string("tool_call_response").key("id").string(block.id).key("response"),
                    block.content);
        break;
    }
    out.end_object();
  }
  out.end_array();
}

}  // namespace

observe::RequestCopy copy_for_replay(const net::Request& head, std::string_view body) {
  observe::RequestCopy copy{.path = std::string(head.path()), .body = std::string(body)};
  char separator = '?';
  for (const std::string_view name : {"alt", "api-version", "beta"}) {
    if (const auto value = head.query(name))
      copy.path.append(1, std::exchange(separator, '&'))
          .append(name)
          .append("=")
          .append(percent_encode(*value));
  }
  for (std::size_t at = 0; at < head.headers.size(); ++at) {
    const auto [name, value] = head.headers[at];
    if (shapes_the_request(name)) copy.headers.emplace_back(name, value);
  }
  return copy;
}

std::string input_messages(const dialect::Conversation& conversation) {
  std::string text;
  json::Writer out(text);
  const auto write_message = [&](std::string_view role, const std::vector<Block>& blocks) {
    write_parts(out.begin_object().key("role").string(role).key("parts"), blocks);
    out.end_object();
  };
  out.begin_array();
  if (!conversation.system.empty()) write_message("system", conversation.system);
  for (const dialect::Turn& turn : conversation.turns)
    write_message(turn.role == dialect::Turn::Role::user ? "user" : "assistant", turn.blocks);
  out.end_array();
  return text;
}

}  // namespace backstop::gateway
