#include "backstop/dialect/dialect.hpp"

#include "dialect/gemini/dialect.hpp"
#include "dialect/openai_chat/dialect.hpp"

namespace backstop::dialect {

const CallerDialect& caller_dialect(Id id) {
  static const openai_chat::Dialect chat;
  static const gemini::Dialect google;
  if (id == Id::gemini) return google;
  return chat;
}

const ProviderDialect& provider_dialect(Id id) { return caller_dialect(id); }

}  // namespace backstop::dialect
