#include "dialect/common/request_writer.hpp"

#include <algorithm>

#include "dialect/common/names.hpp"
#include "dialect/common/words.hpp"
#include "dialect/common/writing.hpp"

namespace backstop::dialect {

void write_text(json::Writer& out, const Text& text) {
  if (text.source()) {
    out.value(text.source());
  } else {
    out.string(text.str());
  }
}

void write_texts(json::Writer& out, std::span<const Block> blocks, std::string_view separator) {
  const auto is_text = [](const Block& block) { return block.kind == Block::Kind::text; };
  if (std::ranges::count_if(blocks, is_text) == 1) {
    write_text(out, std::ranges::find_if(blocks, is_text)->text);
    return;
  }
  std::string joined = "\"";
  const auto add = [&](const Text& text) {
    const std::string quoted = text.source() ? "" : json::quote(text.str());
    joined += text.source() ? text.as_written() : std::string_view(quoted).substr(1, quoted.size() - 2);
  };
  for (const Block& block : blocks) {
    if (!is_text(block)) continue;
    if (joined.size() > 1) add(separator);
    add(block.text);
  }
  out.raw(joined += '"');
}

void write_description(json::Writer& out, const Tool& tool) {
  if (!tool.description.empty()) write_text(out.key("description"), tool.description);
}

bool is_blank(const Text& text) {
  const std::string_view written = trim(text.as_written());
  return written.empty() || (written.front() == '\\' && trim(text.str()).empty());
}

void BasicRequestWriter::write_call_arguments(json::Writer& out, const Block& call) {
  const auto root = scratch_.parse(is_blank(call.text) ? "{}" : call.text.str());
  if (root && root->is_object()) {
    out.value(*root);
  } else {
    write_text(out.begin_object().key(unparsed_arguments), call.text);
    out.end_object();
  }
}

void BasicRequestWriter::write_call_id(std::string_view key, const Block& block) {
  if (prompt_.quirks.short_call_ids) {
    out_.key(key).string(short_call_id(block.id));
  } else {
    out_.key(key).string(block.id);
  }
}

Result<std::string> BasicRequestWriter::finish() {
  out_.end_object();
  if (fault_) return *fault_;
  return std::move(body_);
}

}  // namespace backstop::dialect
