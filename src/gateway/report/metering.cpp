#include "gateway/report/metering.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>

#include "backstop/core/text.hpp"

namespace backstop::gateway {
namespace {

// Providers report these, so they can be anything.
std::int64_t sane_count(std::int64_t reported) { return std::clamp<std::int64_t>(reported, 0, INT32_MAX); }

// An image or a file in base64, which is not charged by its length.
bool is_attachment(std::string_view text) {
  constexpr std::size_t shortest = 4096;
  if (text.size() < shortest) return false;
  const std::string_view start = text.substr(0, 256);
  const auto is_base64 = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '+' || c == '/' || c == '-' || c == '_' ||
           c == '\\';  // some encoders escape a slash
  };
  return (start.starts_with("data:") && contains(start, ";base64,")) || std::ranges::all_of(start, is_base64);
}

std::size_t bytes_of_prompt(json::Value request) {
  constexpr std::size_t bytes_for_an_attachment = 4000;
  std::size_t bytes = 0;
  for (const json::Node& node : std::span(request.node(), request.node()->span)) {
    const json::Value value(&node);
    // A long string is not worth unescaping for an estimate.
    constexpr std::size_t long_string = 128;
    const std::string_view text =
        value.is_string() && node.size > long_string ? value.raw().substr(1, node.size - 2) : value.str();
    bytes += value.key().size() + (is_attachment(text) ? bytes_for_an_attachment : text.size());
  }
  return bytes;
}

// A provider does not charge for a call that it turned away.
bool reached_the_model(const EndedCall& call) {
  if (call.failure == nullptr) return true;
  if (call.failure->never_sent || call.failure->status >= 400) return false;
  const FailureKind kind = call.failure->kind;
  return kind == FailureKind::timeout || kind == FailureKind::loop || kind == FailureKind::refusal ||
         kind == FailureKind::filtered ||
         (class_of(kind) == FailureClass::schema && kind != FailureKind::schema_rejected);
}

std::int64_t estimate_sent(const EndedCall& call) {
  const double share = static_cast<double>(call.bytes_sent) / static_cast<double>(call.request.raw().size());
  return std::llround(static_cast<double>(estimate_input_tokens(call.request)) * share);
}

}  // namespace

std::int64_t estimate_input_tokens(json::Value request) {
  return cost::estimate_tokens(bytes_of_prompt(request));
}

cost::Tokens tokens_of_generation(const EndedCall& call, const dialect::Reply& reply) {
  const dialect::Usage& usage = reply.usage;
  cost::Tokens tokens{.input = sane_count(usage.input),
                      .cached_input = sane_count(usage.cached),
                      .cache_write = sane_count(usage.cache_written),
                      .cache_write_1h = sane_count(usage.cache_written_1h),
                      .output = sane_count(usage.output),
                      .reasoning = sane_count(usage.reasoning)};
  if (usage.input_reported && usage.output_reported) return tokens;
  if (tokens.total() == 0 && reply.output_bytes == 0 && !reached_the_model(call)) return tokens;
  tokens.estimated = true;
  if (!usage.input_reported) tokens.input = estimate_sent(call);
  if (!usage.output_reported)
    tokens.output = std::max(tokens.output, cost::estimate_tokens(reply.output_bytes));
  return tokens;
}

// The count follows the vectors, which are not worth parsing for it.
cost::Tokens tokens_of_embedding(const EndedCall& call, std::string_view reply_body) {
  constexpr std::size_t tail_bytes = 1024;
  const std::string_view tail =
      reply_body.substr(reply_body.size() - std::min(reply_body.size(), tail_bytes));
  for (const std::string_view key : {R"("prompt_tokens")", R"("promptTokenCount")", R"("total_tokens")"}) {
    const std::size_t at = tail.find(key);
    if (at == std::string_view::npos) continue;
    const std::size_t digits = std::min(tail.find_first_not_of(": \t\r\n", at + key.size()), tail.size());
    std::int64_t count = 0;
    std::from_chars(tail.data() + digits, tail.data() + tail.size(), count);
    if (count > 0) return {.input = sane_count(count)};
  }
  if (!reached_the_model(call)) return {};
  return {.input = estimate_sent(call), .estimated = true};
}

}  // namespace backstop::gateway
