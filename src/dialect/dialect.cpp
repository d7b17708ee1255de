#include "backstop/dialect/dialect.hpp"

#include <array>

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
constexpr std::array<const ProviderDialect*, 5> dialects{
    &instance<openai_chat::Dialect>,  //
    &instance<openai_responses::Dialect>, &instance<gemini::Dialect>,
    &instance<anthropic::Dialect>,        &instance<bedrock::Dialect>,
};

}  // namespace

const ProviderDialect& provider_dialect(Id id) { return *dialects.at(static_cast<std::size_t>(id)); }

const CallerDialect& caller_dialect(Id id) {
  return dynamic_cast<const CallerDialect&>(provider_dialect(id));
}

}  // namespace backstop::dialect
