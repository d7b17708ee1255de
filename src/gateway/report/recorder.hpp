#pragma once

#include "gateway/attempt/attempt.hpp"

namespace backstop::gateway {

inline constexpr int caller_hung_up = 499;  // the status in the log, as nginx has it

// Keeps the one record of a request, which feeds its reply's headers, the log, the figures and the traces.
class Recorder {
 public:
  using Entry = std::size_t;  // in the record's attempts

  explicit Recorder(const Request& request);

  void note_head();
  void note_payload(Payload& payload);  // which must last as long as calls are made
  void note_route() { record_.route = request_.chain.route; }

  Entry open(std::size_t target, Cure cure, Duration waited, std::optional<observe::BatchPart> part,
             Time now);
  std::string traceparent_for(Entry entry) const;  // empty where the caller's own is passed on
  void skip(Entry entry, std::string reason);
  void close(Entry entry, Attempt& attempt, Time now);  // finished or cancelled

  observe::RequestRecord& record() { return record_; }
  const observe::RequestRecord& record() const { return record_; }
  std::size_t calls() const;

  // The x-backstop- lines of a reply. `entry` is the attempt whose answer or failure it is, if there is one.
  std::string headers(std::optional<Entry> entry, Outcome outcome) const;

  // Hands the record over. Nothing may be asked of the recorder afterwards.
  void publish(int status);

 private:
  bool is_traced() const { return !record_.span_id.empty(); }
  void meter(observe::AttemptRecord& record, Attempt& attempt, const dialect::Reply* reply) const;
  void describe_for_trace(observe::AttemptRecord& record, const dialect::Reply* reply);
  void capture(observe::AttemptRecord& record, const Failure& failure, const dialect::Reply* reply);
  void keep_output(observe::AttemptRecord& record, const dialect::Reply& reply) const;

  const Request& request_;
  Payload* payload_ = nullptr;
  std::size_t open_entries_ = 0;  // while there are any, the cost is not known
  observe::RequestRecord record_;
};

}  // namespace backstop::gateway
