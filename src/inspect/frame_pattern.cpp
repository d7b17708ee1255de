#include "backstop/inspect/frame_pattern.hpp"

#include "inspect/markup_reader.hpp"

namespace backstop::inspect {
namespace {

// The size of the string that `text` begins with, if that is printable ASCII without escapes, or else 0.
std::size_t plain_string_size(std::string_view text) {
  if (!text.starts_with('"')) return 0;
  for (std::size_t at = 1; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    if (byte == '"') return at + 1;
    if (byte < ' ' || byte > '~' || byte == '\\') break;
  }
  return 0;
}

bool only_adds_text(const dialect::Event& event) {
  return event.kind == dialect::Event::Kind::delta && !event.text.empty() &&
         (event.part_kind == dialect::PartKind::text || event.part_kind == dialect::PartKind::reasoning) &&
         event.text.data() == event.source.str().data() && event.id.empty() && event.name.empty() &&
         event.signature.empty() && !event.irregular;
}

}  // namespace

void FramePattern::learn(const Frame& frame, json::Value data, std::span<const dialect::Event> events) {
  constexpr std::size_t largest_frame = 2048;
  known_ = events.size() == 1 && frame.data.size() <= largest_frame && only_adds_text(events.front());
  if (!known_) return;
  event_ = events.front();
  name_ = frame.name;
  data_ = frame.data;
  const auto offset_of = [&](json::Value value) {
    return static_cast<std::size_t>(value.raw().data() - frame.data.data());
  };
  const std::string_view all = data_;
  before_ = all.substr(0, offset_of(event_.source));
  text_ = all.substr(before_.size(), event_.source.raw().size());
  const std::size_t text_end = before_.size() + text_.size();

  const json::Value last = data.back();
  has_padding_ =
      last.is_string() && (last.key() == "obfuscation" || last.key() == "p") && offset_of(last) >= text_end;
  between_ = all.substr(text_end, has_padding_ ? offset_of(last) - text_end : 0);
  after_ = all.substr(has_padding_ ? offset_of(last) + last.raw().size() : text_end);
}

const dialect::Event* FramePattern::match(const Frame& frame) {
  if (!known_ || frame.name != name_ || !frame.data.starts_with(before_)) return nullptr;
  std::string_view rest = frame.data.substr(before_.size());
  if (!rest.starts_with('"')) return nullptr;
  const std::size_t plain_size = plain_string_size(rest);
  const std::string_view text = rest.substr(0, plain_size > 0 ? plain_size : quoted_size(rest));
  rest.remove_prefix(text.size());
  // With the same text, the rest could be that token's log probability again, which must not be dropped.
  if (text == text_ || text.size() <= 2 || !rest.starts_with(between_)) return nullptr;
  rest.remove_prefix(between_.size());
  const std::size_t padding_size = has_padding_ ? plain_string_size(rest) : 0;
  if ((has_padding_ && padding_size == 0) || rest.substr(padding_size) != after_) return nullptr;

  node_ = json::Node::of(json::Type::string, text);
  event_.source = json::Value(&node_);
  if (plain_size == 0) {
    if (!escaped_text_.parse(text)) return nullptr;
    unescaped_.string = escaped_text_.root().str();
    node_ = json::Node::of(json::Type::string, text, &unescaped_);
  }
  event_.text = event_.source.str();
  return &event_;
}

std::string FramePattern::frame_with(std::string_view json_string) const {
  return std::string(before_).append(json_string).append(data_, before_.size() + text_.size());
}

}  // namespace backstop::inspect
