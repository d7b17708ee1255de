#include <algorithm>
#include <array>

#include "backstop/core/json_splice.hpp"
#include "backstop/core/text.hpp"
#include "schema/compiled.hpp"
#include "schema/restoring/reshaping.hpp"

namespace backstop::schema {
namespace {

// From the fullest form to the one that always fits.
constexpr std::array<Effort, 7> efforts{
    {{32, 2, false}, {32, 1, true}, {8, 1, true}, {4, 1, true}, {2, 1, true}, {1, 1, true}, {0, 1, true}}};

std::string objection_to_text(std::string_view text, const Abilities& abilities, Use use) {
  json::Document document;
  const auto root = document.parse(text);
  return root ? objection_to(lower(*root), abilities, use) : root.error().message;
}

// Nothing if the result exceeds a limit of the strict mode; `objection` then says which.
std::optional<Cleaned> rebuilt(const std::shared_ptr<const Compiled>& schema, const Abilities& abilities,
                               Use use, std::string& objection) {
  for (const Effort effort : efforts) {
    std::optional<Form> form = reduce(schema->graph(), schema->validator(), abilities, use, effort);
    if (!form) continue;
    Cleaned cleaned{.text = write(*form, abilities), .strict = abilities.strict};
    if (abilities.strict) objection = objection_to_text(cleaned.text, abilities, use);
    // Less unrolling loses little. Less depth would lose more than giving up strictness does.
    if (!objection.empty() && effort.unroll > 1 && abilities.refs == Abilities::Refs::none) continue;
    if (!objection.empty()) break;
    cleaned.changes = std::move(form->changes);
    if (form->reshapes()) cleaned.reshaping = std::make_shared<Reshaping>(schema, std::move(*form));
    return cleaned;
  }
  return std::nullopt;
}

Cleaned rebuilt(const std::shared_ptr<const Compiled>& schema, const Abilities& lenient, Use use) {
  std::string objection;
  return rebuilt(schema, lenient, use, objection).value();
}

bool has_plain_object_root(const Node& root, Use use) {
  const Rule* type = root.rule(Keyword::type);
  const bool is_object =
      type != nullptr ? type->value.str() == "object" : use == Use::tool || !root.properties.empty();
  return is_object && root.source.is_object() && !root.source["type"].is_null() &&
         std::ranges::none_of(root.rules, [](const Rule& rule) {
           return rule.keyword == Keyword::enumeration ||
                  (rule.keyword >= Keyword::ref && rule.keyword <= Keyword::negation);
         });
}

// Without strictness, OpenAI and Anthropic take any JSON Schema whose root is a plain object and whose arrays
// have items.
Cleaned ordinary(const std::shared_ptr<const Compiled>& schema, Use use) {
  const Graph& graph = schema->graph();
  const Node& root = graph.root();
  const auto is_malformed = [](const Node& node) {
    count_work(2 * Budget::subschema_cost);
    const std::string_view type = node.source["type"].raw();
    return node.nullable || node.source["required"].is_bool() || node.source["exclusiveMinimum"].is_bool() ||
           node.source["exclusiveMaximum"].is_bool() || node.source["items"].is_array() ||
           type != to_lower(type);
  };
  if (!has_plain_object_root(root, use) || !graph.unchecked.empty() ||
      std::ranges::any_of(graph.nodes, is_malformed)) {
    return rebuilt(schema, ordinary_abilities(), use);
  }
  Cleaned cleaned;
  json::Splice splice;
  if (root.rule(Keyword::type) == nullptr) splice.set(root.source, "type", R"("object")");
  if (!root.source["properties"]) splice.set(root.source, "properties", "{}");
  if (!splice.empty()) cleaned.changes.emplace_back("$: the root is declared an object with properties");
  for (const Node& node : graph.nodes) {
    const Rule* type = node.rule(Keyword::type);
    if (type == nullptr || (type->count & types::array) == 0 || node.source["items"]) continue;
    splice.set(node.source, "items", "{}");
    cleaned.changes.emplace_back("an array without items got items of any type");
  }
  json::Document edited;
  cleaned.text = compact(
      splice.empty() ? root.source : *edited.adopt(splice.apply(root.source), 2 * json::default_max_depth));
  return cleaned;
}

bool will_do_as_it_is(const Compiled& schema, Use use, CleanOptions options) {
  if (!options.own_provider || options.profile == Profile::prompt) return false;
  if (schema.syntax() == Syntax::gemini_typed) return !schema.legal_typed_text().empty();
  const Abilities& abilities = abilities_of(options.profile);
  if (abilities.typed) return false;
  return !options.strict || !abilities.strict || objection_to(schema.graph(), abilities, use).empty();
}

}  // namespace

Cleaned clean(const std::shared_ptr<const Compiled>& schema, Use use, CleanOptions options) {
  const Abilities& abilities = abilities_of(options.profile);
  if (will_do_as_it_is(*schema, use, options)) {
    return {.text = abilities.typed ? schema->legal_typed_text() : compact(schema->root()),
            .unchanged = true,
            .strict = options.strict};
  }
  if (options.profile == Profile::prompt) return {.text = compact(schema->root())};
  if (!abilities.strict) return rebuilt(schema, abilities, use);
  if (use == Use::tool && !options.strict) return ordinary(schema, use);

  std::string objection;
  if (auto strict = rebuilt(schema, abilities, use, objection)) return std::move(*strict);
  Cleaned lenient = ordinary(schema, use);
  lenient.changes.insert(lenient.changes.begin(), "it cannot be strict, since " + objection);
  return lenient;
}

}  // namespace backstop::schema
