#include "gateway/delivery/part_sender.hpp"

#include "backstop/core/text.hpp"

namespace backstop::gateway {

using dialect::Event;
using dialect::Part;
using dialect::PartKind;
using dialect::Reply;

void PartSender::carry_on(const Reply& reply, std::size_t overlap) {
  const std::size_t count = stream_->part_count(0);
  if (count == 0 || reply.choices.empty()) return;
  carries_on_ = true;
  // Reasoning that broke off is done again. Otherwise the caller has had its reasoning.
  const Part& last = stream_->part(0, count - 1);
  leaves_out_reasoning_ = last.kind == PartKind::text || last.ended;
  const std::vector<Part>& parts = reply.choices.front().parts;
  for (std::size_t index = 0; index < parts.size() && overlap > 0; ++index) {
    if (parts[index].kind == PartKind::call || parts[index].kind == PartKind::refusal) continue;
    Progress& progress = progress_of(reply, 0, index);
    const std::size_t size = parts[index].kind == PartKind::text ? parts[index].text.size() : 0;
    progress.taken = progress.repeated = std::min(overlap, size);
    overlap -= progress.taken;
    progress.left_out = overlap > 0;
  }
}

void PartSender::send(Reply& reply, std::size_t choice, std::size_t index, bool relayed) {
  Part& part = reply.choices[choice].parts[index];
  Progress& progress = progress_of(reply, choice, index);
  if (progress.left_out) return;
  std::string_view piece = std::string_view(part.text).substr(progress.taken);
  progress.taken = part.text.size();
  const schema::Cleaned* schema = expectation_.response.sent;
  if (schema != nullptr && schema->reshaping && part.kind == PartKind::text && !part.commentary) {
    if (!progress.restorer) progress.restorer.emplace(schema->reshaping);
    piece = progress.restorer->feed(piece);
  }
  emit(reply, choice, index, piece, relayed);

  // Of plain text that has gone out, only the end is needed again: to tell a loop from an honest overrun.
  constexpr std::size_t most_kept = 512 * 1024;
  if (part.text.size() <= most_kept || expectation_.request->format != dialect::Format::text ||
      !inspect::is_generated(part.kind) || stream_->restates_text() || !progress.number) {
    return;
  }
  part.text = std::string(last_characters(part.text, most_kept / 8));
  stream_->forget(choice, *progress.number, part.text);
  progress = {.number = progress.number, .taken = part.text.size()};
}

void PartSender::send_rest(const Reply& reply, std::size_t choice, std::size_t index, std::string_view text) {
  Progress& progress = progress_of(reply, choice, index);
  if (progress.left_out || (reply.choices[choice].parts[index].incomplete && !progress.number)) return;
  std::optional<std::string_view> rest = unsent(progress, choice, text);
  // Output that is delivered although it failed has not been restored as a whole.
  const std::string_view untaken = text.substr(std::min(progress.taken, text.size()));
  if (!rest) rest = progress.restorer ? progress.restorer->feed(untaken) : untaken;
  emit(reply, choice, index, *rest, false);
}

void PartSender::send_ending(const Reply& reply) {
  stream_->write({.kind = Event::Kind::usage, .usage = reply.usage}, reply.origin);
  for (std::size_t index = 0; index < reply.choices.size(); ++index) {
    const dialect::Choice& choice = reply.choices[index];
    stream_->write({.kind = Event::Kind::finish,
                    .choice = index,
                    .text = choice.native_finish,
                    .signature = choice.continuation,
                    .finish = choice.finish},
                   reply.origin);
  }
  stream_->write({.kind = Event::Kind::end}, reply.origin);
}

std::size_t PartSender::sent_bytes() const {
  std::size_t bytes = 0;
  for (const std::vector<Progress>& parts : progress_) {
    for (const Progress& progress : parts) bytes += progress.taken;
  }
  return bytes;
}

std::size_t PartSender::sent_bytes(std::size_t choice, std::size_t index) const {
  const Progress* progress = find(choice, index);
  return progress == nullptr ? 0 : progress->taken;
}

bool PartSender::agrees(std::size_t choice, std::size_t index, std::string_view text) const {
  const Progress* progress = find(choice, index);
  return progress == nullptr || progress->left_out || unsent(*progress, choice, text).has_value();
}

bool PartSender::restores(std::size_t choice, std::size_t index) const {
  const Progress* progress = find(choice, index);
  return progress != nullptr && progress->restorer;
}

const PartSender::Progress* PartSender::find(std::size_t choice, std::size_t index) const {
  return choice < progress_.size() && index < progress_[choice].size() ? &progress_[choice][index] : nullptr;
}

// Commentary is set aside as reasoning once an answer is known to follow it, which is too late for a live
// part.
PartKind PartSender::kind_for_caller(const Part& part, const Progress& progress, std::size_t choice) const {
  if (progress.number) return stream_->part(choice, *progress.number).kind;
  const bool is_no_answer = part.commentary && expectation_.request->format != dialect::Format::text;
  return is_no_answer ? PartKind::reasoning : part.kind;
}

PartSender::Progress& PartSender::progress_of(const Reply& reply, std::size_t choice, std::size_t index) {
  if (progress_.size() <= choice) progress_.resize(choice + 1);
  if (progress_[choice].size() <= index) progress_[choice].resize(reply.choices[choice].parts.size());
  return progress_[choice][index];
}

std::optional<std::string_view> PartSender::unsent(const Progress& progress, std::size_t choice,
                                                   std::string_view text) const {
  text.remove_prefix(std::min(progress.repeated, text.size()));
  if (!progress.number) return text;
  const auto sent = std::string_view(stream_->part(choice, *progress.number).text).substr(progress.earlier);
  if (text.starts_with(sent)) return text.substr(sent.size());
  if (trim(text) == trim(sent)) return std::string_view();
  return std::nullopt;
}

void PartSender::emit(const Reply& reply, std::size_t choice, std::size_t index, std::string_view text,
                      bool relayed) {
  const Part& part = reply.choices[choice].parts[index];
  Progress& progress = progress_[choice][index];
  if (leaves_out_reasoning_ && part.kind == PartKind::reasoning) return;
  const std::size_t count = stream_->part_count(choice);
  if (!progress.number && carries_on_ && part.kind == PartKind::text) {
    if (text.empty()) return;
    carries_on_ = false;
    if (const Part& last = stream_->part(choice, count - 1); last.kind == PartKind::text && !last.ended) {
      progress.number = count - 1;
      progress.earlier = last.text.size();
    }
  }
  const bool is_new = !progress.number;
  const PartKind kind = kind_for_caller(part, progress, choice);
  if (is_new) progress.number = count;

  Event event{.choice = choice,
              .part = *progress.number,
              .part_kind = kind,
              .text = text,
              .commentary = part.commentary};
  // OpenAI refuses an item that comes back with its id and without the reasoning that led to it. A call has
  // that id as its signature.
  const bool loses_item_id = leaves_out_reasoning_ && reply.origin == dialect::Id::openai_responses;
  const bool loses_signature = loses_item_id || (expectation_.drop_signatures && kind == PartKind::reasoning);
  const bool signs = !part.signature.empty() && !loses_signature &&
                     (is_new || stream_->part(choice, event.part).signature.empty());
  if (signs) event.signature = part.signature;
  if (is_new || signs) {
    if (kind == PartKind::call || !loses_item_id) event.id = part.id;
    event.name = part.name;
  }
  const auto pass_on = [&](const Event& next) {
    if (relayed) {
      stream_->record(next);
    } else {
      stream_->write(next, reply.origin);
    }
  };
  if (is_new || signs || !text.empty()) pass_on(event);
  if (part.ended && !stream_->part(choice, event.part).ended) {
    pass_on({.kind = Event::Kind::part_end, .choice = choice, .part = event.part, .part_kind = kind});
  }
}

}  // namespace backstop::gateway
