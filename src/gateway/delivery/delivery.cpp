#include "gateway/delivery/delivery.hpp"

namespace backstop::gateway {

Delivery::Delivery(Options options, const dialect::CallerDialect& dialect,
                   const inspect::Expectation& expectation, StreamGate& gate)
    : options_(options), dialect_(dialect), expectation_(expectation) {
  const dialect::RequestView& request = *expectation.request;
  if (!request.stream) return;
  relay_.emplace(Relay::Options{.native = options.native,
                                .live = options.live,
                                .plain_text = request.format == dialect::Format::text,
                                .nonce = expectation.nonce},
                 gate);
}

bool Delivery::can_make(const std::vector<inspect::Amendment>& amendments,
                        const dialect::Reply& reply) const {
  return !relay_ || relay_->can_make(amendments, reply);
}

std::string_view Delivery::body(inspect::ReplyReader& reader,
                                const std::vector<inspect::Amendment>& amendments) {
  if (!options_.native || continued_) {
    inspect::amend(reader.reply(), amendments);
    body_ = dialect_.write_reply(reader.reply(), *expectation_.request);
    return body_;
  }
  if (amendments.empty() && expectation_.nonce.empty()) return reader.body();
  inspect::Rewriter rewriter;
  for (const inspect::Amendment& amendment : amendments) rewriter.add(amendment, 0);
  std::vector<inspect::Site> sites;
  inspect::find_sites(reader.body_events(), reader.body(), sites);
  body_ = rewriter.rewrite(reader.body(), sites);
  inspect::remove_nonce(body_, expectation_.nonce);
  return body_;
}

void Delivery::finish_stream(CallerStream& stream, inspect::ReplyReader& reader,
                             const std::vector<inspect::Amendment>& amendments) {
  relay_->write_to(stream);
  if (options_.native && reader.streaming() && !continued_) {
    relay_->relay_rest(amendments);
  } else {
    inspect::amend(reader.reply(), amendments);
    relay_->write_rest(reader.reply());
  }
}

void Delivery::finish_stream_with_calls(CallerStream& stream, const dialect::Reply& own,
                                        const dialect::Reply& repaired) {
  relay_->write_to(stream);
  relay_->write_calls_instead(own, repaired);
}

}  // namespace backstop::gateway
