#include "gateway/delivery/relay.hpp"

#include <algorithm>

#include "backstop/core/text.hpp"

namespace backstop::gateway {
namespace {

using dialect::Event;
using dialect::Part;
using dialect::PartKind;

const Part* part_of(const dialect::Reply& reply, const Event& event) {
  if (event.choice >= reply.choices.size()) return nullptr;
  const std::vector<Part>& parts = reply.choices[event.choice].parts;
  return event.part < parts.size() ? &parts[event.part] : nullptr;
}

Event delta_of(const Part& part, std::size_t choice, std::size_t index) {
  return {.choice = choice,
          .part = index,
          .part_kind = part.kind,
          .text = part.text,
          .id = part.id,
          .name = part.name,
          .signature = part.signature};
}

Event end_of(const Part& part, std::size_t choice, std::size_t index) {
  return {.kind = Event::Kind::part_end, .choice = choice, .part = index, .part_kind = part.kind};
}

bool touches_part(const Event& event) {
  return event.kind == Event::Kind::delta || event.kind == Event::Kind::part_end;
}

}  // namespace

void Relay::on_frame(const Frame& frame, std::span<const Event> events, dialect::Reply& reply) {
  if (must_wait(events, reply)) {
    behind_ = true;
    if (!options_.native) return;
    Held& held = held_.emplace_back(Held{std::string(frame.name), std::string(frame.data)});
    inspect::find_sites(events, frame.data, held.sites);
    held_bytes_ += frame.data.size();
    return;
  }
  const bool catching_up = std::exchange(behind_, false) || stream_ == nullptr;
  if (stream_ == nullptr) stream_ = gate_.claim_stream();
  if (stream_ == nullptr) return;
  if (options_.native) {
    relay_held(nullptr);
    relay(frame);
  } else if (catching_up) {
    write_unsent(reply);
  }
  for (std::size_t choice = 0; catching_up && choice < reply.choices.size(); ++choice) {
    for (std::size_t part = 0; part < reply.choices[choice].parts.size(); ++part)
      note_sent(reply, choice, part);
  }
  for (const Event& event : events) {
    if (catching_up || !touches_part(event) || part_of(reply, event) == nullptr) continue;
    if (!options_.native) write(event, reply, stream_->buffer());
    forget_sent_text(reply, event.choice, event.part);
    note_sent(reply, event.choice, event.part);
  }
}

bool Relay::must_wait(std::span<const Event> events, const dialect::Reply& reply) {
  if (!options_.live || in_tail_) return true;
  bool has_content = false;
  bool finishes = false;
  bool suspect = false;
  for (const Event& event : events) {
    // An error can still follow a finish, so that waits for the end, or for more content.
    const bool continues = !options_.native && event.finish == dialect::Finish::paused;
    finishes =
        finishes || (event.kind == Event::Kind::finish && !continues) || event.kind == Event::Kind::end;
    if (event.kind != Event::Kind::delta) continue;
    if (event.part_kind == PartKind::call) in_tail_ = true;
    const bool shows = options_.native || event.part_kind != PartKind::opaque;
    has_content = has_content || (shows && !trim(event.text).empty());
    suspect = suspect || (!options_.nonce.empty() && may_be_nonce(event, reply));
  }
  return in_tail_ || finishes || suspect || (!has_content && (stream_ == nullptr || behind_));
}

// A model can repeat the nonce, a few characters to a frame.
bool Relay::may_be_nonce(const Event& event, const dialect::Reply& reply) {
  const Part* part = part_of(reply, event);
  if (part == nullptr || (part->kind != PartKind::text && part->kind != PartKind::reasoning)) return false;
  const std::string_view nonce = trim(options_.nonce);
  std::string_view recent = part->text;
  recent.remove_prefix(recent.size() - std::min(recent.size(), event.text.size() + nonce.size()));
  if (contains(recent, nonce)) in_tail_ = true;
  const std::size_t opening = recent.rfind(nonce.front());
  return opening != std::string_view::npos && nonce.starts_with(recent.substr(opening));
}

void Relay::relay(const Frame& frame) {
  if (options_.nonce.empty()) {
    stream_->writer().relay(frame, stream_->buffer());
    return;
  }
  std::string data(frame.data);
  inspect::remove_nonce(data, options_.nonce);
  stream_->writer().relay({frame.name, data}, stream_->buffer());
}

void Relay::relay_held(inspect::Rewriter* rewriter) {
  for (Held& held : held_) {
    if (rewriter != nullptr) held.data = rewriter->rewrite(held.data, held.sites);
    relay({held.name, held.data});
  }
  held_.clear();
  held_bytes_ = 0;
}

void Relay::note_sent(const dialect::Reply& reply, std::size_t choice, std::size_t part) {
  if (sent_.size() <= choice) sent_.resize(choice + 1);
  if (sent_[choice].size() <= part) sent_[choice].resize(part + 1);
  const Part& whole = reply.choices[choice].parts[part];
  sent_[choice][part] = {whole.text.size(), !whole.signature.empty(), whole.ended};
}

// Of text that has gone out, only the end is needed again: to tell a loop from an honest overrun.
void Relay::forget_sent_text(dialect::Reply& reply, std::size_t choice, std::size_t part) {
  constexpr std::size_t most_kept = 512 * 1024;
  Part& whole = reply.choices[choice].parts[part];
  if (whole.text.size() <= most_kept || !options_.plain_text || !inspect::is_generated(whole.kind)) return;
  whole.text = std::string(last_characters(whole.text, most_kept / 8));
}

const Relay::Sent* Relay::sent(std::size_t choice, std::size_t part) const {
  return choice < sent_.size() && part < sent_[choice].size() ? &sent_[choice][part] : nullptr;
}

bool Relay::can_make(const std::vector<inspect::Amendment>& amendments, const dialect::Reply& reply) const {
  return std::ranges::all_of(amendments, [&](const inspect::Amendment& amendment) {
    const Sent* gone = sent(amendment.choice, amendment.part);
    const std::string_view original = reply.choices[amendment.choice].parts[amendment.part].text;
    return gone == nullptr || amendment.text.starts_with(original.substr(0, gone->size));
  });
}

void Relay::relay_rest(const std::vector<inspect::Amendment>& amendments) {
  inspect::Rewriter rewriter;
  for (const inspect::Amendment& amendment : amendments) {
    const Sent* gone = sent(amendment.choice, amendment.part);
    rewriter.add(amendment, gone != nullptr ? gone->size : 0);
  }
  relay_held(amendments.empty() ? nullptr : &rewriter);
  stream_->writer().end_relay(stream_->buffer());
}

void Relay::write(const Event& event, const dialect::Reply& reply, std::string& out) {
  stream_->writer().write(event, reply.origin, out);
}

void Relay::write_start(const dialect::Reply& reply, std::string& out) {
  if (std::exchange(started_, true)) return;
  write({.kind = Event::Kind::start, .id = reply.id, .name = reply.model, .usage = reply.usage}, reply, out);
}

void Relay::write_unsent(const dialect::Reply& reply) {
  write_start(reply, stream_->buffer());
  for (std::size_t choice = 0; choice < reply.choices.size(); ++choice) {
    for (std::size_t index = 0; index < reply.choices[choice].parts.size(); ++index) {
      const Part& part = reply.choices[choice].parts[index];
      const Sent* gone = sent(choice, index);
      Event delta = delta_of(part, choice, index);
      if (gone != nullptr) delta.text.remove_prefix(gone->size);
      if (gone != nullptr && gone->signature) delta.signature = {};
      if (gone == nullptr || !delta.text.empty() || !delta.signature.empty())
        write(delta, reply, stream_->buffer());
      if (part.ended && (gone == nullptr || !gone->ended))
        write(end_of(part, choice, index), reply, stream_->buffer());
    }
  }
}

void Relay::write_ending(const dialect::Reply& reply) {
  write({.kind = Event::Kind::usage, .usage = reply.usage}, reply, stream_->buffer());
  for (std::size_t index = 0; index < reply.choices.size(); ++index) {
    const dialect::Choice& choice = reply.choices[index];
    write({.kind = Event::Kind::finish,
           .choice = index,
           .text = choice.native_finish,
           .signature = choice.continuation,
           .finish = choice.finish},
          reply, stream_->buffer());
  }
  write({.kind = Event::Kind::end}, reply, stream_->buffer());
}

void Relay::write_rest(const dialect::Reply& reply) {
  write_unsent(reply);
  write_ending(reply);
}

void Relay::write_calls_instead(const dialect::Reply& sent_reply, const dialect::Reply& repaired) {
  // The writer has seen none of a relayed stream, and must number what follows as the provider would have.
  const bool must_catch_up = !started_;
  std::string discarded;
  write_start(sent_reply, discarded);
  sent_.resize(std::max(sent_.size(), repaired.choices.size()));
  for (std::size_t choice = 0; choice < sent_.size(); ++choice) {
    for (std::size_t index = 0; must_catch_up && index < sent_[choice].size(); ++index) {
      const Part& part = sent_reply.choices[choice].parts[index];
      Event delta = delta_of(part, choice, index);
      delta.text = delta.text.substr(0, sent_[choice][index].size);
      write(delta, sent_reply, discarded);
      if (sent_[choice][index].ended) write(end_of(part, choice, index), sent_reply, discarded);
    }
    if (choice >= repaired.choices.size()) continue;
    std::size_t next = sent_[choice].size();
    for (const Part& part : repaired.choices[choice].parts) {
      if (part.kind == PartKind::call) write(delta_of(part, choice, next++), repaired, stream_->buffer());
    }
  }
  write_ending(repaired);
}

}  // namespace backstop::gateway
