#include "gateway/report/trace_context.hpp"

#include <fmt/format.h>

#include "backstop/core/random.hpp"
#include "backstop/core/text.hpp"

namespace backstop::gateway {
namespace {

constexpr std::size_t trace_id_digits = 32;
constexpr std::size_t span_id_digits = 16;

bool is_lower_hex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}
bool is_trace_context_id(std::string_view id) {
  return is_lower_hex(id) && id.find_first_not_of('0') != std::string_view::npos;
}

}  // namespace

void join_trace(observe::RequestRecord& record, std::string_view traceparent, bool tracing) {
  // VERSION-TRACE-PARENT-FLAGS. Later versions may add to the end.
  constexpr std::size_t trace_at = 3;
  constexpr std::size_t parent_at = trace_at + trace_id_digits + 1;
  constexpr std::size_t flags_at = parent_at + span_id_digits + 1;
  bool sampled = true;
  if (traceparent.size() >= flags_at + 2) {
    const std::string_view trace = traceparent.substr(trace_at, trace_id_digits);
    const std::string_view parent = traceparent.substr(parent_at, span_id_digits);
    const std::string_view flags = traceparent.substr(flags_at, 2);
    if (is_trace_context_id(trace) && is_trace_context_id(parent) && is_lower_hex(flags)) {
      record.trace_id = trace;
      record.parent_span_id = parent;
      sampled = contains("13579bdf", flags.substr(1));
    }
  }
  if (!tracing || !sampled) return;
  if (record.trace_id.empty()) record.trace_id = random_hex(trace_id_digits);
  record.span_id = new_span_id();
}

std::string traceparent_of(const observe::RequestRecord& record, const observe::AttemptRecord& attempt) {
  return attempt.span_id.empty() ? "" : fmt::format("00-{}-{}-01", record.trace_id, attempt.span_id);
}

std::string new_span_id() { return random_hex(span_id_digits); }

}  // namespace backstop::gateway
