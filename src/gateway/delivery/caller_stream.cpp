#include "gateway/delivery/caller_stream.hpp"

#include <algorithm>

#include "backstop/core/text.hpp"
#include "gateway/delivery/seam.hpp"

namespace backstop::gateway {

bool CallerStream::can_resume() const {
  if (forgot_text_ || sent_.choices.size() != 1 || request_.structured()) return false;
  return std::ranges::all_of(sent_.choices.front().parts, [](const dialect::Part& part) {
    return part.kind == dialect::PartKind::text || part.kind == dialect::PartKind::reasoning;
  });
}

std::optional<dialect::Changes::Repair> CallerStream::resume_turns() const {
  const std::string so_far = text();
  if (trim(so_far).empty()) return std::nullopt;
  return turns_to_resume(so_far);
}

void CallerStream::begin(const dialect::Reply& reply, bool relayed) {
  if (std::exchange(begun_, true)) return;
  sent_.id = reply.id;
  sent_.model = reply.model;
  relaying_ = relayed;
  if (relayed) return;
  write({.kind = dialect::Event::Kind::start, .id = reply.id, .name = reply.model, .usage = reply.usage},
        reply.origin);
}

void CallerStream::record(const dialect::Event& event) {
  if (!event.text.empty()) text_state_ = TextState::open;
  sent_.apply(event);
}

void CallerStream::write(const dialect::Event& event, dialect::Id origin) {
  if (std::exchange(relaying_, false)) writer().take_over(sent_);
  writer().write(event, origin, buffer_);
  if (event.kind == dialect::Event::Kind::delta || event.kind == dialect::Event::Kind::part_end)
    record(event);
}

std::size_t CallerStream::part_count(std::size_t choice) const {
  return choice < sent_.choices.size() ? sent_.choices[choice].parts.size() : 0;
}

std::string CallerStream::text() const {
  std::string joined;
  for (std::size_t number = 0; number < part_count(0); ++number) {
    if (part(0, number).kind == dialect::PartKind::text) joined += part(0, number).text;
  }
  return joined;
}

void CallerStream::forget(std::size_t choice, std::size_t number, std::string_view tail) {
  sent_.choices[choice].parts[number].text = std::string(tail);
  forgot_text_ = true;
}

}  // namespace backstop::gateway
