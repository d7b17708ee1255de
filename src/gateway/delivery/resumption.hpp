#pragma once

#include <optional>
#include <span>
#include <string>

#include "gateway/delivery/caller_stream.hpp"
#include "gateway/delivery/seam.hpp"

namespace backstop::gateway {

// Judges whether one attempt's reply carries on the text that an earlier attempt sent.
class Resumption {
 public:
  explicit Resumption(const CallerStream& stream)
      : sent_(stream.text()), state_(stream.text_state()), seam_(sent_) {}

  void see(std::span<const dialect::Event> events);
  bool conclude(const dialect::Reply& reply);  // it has ended, streamed or not

  bool refused() const;
  // How many bytes at the start of the reply's text are to be dropped, once it is accepted.
  std::optional<std::size_t> overlap() const { return overlap_; }

 private:
  std::string sent_;
  CallerStream::TextState state_;
  Seam seam_;
  std::optional<std::size_t> overlap_;
  bool concluded_ = false;
};

}  // namespace backstop::gateway
