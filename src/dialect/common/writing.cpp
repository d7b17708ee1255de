#include "dialect/common/writing.hpp"

#include <zlib.h>

#include <ctime>

#include "backstop/core/random.hpp"
#include "dialect/common/words.hpp"

namespace backstop::dialect {

bool is_portable_call_id(std::string_view id) {
  const auto is_allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '-';
  };
  return !id.empty() && id.size() <= 40 && std::ranges::all_of(id, is_allowed);
}

std::string portable_call_id(std::string_view id) {
  if (id.empty()) return invented_id("call");
  if (is_portable_call_id(id)) return std::string(id);
  // Checksums, because every replica and every release must arrive at the same id.
  const auto* bytes = reinterpret_cast<const Bytef*>(id.data());
  return concat({"call_", std::to_string(crc32_z(0, bytes, id.size())), "_",
                 std::to_string(adler32_z(1, bytes, id.size()))});
}

std::string invented_id(std::string_view prefix) { return concat({prefix, "_bs", random_hex(24)}); }

bool is_invented_id(std::string_view id) {
  const std::size_t at = id.find('_');
  if (at == std::string_view::npos || id.substr(at, 3) != "_bs") return false;
  const std::string_view digits = id.substr(at + 3, 24);
  return !digits.empty() && digits.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::int64_t unix_time() { return std::time(nullptr); }

void write_arguments(json::Writer& out, std::string_view text) {
  json::Document document;
  if (const auto root = document.parse(trim(text).empty() ? "{}" : text); root && root->is_object()) {
    text.find_first_of("\r\n") == std::string_view::npos ? out.value(*root) : out.compact(*root);
  } else {
    out.begin_object().key(unparsed_arguments).string(text).end_object();
  }
}

bool has_kind(std::span<const Block> blocks, Block::Kind kind) {
  return std::ranges::find(blocks, kind, &Block::kind) != blocks.end();
}

std::span<const Block> after_results(const Turn& turn) {
  return {
      std::ranges::find_if(turn.blocks, [](const Block& block) { return block.kind != Block::Kind::result; }),
      turn.blocks.end()};
}

std::vector<Block> media_of_results(const Turn& turn) {
  std::vector<Block> media;
  for (const Block& block : turn.blocks) {
    for (const Block& item : block.content) {
      if (item.kind == Block::Kind::media) media.push_back(item);
    }
  }
  return media;
}

const Block& opening_block() {
  static const Block block{.text = "(start of the conversation)"};
  return block;
}

std::string url_of(const Media& media) {
  return media.url.empty() ? concat({"data:", media.type, ";base64,", media.data}) : std::string(media.url);
}

bool is_reachable(const Media& media) {
  return media.url.empty() || ((media.url.starts_with("https://") || media.url.starts_with("http://")) &&
                               !contains(media.url, "//generativelanguage.googleapis.com/"));
}

std::optional<std::string> plain_text_of(const Media& media) {
  if (!media.url.empty() || !(media.type.starts_with("text/") || media.type == "application/json")) {
    return std::nullopt;
  }
  auto text = base64_decode(media.data);
  if (text && excerpt(*text, text->size()) != *text) return std::nullopt;  // it is not UTF-8
  return text;
}

Error unsupported_media(const Media& media) {
  return {concat({"this provider cannot take ", media.url.empty() ? "a file" : "a link to a file",
                  " of type '", excerpt(media.type, 60), "'"})};
}

void write_cache_control(json::Writer& out, const CacheMark& mark) {
  if (!mark.set) return;
  out.key("cache_control")
      .begin_object()
      .key("type")
      .string("ephemeral")
      .string_if("ttl", mark.ttl)
      .end_object();
}

void write_strings(json::Writer& out, std::string_view key, std::span<const std::string_view> strings) {
  if (strings.empty()) return;
  out.key(key).begin_array();
  for (const std::string_view text : strings) out.string(text);
  out.end_array();
}

DeclaredCall as_declared(std::string_view name, std::string_view arguments, const RequestView& request) {
  DeclaredCall call{.name = std::string(name), .input = std::string(arguments_or_empty(arguments))};
  const auto tool = std::ranges::find(request.tools, name, &ToolView::name);
  if (tool == request.tools.end()) return call;
  if (!tool->space.empty()) call.name = tool->own_name();
  call.space = tool->space;
  call.custom = tool->custom;
  if (json::Document document; call.custom && document.parse(arguments)) {
    if (const json::Value input = document.root()[custom_tool_parameter]; input.is_string()) {
      call.input = input.str();
    }
  }
  return call;
}

void keep_object(json::Value value, std::string& kept) {
  if (!value.is_object()) return;
  kept.clear();
  json::Writer(kept).compact(value);
}

void relay_named(const Frame& frame, std::string& out) {
  json::Document document;
  const bool lacks_name = frame.name.empty() && document.parse(frame.data);
  const std::string_view name = lacks_name ? document.root()["type"].str() : frame.name;
  append_sse(out, name.substr(0, name.find_first_of("\r\n")), frame.data);
}

SseObject::SseObject(std::string& out, std::string_view type) : json::Writer(out), text_(out) {
  if (!type.empty()) out.append("event: ").append(type) += '\n';
  out += "data: ";
  begin_object().string_if("type", type);
}

void SseObject::finish() {
  end_object();
  text_ += "\n\n";
}

}  // namespace backstop::dialect
