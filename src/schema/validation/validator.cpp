#include "schema/validation/validator.hpp"

#include <algorithm>
#include <list>
#include <valijson/validation_visitor.hpp>

#include "schema/validation/union_index.hpp"

namespace backstop::schema {
namespace {

namespace constraints = valijson::constraints;

// What valijson's visitor asks of a value. Types are strict, so "maybe" means "is".
// NOLINTBEGIN(readability-identifier-naming): the names are valijson's.
struct ValueAdapter {
  using Array = json::Value;
  using Object = json::Value;
  struct ObjectMember;

  json::Value value;
  Run* run;

  bool isArray() const { return value.is_array(); }
  bool isObject() const { return value.is_object(); }
  bool maybeArray() const { return isArray(); }
  bool maybeObject() const { return isObject(); }
  Array asArray() const { return value; }
  Object asObject() const { return value; }
};
// NOLINTEND(readability-identifier-naming)

// The step from one of valijson's branches into its subschema, where the budget is kept.
class OwnConstraint : public constraints::PolyConstraint {
 public:
  explicit OwnConstraint(const Node& node) : node_(node) {}

  bool allows(const ValueAdapter& target) const { return target.run->accepts(node_, target.value); }

 private:
  // The visitor calls allows(), which needs no type-erased adapter.
  bool validate(const valijson::adapters::Adapter& /*target*/, const std::vector<std::string>& /*context*/,
                valijson::ValidationResults* /*results*/) const override {
    return false;
  }
  Constraint* cloneInto(void* memory) const override { return new (memory) OwnConstraint(*this); }
  std::size_t sizeOf() const override { return sizeof(OwnConstraint); }

  const Node& node_;
};

using Visitor = valijson::ValidationVisitor<ValueAdapter>;

}  // namespace
}  // namespace backstop::schema

template <>
bool backstop::schema::Visitor::visit(const PolyConstraint& constraint) {
  return static_cast<const backstop::schema::OwnConstraint&>(constraint).allows(m_target);
}

// The graph never holds these. Leaving their checks out keeps std::regex out of the program.
#define BACKSTOP_REPLACED(Constraint)                        \
  template <>                                                \
  bool backstop::schema::Visitor::visit(const Constraint&) { \
    return false;                                            \
  }
BACKSTOP_REPLACED(TypeConstraint)              // a bit mask does it without a visitor
BACKSTOP_REPLACED(ConstConstraint)             // compares numbers as doubles
BACKSTOP_REPLACED(EnumConstraint)              // the same, and one value after another
BACKSTOP_REPLACED(MinimumConstraint)           // doubles
BACKSTOP_REPLACED(MaximumConstraint)           // doubles
BACKSTOP_REPLACED(MultipleOfDoubleConstraint)  // 19.99 is no multiple of 0.01
BACKSTOP_REPLACED(MultipleOfIntConstraint)     // 4.5 is a multiple of 2
BACKSTOP_REPLACED(MinLengthConstraint)         // stops at a NUL
BACKSTOP_REPLACED(MaxLengthConstraint)         // stops at a NUL
BACKSTOP_REPLACED(RequiredConstraint)          // stops at a NUL; quadratic
BACKSTOP_REPLACED(DependenciesConstraint)      // the same
BACKSTOP_REPLACED(PatternConstraint)           // std::regex overflows the stack
BACKSTOP_REPLACED(FormatConstraint)            // compiles a std::regex for each value
BACKSTOP_REPLACED(PropertiesConstraint)        // std::regex; copies the path for each member
BACKSTOP_REPLACED(PropertyNamesConstraint)     // changes to an adapter that has no budget
BACKSTOP_REPLACED(SingularItemsConstraint)     // copies the path for each item
BACKSTOP_REPLACED(LinearItemsConstraint)       // the same
BACKSTOP_REPLACED(ContainsConstraint)          // has no minContains or maxContains
BACKSTOP_REPLACED(UniqueItemsConstraint)       // quadratic
#undef BACKSTOP_REPLACED

namespace backstop::schema {

struct PreparedRule {
  std::optional<UnionIndex> index;
  std::unique_ptr<constraints::Constraint> constraint;
  std::list<valijson::Subschema> entrances;

  // valijson enters a branch through a subschema that only calls back into the run.
  const valijson::Subschema* entrance_to(const Node* node) {
    count_work(3 * Budget::subschema_cost);
    entrances.emplace_back().addConstraint(OwnConstraint(*node));
    return &entrances.back();
  }

  template <class Constraint>
  Constraint& make() {
    constraint = std::make_unique<Constraint>();
    return static_cast<Constraint&>(*constraint);
  }

  template <class Constraint>
  void make_branching(const Rule& rule) {
    auto& branching = make<Constraint>();
    for (const Node* branch : rule.nodes) branching.addSubschema(entrance_to(branch));
  }

  // Makes nothing for a keyword that is ours to decide.
  void prepare(const Rule& rule) {
    using namespace constraints;
    if (rule.keyword == Keyword::any_of || rule.keyword == Keyword::one_of) index = UnionIndex::of(rule);
    if (index) return;
    switch (rule.keyword) {
      case Keyword::min_items:
        return make<MinItemsConstraint>().setMinItems(rule.count);
      case Keyword::max_items:
        return make<MaxItemsConstraint>().setMaxItems(rule.count);
      case Keyword::min_properties:
        return make<MinPropertiesConstraint>().setMinProperties(rule.count);
      case Keyword::max_properties:
        return make<MaxPropertiesConstraint>().setMaxProperties(rule.count);
      case Keyword::all_of:
        return make_branching<AllOfConstraint>(rule);
      case Keyword::any_of:
        return make_branching<AnyOfConstraint>(rule);
      case Keyword::one_of:
        return make_branching<OneOfConstraint>(rule);
      case Keyword::negation:
        return make<NotConstraint>().setSubschema(entrance_to(rule.nodes[0]));
      case Keyword::conditional: {
        auto& conditional = make<ConditionalConstraint>();
        conditional.setIfSubschema(entrance_to(rule.nodes[0]));
        conditional.setThenSubschema(entrance_to(rule.nodes[1]));
        return conditional.setElseSubschema(entrance_to(rule.nodes[2]));
      }
      default:
        return;
    }
  }

  bool holds_for(const Rule& rule, json::Value value, Run& run) const {
    if (constraint) {
      thread_local std::unordered_map<std::string, std::regex> no_regexes;
      constexpr bool strict_types = true;
      Visitor visitor({value, &run}, {}, strict_types, nullptr, no_regexes);
      return constraint->accept(visitor);
    }
    const auto accepts = [&](const Node* branch) { return run.accepts(*branch, value); };
    const std::optional<Nodes> candidates = index->candidates(value);
    const auto matches =
        candidates ? std::ranges::count_if(*candidates, accepts) : std::ranges::count_if(rule.nodes, accepts);
    return rule.keyword == Keyword::one_of ? matches == 1 : matches > 0;
  }

  std::size_t bytes() const {
    constexpr std::size_t constraint_bytes = 96;
    return sizeof(*this) + constraint_bytes + (index ? index->bytes() : 0) +
           entrances.size() * (sizeof(valijson::Subschema) + constraint_bytes);
  }
};

Validator::Validator(Graph& graph) : source_(graph.root().source) {
  for (Node& node : graph.nodes) {
    for (Rule& rule : node.rules) {
      PreparedRule prepared;
      prepared.prepare(rule);
      if (!prepared.constraint && !prepared.index) continue;
      bytes_ += prepared.bytes();
      rule.prepared = prepared_.emplace_back(std::make_unique<PreparedRule>(std::move(prepared))).get();
    }
  }
}

Validator::~Validator() = default;

std::optional<Nodes> possible_branches(const Rule& rule, json::Value value) {
  if (rule.prepared == nullptr || !rule.prepared->index) return std::nullopt;
  return rule.prepared->index->candidates(value);
}

Run::Run(const Validator& validator, json::Value whole)
    : budget(validator.source_, whole), steps_before_remembering_(256 + 8 * whole.node()->span) {}

inline bool Run::satisfies(const Node& node, const Rule& rule, json::Value value) {
  if (rule.keyword == Keyword::type) return types::admit(static_cast<Types>(rule.count), value);
  if (rule.keyword == Keyword::ref) return accepts(*rule.nodes[0], value);
  if (rule.prepared != nullptr) return rule.prepared->holds_for(rule, value, *this);
  return holds(node, rule, value, *this);
}

bool Run::accepts_by_rules(const Node& node, json::Value value) {
  constexpr std::size_t deepest = 1200;
  if (node.never) return false;
  if (node.rules.empty() || (node.nullable && value.is_null())) return true;
  if (depth_ == deepest) budget.exhaust();
  if (!budget.spend(Budget::subschema_cost + (value.is_number() ? value.raw().size() : 0))) return false;

  // Only references let one question come up twice. Ordinary values are done before that pays.
  const bool remember = node.shared && steps_before_remembering_ == 0;
  if (steps_before_remembering_ > 0) --steps_before_remembering_;
  if (remember) {
    if (const auto known = answers_.find({&node, value.node()}); known != answers_.end())
      return known->second;
    budget.spend(Budget::subschema_cost);
  }
  ++depth_;
  const bool accepted =
      std::ranges::all_of(node.rules, [&](const Rule& rule) { return satisfies(node, rule, value); });
  --depth_;
  if (remember) {
    constexpr std::size_t most_remembered = 200'000;
    if (answers_.size() == most_remembered) answers_.clear();
    answers_.emplace(Question(&node, value.node()), accepted);
  }
  return accepted;
}

bool Run::accepts_name(const Node& node, std::string_view name) {
  Name& kept = names_.emplace_front();
  kept.texts.string = name;
  kept.node = json::Node::of(json::Type::string, name, &kept.texts);
  return accepts(node, json::Value(&kept.node));
}

std::vector<const Rule*> Run::broken_rules(const Node& node, json::Value value) {
  std::vector<const Rule*> broken;
  for (const Rule& rule : node.rules) {
    if (!budget.exhausted() && !satisfies(node, rule, value)) broken.push_back(&rule);
  }
  return broken;
}

}  // namespace backstop::schema
