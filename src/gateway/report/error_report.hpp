#pragma once

#include <span>

#include "gateway/report/recorder.hpp"

// What a caller is told of a request that has failed.
namespace backstop::gateway {

// A failure as the caller may hear of it. The record holds only Backstop's own words.
struct AttemptFailure {
  Recorder::Entry entry = 0;
  std::size_t target = 0;
  Failure failure;
  std::string original;  // the provider's error, where the caller can be given that as it is
};

AttemptFailure failure_of(const Attempt& attempt, Recorder::Entry entry, const Request& request);

// The failure that says most about the request, and so sets the status. `failures` is not empty.
const AttemptFailure& decisive_failure(std::span<const AttemptFailure> failures);

struct ErrorReport {
  dialect::ErrorReply reply;
  std::optional<Recorder::Entry> entry;  // of the failure that set the status
  std::optional<Duration> retry_after;
  bool is_final = false;  // an SDK should not send the request again
  std::string headers;    // further lines
};

ErrorReport report_failure(const AttemptFailure& decisive, std::span<const AttemptFailure> failures,
                           const observe::RequestRecord& record);
ErrorReport report_rejection(const Rejection& rejection);

// The header lines of any error.
std::string error_headers(const ErrorReport& report, const Recorder& recorder);

}  // namespace backstop::gateway
