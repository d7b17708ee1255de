#pragma once

#include <string>
#include <string_view>

#include "backstop/observe/record.hpp"

// W3C Trace Context.
namespace backstop::gateway {

// Takes the caller's trace, if `traceparent` is valid. While `tracing`, it gives the request a span, and a
// new trace if it has none, unless the caller has chosen not to sample it.
void join_trace(observe::RequestRecord& record, std::string_view traceparent, bool tracing);

// For the provider. Empty if the request is not traced: the caller's own header then goes as it is.
std::string traceparent_of(const observe::RequestRecord& record, const observe::AttemptRecord& attempt);

std::string new_span_id();

}  // namespace backstop::gateway
