#include "backstop/core/text.hpp"
#include "backstop/schema/check.hpp"
#include "schema_input.hpp"

// Any schema gives each provider one line of JSON with no dangling reference, a strict form is one that needs
// no cleaning, and what is delivered after restoring satisfies the caller's schema.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-naming)
  using namespace backstop;
  using namespace backstop::schema;
  using fuzz::require;
  const fuzz::SchemaInput input(data, size);
  const Use use = size % 2 == 0 ? Use::response : Use::tool;
  const auto original =
      Schema::compile(input.schema, size % 7 == 0 ? Syntax::gemini_typed : Syntax::json_schema, use);
  for (const Profile profile : {Profile::gemini, Profile::gemini_openapi, Profile::openai_strict,
                                Profile::anthropic, Profile::generic}) {
    const Cleaned& cleaned = original->cleaned({.profile = profile, .strict = size % 3 != 0});
    json::Document document;
    const auto form = document.parse(cleaned.text, 8 * json::default_max_depth);
    require(form && !contains(cleaned.text, "\n"));
    require(use == Use::response || (*form)["type"].str() == "object");
    const auto again = Schema::compile(cleaned.text, Syntax::json_schema, use);
    for (const auto& unchecked : again->unchecked()) require(unchecked.keyword != "$ref");
    require(!cleaned.strict || again->cleaned({profile, true, true}).unchanged);

    const Verdict verdict = check(input.output, original.get(), &cleaned);
    if (verdict.status != Verdict::Status::valid) continue;
    const auto value = document.parse(verdict.replacement.value_or(input.output));
    require(value && original->validate(*value).empty());
  }
  return 0;
}
