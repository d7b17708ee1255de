#include "gateway/delivery/delivery.hpp"

#include "backstop/dialect/providers_fields.hpp"

namespace backstop::gateway {

Delivery::Delivery(Options options, const dialect::CallerDialect& dialect,
                   const inspect::Expectation& expectation, StreamGate& gate)
    : options_(options), dialect_(dialect), expectation_(expectation) {
  if (expectation.request->stream) relay_.emplace(options, expectation, gate);
}

void Delivery::note_continuation() {
  continued_ = true;
  if (relay_) relay_->stop_relaying();
}

std::string_view Delivery::body(inspect::ReplyReader& reader,
                                const std::vector<inspect::Amendment>& amendments) {
  if (!options_.native || continued_ || reader.reply().rewritten) {
    inspect::amend(reader.reply(), amendments);
    body_ = dialect_.write_reply(reader.reply(), *expectation_.request);
    if (!options_.native || continued_) return body_;
    body_ = dialect::with_providers_fields(body_, reader.body());
    inspect::remove_nonce(body_, expectation_.nonce);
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
  relay_->finish(stream, reader.reply(), amendments);
}

void Delivery::finish_stream_with_calls(CallerStream& stream, const dialect::Reply& own,
                                        const dialect::Reply& repaired) {
  relay_->finish_with_calls(stream, own, repaired);
}

}  // namespace backstop::gateway
