#pragma once

#include <map>

#include "gateway/attempt.hpp"

namespace backstop::gateway {

// Every attempt of one request, and all that is said of them: in headers, in an error and in the log.
class History {
 public:
  explicit History(Job& job) : job_(job) {}

  std::size_t open(std::size_t stop, Cure cure, Time now);  // gives the entry
  void skip(std::size_t stop, const std::string& reason, Time now);
  void close(Attempt& attempt, Time now);  // finished or cancelled

  // For a reply that is, or is going to be, this attempt's.
  std::string headers_for(Attempt& attempt);
  void mark_delivered(Attempt& attempt);

  // For a request that has failed.
  dialect::ErrorReply error(bool of_last_attempt) const;
  std::string error_headers() const;

 private:
  std::size_t deciding_entry() const;
  std::string headers(std::size_t entry, Outcome outcome) const;
  std::string attempts_json() const;
  std::size_t calls() const;

  Job& job_;
  std::vector<std::pair<std::size_t, Failure>> failures_;  // by entry, in the order in which they happened
  std::map<std::size_t, std::string> returned_bodies_;     // by entry
};

}  // namespace backstop::gateway
