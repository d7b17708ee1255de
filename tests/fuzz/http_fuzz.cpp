// An HTTP message is read the same wherever reads end. Whatever its headers say, all that interprets them
// copes, and nothing that is handed on from them can begin a line of its own.
#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "backstop/policy/overrides.hpp"
#include "gateway/attempt/provider_headers.hpp"
#include "gateway/report/trace_context.hpp"
#include "net/http_reader.hpp"
#include "provider/xml.hpp"

namespace backstop {
namespace {

// Nothing unless the message is sound and whole.
std::optional<net::Request> read_message(std::string_view bytes, std::size_t read_size) {
  using Reader = net::HttpReader;
  Reader reader;
  net::Request message;
  reader.reset(bytes.starts_with("HTTP") ? Reader::Kind::response : Reader::Kind::request, message,
               64 * 1024);
  std::string unused;
  for (std::size_t at = 0; at < bytes.size(); at += read_size) {
    std::string_view input = unused += bytes.substr(at, read_size);
    for (auto event = reader.next(input); event != Reader::Event::need_more; event = reader.next(input)) {
      if (event == Reader::Event::error) return std::nullopt;
      if (event == Reader::Event::done) return message;
      if (event == Reader::Event::body) message.body += reader.body();
    }
    unused.erase(0, unused.size() - input.size());
  }
  return std::nullopt;
}

void interpret(const net::Request& message) {
  const net::Headers& headers = message.headers;
  policy::Overrides overrides;
  for (std::size_t i = 0; i < headers.size(); ++i)
    static_cast<void>(overrides.read(headers[i].name, headers[i].value));
  config::Policy policy;
  overrides.apply(policy, true);

  const state::RateLimitSignal signal = gateway::rate_limit_signal_in(headers);
  if (signal.retry_after.value_or(Duration()) < Duration() || !(signal.requests_per_second.value_or(1) > 0))
    std::abort();
  const std::string lines = gateway::informative_lines(headers);
  if (std::ranges::count(lines, '\n') > std::ssize(headers)) std::abort();

  observe::RequestRecord record;
  gateway::join_trace(record, headers.get("traceparent"), true);
  if (record.trace_id.size() != 32) std::abort();
  static_cast<void>(message.query("key"));
}

}  // namespace
}  // namespace backstop

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-naming)
  using namespace backstop;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  const auto whole = read_message(bytes, size);
  const auto pieced = read_message(bytes, 1 + size % 7);
  if (whole.has_value() != pieced.has_value()) std::abort();
  if (!whole || !pieced) return 0;
  if (whole->target != pieced->target || whole->body != pieced->body ||
      whole->headers.size() != pieced->headers.size())
    std::abort();
  interpret(*whole);
  static_cast<void>(provider::xml_text(whole->body, "ErrorResponse.Error.Code"));
  return 0;
}
