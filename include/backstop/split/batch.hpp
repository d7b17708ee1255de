#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backstop/config/split.hpp"
#include "backstop/core/result.hpp"
#include "backstop/dialect/request.hpp"

namespace backstop::split {

// Neighbouring items, by position from 0.
struct Range {
  std::size_t first = 0;
  std::size_t count = 0;

  std::size_t end() const { return first + count; }
  bool holds(std::size_t item) const { return item >= first && item < end(); }
};

// A request whose items have been found, and from which parts can be cut. Any thread may use it. No error
// holds text of the prompt or of an answer, so each can be logged.
class Batch {
 public:
  // An error says why the request cannot be split. Both arguments outlive the batch.
  static Result<Batch> find(const dialect::RequestView& request, const config::Split& settings);

  std::size_t size() const;
  std::size_t memory() const;
  // Which of the request's tools takes the answer, unless the answer is text.
  std::optional<std::size_t> tool() const;

  // The request's body without the other items, and with the bounds of its schema fitted to these.
  std::string write_part(Range items) const;
  // The answer in a good reply to that request. An error says why it cannot be merged with others.
  Result<json::Document> read_answer(const dialect::Reply& reply, Range items) const;
  // The reply for the caller, without its usage. `first` is a part's, and `answer` the merged one.
  dialect::Reply reply_with(const dialect::Reply& first, std::string answer) const;

 private:
  struct Layout;
  explicit Batch(std::shared_ptr<const Layout> layout) : layout_(std::move(layout)) {}

  std::shared_ptr<const Layout> layout_;
};

}  // namespace backstop::split
