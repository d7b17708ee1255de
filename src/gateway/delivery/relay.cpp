#include "gateway/delivery/relay.hpp"

#include <algorithm>

#include "backstop/core/text.hpp"

namespace backstop::gateway {
namespace {

using dialect::Event;
using dialect::Part;
using dialect::PartKind;
using dialect::Reply;

// Calls `visit(choice, index, part)`.
template <class Visit>
void for_each_part(const Reply& reply, const Visit& visit) {
  for (std::size_t choice = 0; choice < reply.choices.size(); ++choice) {
    const std::vector<Part>& parts = reply.choices[choice].parts;
    for (std::size_t index = 0; index < parts.size(); ++index) visit(choice, index, parts[index]);
  }
}

bool can_relay_frames(const Relay::Options& options, const inspect::Expectation& expectation) {
  const schema::Cleaned* response = expectation.response.sent;
  const bool is_amended = (response != nullptr && response->reshaping) || expectation.drop_signatures;
  const bool shows_partial_objects = options.live && expectation.request->format != dialect::Format::text;
  return options.native && options.resumes == nullptr && !(is_amended && shows_partial_objects);
}

}  // namespace

Relay::Relay(Options options, const inspect::Expectation& expectation, StreamGate& gate)
    : options_(options),
      expectation_(expectation),
      gate_(gate),
      relays_frames_(can_relay_frames(options, expectation)),
      rules_(expectation, relays_frames_),
      parts_(expectation) {
  // Signatures can be taken out of frames only once they are all there.
  if (relays_frames_ && expectation.drop_signatures) options_.live = false;
  if (options.resumes != nullptr && !trim(options.resumes->text()).empty())
    resumption_.emplace(*options.resumes);
}

void Relay::on_frame(const Frame& frame, std::span<const Event> events, Reply& reply) {
  using Verdict = HoldRules::Verdict;
  has_frames_ = true;
  if (options_.hides_usage && is_unwanted_usage(events, reply)) return;
  Verdict verdict = options_.live ? rules_.judge(events, reply) : Verdict::wait;
  if (resumption_) {
    resumption_->see(events);
    if (!resumption_->overlap()) verdict = Verdict::wait;
  }
  if (verdict == Verdict::wait || (verdict == Verdict::filler && behind_)) {
    hold(frame, events, reply);
    return;
  }
  if (!parts_.attached()) {
    CallerStream* stream = gate_.claim_stream();
    if (stream == nullptr) return;
    enter(*stream, reply);
  }
  if (reply.rewritten) relays_frames_ = false;

  const bool catching_up = std::exchange(behind_, false);
  if (catching_up && relays_frames_) relay_held(nullptr);
  if (catching_up && !relays_frames_) salvage_held();
  if (relays_frames_) relay(frame);
  if (catching_up) {
    for_each_part(reply, [&](std::size_t choice, std::size_t index, const Part& /*part*/) {
      parts_.send(reply, choice, index, relays_frames_);
    });
    return;
  }
  for (const Event& event : events) {
    if (event.kind != Event::Kind::delta && event.kind != Event::Kind::part_end) continue;
    parts_.send(reply, event.choice, event.part, relays_frames_);
  }
}

bool Relay::is_unwanted_usage(std::span<const Event> events, const Reply& reply) const {
  return events.size() == 1 && events.front().kind == Event::Kind::usage && !reply.choices.empty() &&
         reply.choices.front().finish != dialect::Finish::none && !expectation_.request->wants_usage;
}

void Relay::hold(const Frame& frame, std::span<const Event> events, const Reply& reply) {
  behind_ = true;
  if (parts_.attached()) note_end_of_text(events, reply);
  if (!options_.native) return;
  HeldFrame& held = held_.emplace_back(HeldFrame{std::string(frame.name), std::string(frame.data)});
  inspect::find_sites(events, frame.data, held.sites);
  held_bytes_ += frame.data.size();
}

void Relay::note_end_of_text(std::span<const Event> events, const Reply& reply) {
  const auto is_sent_text = [&](std::size_t choice, std::size_t index) {
    const Part& part = reply.choices[choice].parts[index];
    const std::size_t sent = std::min(parts_.sent_bytes(choice, index), part.text.size());
    return part.kind == PartKind::text && trim(std::string_view(part.text).substr(sent)).empty();
  };
  for (const Event& event : events) {
    const bool is_call = event.kind == Event::Kind::delta && event.part_kind == PartKind::call;
    if (is_call && event.part > 0 && is_sent_text(event.choice, event.part - 1)) {
      parts_.stream().note(CallerStream::TextState::call_follows);
    } else if (event.kind == Event::Kind::part_end && is_sent_text(event.choice, event.part)) {
      parts_.stream().note(CallerStream::TextState::ended);
    }
  }
}

void Relay::enter(CallerStream& stream, const Reply& reply) {
  if (parts_.attached()) return;
  parts_.attach(stream);
  if (reply.rewritten || !has_frames_) relays_frames_ = false;
  stream.begin(reply, relays_frames_);
  if (options_.resumes != nullptr)
    parts_.carry_on(reply, resumption_ ? resumption_->overlap().value_or(0) : 0);
}

void Relay::relay(const Frame& frame) {
  if (expectation_.nonce.empty()) {
    parts_.stream().relay(frame);
    return;
  }
  std::string data(frame.data);
  inspect::remove_nonce(data, expectation_.nonce);
  parts_.stream().relay({frame.name, data});
}

void Relay::relay_held(inspect::Rewriter* rewriter) {
  for (HeldFrame& held : held_) {
    if (rewriter != nullptr) held.data = rewriter->rewrite(held.data, held.sites);
    relay({held.name, held.data});
  }
  held_.clear();
  held_bytes_ = 0;
}

void Relay::salvage_held() {
  json::Document document;
  for (HeldFrame& held : held_) {
    inspect::remove_nonce(held.data, expectation_.nonce);
    if (const auto frame = document.adopt(std::move(held.data))) parts_.stream().writer().salvage(*frame);
  }
  held_.clear();
  held_bytes_ = 0;
}

bool Relay::has_misread(const Reply& reply, const std::vector<inspect::Amendment>& amendments) const {
  bool misread = false;
  for_each_part(reply, [&](std::size_t choice, std::size_t index, const Part& part) {
    if (!parts_.restores(choice, index)) return;
    const auto amended = std::ranges::find_if(amendments, [&](const inspect::Amendment& amendment) {
      return amendment.choice == choice && amendment.part == index;
    });
    misread =
        misread || !parts_.agrees(choice, index, amended != amendments.end() ? amended->text : part.text);
  });
  return misread;
}

bool Relay::can_make(const std::vector<inspect::Amendment>& amendments) const {
  if (!parts_.attached()) return true;
  return std::ranges::all_of(amendments, [&](const inspect::Amendment& amendment) {
    return parts_.agrees(amendment.choice, amendment.part, amendment.text);
  });
}

void Relay::finish(CallerStream& stream, Reply& reply, const std::vector<inspect::Amendment>& amendments) {
  enter(stream, reply);
  if (relays_frames_ && !reply.rewritten) {
    inspect::Rewriter rewriter;
    for (const inspect::Amendment& amendment : amendments) {
      const std::size_t sent = parts_.sent_bytes(amendment.choice, amendment.part);
      rewriter.add(amendment, std::min(sent, amendment.text.size()));
    }
    relay_held(amendments.empty() ? nullptr : &rewriter);
    stream.writer().end_relay(stream.buffer());
    return;
  }
  salvage_held();
  inspect::amend(reply, amendments);
  for_each_part(reply, [&](std::size_t choice, std::size_t index, const Part& part) {
    parts_.send_rest(reply, choice, index, part.text);
  });
  parts_.send_ending(reply);
}

void Relay::finish_with_calls(CallerStream& stream, const Reply& own, const Reply& repaired) {
  enter(stream, own);
  for_each_part(own, [&](std::size_t choice, std::size_t index, const Part& part) {
    if (part.kind != PartKind::text) return;
    std::string prose = part.text.substr(0, rules_.prose_bytes(choice, index));
    inspect::remove_nonce(prose, expectation_.nonce);
    if (!prose.empty()) parts_.send_rest(own, choice, index, prose);
  });
  // The caller has had its text. Other words count only where they stand in for the calls, as a refusal does.
  PartSender later(expectation_);
  later.attach(stream);
  later.leave_out_reasoning();
  for_each_part(repaired, [&](std::size_t choice, std::size_t index, const Part& part) {
    const bool explains =
        part.kind == PartKind::text && repaired.choices[choice].finish == dialect::Finish::refusal;
    if (part.kind == PartKind::call || part.kind == PartKind::refusal || explains) {
      later.send_rest(repaired, choice, index, part.text);
    }
  });
  later.send_ending(repaired);
}

}  // namespace backstop::gateway
