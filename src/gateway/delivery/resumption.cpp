#include "gateway/delivery/resumption.hpp"

#include <algorithm>

#include "backstop/core/text.hpp"

namespace backstop::gateway {
namespace {

using TextState = CallerStream::TextState;

bool looks_finished(std::string_view text) {
  constexpr std::string_view endings[] = {".",   "!",  "?", "\"", ")",  "]",  "}",
                                          "```", "**", "|", "。", "！", "？", "”"};
  return std::ranges::any_of(endings, [&](std::string_view ending) { return trim(text).ends_with(ending); });
}

}  // namespace

void Resumption::see(std::span<const dialect::Event> events) {
  for (const dialect::Event& event : events) {
    if (seam_.verdict() != Seam::Verdict::pending) return;
    if (event.kind != dialect::Event::Kind::delta || event.part_kind != dialect::PartKind::text) continue;
    seam_.add(event.text);
    if (seam_.verdict() == Seam::Verdict::accepted) overlap_ = seam_.overlap();
  }
}

bool Resumption::conclude(const dialect::Reply& reply) {
  concluded_ = true;
  if (reply.choices.size() != 1) {
    overlap_.reset();
    return false;
  }
  std::string text;
  bool has_calls = false;
  for (const dialect::Part& part : reply.choices.front().parts) {
    if (part.kind == dialect::PartKind::text) text += part.text;
    has_calls |= part.kind == dialect::PartKind::call;
  }
  if (!overlap_) {
    Seam whole(sent_);
    whole.add(text);
    whole.end();
    if (whole.verdict() == Seam::Verdict::accepted) overlap_ = whole.overlap();
  }
  // Only the call was missing, so what the model says before it this time does not matter.
  if (!overlap_ && state_ == TextState::call_follows && has_calls) overlap_ = text.size();
  if (!overlap_) return false;
  // A model may take the last words for all that is wanted.
  const bool adds_nothing =
      !has_calls && trim(std::string_view(text).substr(std::min(*overlap_, text.size()))).empty();
  const bool was_finished =
      state_ == TextState::ended || (state_ == TextState::open && looks_finished(sent_));
  if (adds_nothing && !was_finished) overlap_.reset();
  return overlap_.has_value();
}

bool Resumption::refused() const {
  if (concluded_) return !overlap_;
  return seam_.verdict() == Seam::Verdict::rejected && state_ != TextState::call_follows;
}

}  // namespace backstop::gateway
