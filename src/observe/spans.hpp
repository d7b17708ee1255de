#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backstop/config/settings.hpp"
#include "observe/lines.hpp"

// Requests as OpenTelemetry spans, in OTLP's protobuf encoding.
namespace backstop::observe {

// Appends a server span, and a client span for each call, as `spans` fields of a ScopeSpans message. Such
// fields can be joined and cut apart without decoding them. Gives their number.
std::size_t append_spans(std::string& fields, const RequestRecord& request, WallTime end, bool with_content);

struct SpanBatch {
  std::string_view fields;
  std::size_t count = 0;
};
// Cuts `fields` between spans. A batch is larger than `max_bytes` only if it is one span.
std::vector<SpanBatch> batches_of(std::string_view fields, std::size_t max_bytes);

// An ExportTraceServiceRequest.
std::string export_request(std::string_view fields, const config::Otel& otel);

}  // namespace backstop::observe
