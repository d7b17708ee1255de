#include "backstop/dialect/dialect.hpp"

#include <algorithm>
#include <array>
#include <typeinfo>

#include "dialect/anthropic/dialect.hpp"
#include "dialect/bedrock/dialect.hpp"
#include "dialect/gemini/dialect.hpp"
#include "dialect/openai_chat/dialect.hpp"
#include "dialect/openai_responses/dialect.hpp"

namespace backstop::dialect {
namespace {

template <class Dialect>
const Dialect instance;

// In the order of Id.
constexpr auto dialects = std::to_array<Traits>({
    {.id = Id::openai_chat,
     .name = "openai-chat",
     .family = Family::openai,
     .codec = &instance<openai_chat::Dialect>,
     .generate_path = "/chat/completions",
     .embed_path = "/embeddings"},
    {.id = Id::openai_responses,
     .name = "openai-responses",
     .family = Family::openai,
     .codec = &instance<openai_responses::Dialect>,
     .generate_path = "/responses",
     .count_path = "/responses/input_tokens",
     .has_stop_sequences = false},
    {.id = Id::gemini,
     .name = "gemini",
     .family = Family::google,
     .codec = &instance<gemini::Dialect>,
     .count_field = "totalTokens",
     .resumes_by_token = true},
    {.id = Id::anthropic,
     .name = "anthropic",
     .family = Family::anthropic,
     .codec = &instance<anthropic::Dialect>,
     .generate_path = "/messages",
     .count_path = "/messages/count_tokens"},
    {.id = Id::bedrock,
     .name = "bedrock",
     .family = Family::bedrock,
     .codec = &instance<bedrock::Dialect>,
     .count_field = "inputTokens"},
});

}  // namespace

std::span<const Traits> all_dialects() { return dialects; }

const Traits& traits_of(Id id) { return dialects.at(static_cast<std::size_t>(id)); }

bool needs_translation(const RequestView& request, Id target, const Quirks& quirks) {
  return request.dialect != target ||
         (request.has_tool_forms && (quirks.only_function_tools || quirks.rewrite_history));
}

const ProviderDialect& provider_dialect(Id id) { return *traits_of(id).codec; }

const CallerDialect& caller_dialect(Id id) {
  // Cast once, since every request asks several times.
  static const auto callers = [] {
    std::array<const CallerDialect*, dialects.size()> all{};
    std::ranges::transform(dialects, all.begin(), [](const Traits& traits) {
      return dynamic_cast<const CallerDialect*>(traits.codec);
    });
    return all;
  }();
  const CallerDialect* dialect = callers.at(static_cast<std::size_t>(id));
  if (dialect == nullptr) throw std::bad_cast();
  return *dialect;
}

}  // namespace backstop::dialect
