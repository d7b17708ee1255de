#include "gateway/delivery/hold_rules.hpp"

#include <algorithm>

#include "backstop/core/text.hpp"

namespace backstop::gateway {

using dialect::Event;
using dialect::PartKind;

HoldRules::HoldRules(const inspect::Expectation& expectation, bool relayed)
    : expectation_(expectation), relayed_(relayed) {
  if (expectation.restoration != nullptr) stops_ = expectation.restoration->stops();
}

HoldRules::Verdict HoldRules::judge(std::span<const Event> events, const dialect::Reply& reply) {
  bool has_content = false;
  bool ends_text = false;
  bool finishes = false;
  for (const Event& event : events) {
    switch (event.kind) {
      case Event::Kind::delta:
        // A call waits until it is known to be valid, and all that follows keeps its place behind it.
        if (event.part_kind == PartKind::call) holds_the_rest_ = true;
        if (event.part_kind == PartKind::opaque) {
          has_content |= relayed_ && (has_begun_ || !event.text.empty());
        } else {
          has_content |= !trim(event.text).empty();
        }
        if (!expectation_.request->tools.empty()) watch_for_markup(event);
        if (!expectation_.nonce.empty() || !stops_.empty()) watch_for_removals(event, reply);
        break;
      // Text stays open until something follows it, so that another attempt can carry it on.
      case Event::Kind::restated:
      case Event::Kind::part_end:
        ends_text |= event.part_kind == PartKind::text;
        break;
      // An error can still follow a finish, so that waits for the end, or for more content.
      case Event::Kind::finish:
        finishes |= relayed_ || event.finish != dialect::Finish::paused;
        break;
      case Event::Kind::end:
        finishes = true;
        break;
      default:
        break;
    }
  }
  if (holds_the_rest_ || finishes || ends_text || may_begin_removal_ || suspect_parts_ > 0)
    return Verdict::wait;
  has_begun_ |= has_content;
  return has_content ? Verdict::content : Verdict::filler;
}

std::size_t HoldRules::prose_bytes(std::size_t choice, std::size_t part) const {
  const auto found = markup_.find({choice, part});
  return found == markup_.end() ? std::string::npos : found->second.watch.start().value_or(std::string::npos);
}

void HoldRules::watch_for_markup(const Event& event) {
  if (event.part_kind != PartKind::text || event.text.empty()) return;
  MarkupWatch& part = markup_.try_emplace({event.choice, event.part}, expectation_).first->second;
  if (part.suspects) --suspect_parts_;
  part.suspects = part.watch.feed(event.text);
  if (part.suspects) ++suspect_parts_;
}

// A model can repeat the nonce, or write a stop sequence that its target was not sent, a few characters to a
// frame. Either is taken out once the reply has ended.
void HoldRules::watch_for_removals(const Event& event, const dialect::Reply& reply) {
  if (event.part_kind != PartKind::text && event.part_kind != PartKind::reasoning) return;
  const std::string_view text = reply.choices[event.choice].parts[event.part].text;
  may_begin_removal_ = false;
  const auto watch_for = [&](std::string_view unwanted) {
    if (unwanted.empty()) return;
    const std::string_view recent =
        text.substr(text.size() - std::min(text.size(), event.text.size() + unwanted.size()));
    if (contains(recent, unwanted)) holds_the_rest_ = true;
    for (std::size_t at = recent.find(unwanted.front()); at != std::string_view::npos;
         at = recent.find(unwanted.front(), at + 1)) {
      may_begin_removal_ |= unwanted.starts_with(recent.substr(at));
    }
  };
  watch_for(trim(expectation_.nonce));
  if (event.part_kind == PartKind::text) std::ranges::for_each(stops_, watch_for);
}

}  // namespace backstop::gateway
