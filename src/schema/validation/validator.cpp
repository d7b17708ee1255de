#include "schema/validation/validator.hpp"

#include <valijson/validation_visitor.hpp>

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

  bool isNull() const { return value.is_null(); }
  bool isBool() const { return value.is_bool(); }
  bool isInteger() const { return is_integer(value); }
  bool isNumber() const { return value.is_number(); }
  bool isString() const { return value.is_string(); }
  bool isArray() const { return value.is_array(); }
  bool isObject() const { return value.is_object(); }
  bool maybeNull() const { return isNull(); }
  bool maybeBool() const { return isBool(); }
  bool maybeInteger() const { return isInteger(); }
  bool maybeDouble() const { return isNumber(); }
  bool maybeString() const { return isString(); }
  bool maybeArray() const { return isArray(); }
  bool maybeObject() const { return isObject(); }
  Array asArray() const { return value; }
  Object asObject() const { return value; }
};
// NOLINTEND(readability-identifier-naming)

// One of our own keywords or, without a rule, the step into a subschema, where the budget is kept.
class OwnConstraint : public constraints::PolyConstraint {
 public:
  OwnConstraint(const Node& node, const Rule* rule) : node_(node), rule_(rule) {}

  bool allows(const ValueAdapter& target) const {
    return rule_ == nullptr ? target.run->accepts(node_, target.value)
                            : holds(node_, *rule_, target.value, *target.run);
  }

 private:
  // The visitor calls allows(), which needs no type-erased adapter.
  bool validate(const valijson::adapters::Adapter& /*target*/, const std::vector<std::string>& /*context*/,
                valijson::ValidationResults* /*results*/) const override {
    return false;
  }
  Constraint* cloneInto(void* memory) const override { return new (memory) OwnConstraint(*this); }
  std::size_t sizeOf() const override { return sizeof(OwnConstraint); }

  const Node& node_;
  const Rule* rule_;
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

struct Validator::Subschemas {
  explicit Subschemas(const Graph& graph) : of_node(graph.nodes.size()) {
    for (const Node& node : graph.nodes) {
      for (const Rule& rule : node.rules) add(node, rule);
    }
  }

  // valijson enters a branch through a subschema that only calls back into the run.
  const valijson::Subschema* entrance_to(const Node* node) {
    entrances.emplace_back().addConstraint(OwnConstraint(*node, nullptr));
    return &entrances.back();
  }

  template <class Constraint>
  Constraint branching(const Rule& rule) {
    Constraint constraint;
    for (const Node* branch : rule.nodes) constraint.addSubschema(entrance_to(branch));
    return constraint;
  }

  template <class Constraint, class Argument>
  static Constraint with(void (Constraint::*set)(Argument), std::type_identity_t<Argument> argument) {
    Constraint constraint;
    (constraint.*set)(argument);
    return constraint;
  }

  void add(const Node& node, const Rule& rule) {
    using namespace constraints;
    valijson::Subschema& subschema = of_node[node.index];
    switch (rule.keyword) {
      case Keyword::type: {
        TypeConstraint type;
        for (const auto& named : types::split(static_cast<Types>(rule.count))) {
          type.addNamedType(TypeConstraint::jsonTypeFromString(std::string(named.name)));
        }
        return subschema.addConstraint(type);
      }
      case Keyword::min_items:
        return subschema.addConstraint(with(&MinItemsConstraint::setMinItems, rule.count));
      case Keyword::max_items:
        return subschema.addConstraint(with(&MaxItemsConstraint::setMaxItems, rule.count));
      case Keyword::min_properties:
        return subschema.addConstraint(with(&MinPropertiesConstraint::setMinProperties, rule.count));
      case Keyword::max_properties:
        return subschema.addConstraint(with(&MaxPropertiesConstraint::setMaxProperties, rule.count));
      case Keyword::ref:
        return subschema.addConstraint(OwnConstraint(*rule.nodes[0], nullptr));
      case Keyword::all_of:
        return subschema.addConstraint(branching<AllOfConstraint>(rule));
      case Keyword::any_of:
        return subschema.addConstraint(branching<AnyOfConstraint>(rule));
      case Keyword::one_of:
        return subschema.addConstraint(branching<OneOfConstraint>(rule));
      case Keyword::negation:
        return subschema.addConstraint(with(&NotConstraint::setSubschema, entrance_to(rule.nodes[0])));
      case Keyword::conditional: {
        auto conditional = with(&ConditionalConstraint::setIfSubschema, entrance_to(rule.nodes[0]));
        conditional.setThenSubschema(entrance_to(rule.nodes[1]));
        conditional.setElseSubschema(entrance_to(rule.nodes[2]));
        return subschema.addConstraint(conditional);
      }
      default:
        return subschema.addConstraint(OwnConstraint(node, &rule));
    }
  }

  // Calls `judge` with the verdict of each of the node's rules in turn, until it returns false.
  template <class Judge>
  bool apply(const Node& node, json::Value value, Run& run, Judge judge) {
    Visitor visitor({value, &run}, {}, true, nullptr, no_regexes);
    valijson::Subschema::ApplyFunction check = [&](const constraints::Constraint& constraint) {
      return judge(constraint.accept(visitor));
    };
    return of_node[node.index].applyStrict(check);
  }

  std::vector<valijson::Subschema> of_node;  // one constraint for each rule, in order
  std::deque<valijson::Subschema> entrances;
  std::unordered_map<std::string, std::regex> no_regexes;
};

Validator::Validator(const Graph& graph)
    : source_(graph.root().source), subschemas_(std::make_unique<Subschemas>(graph)) {}
Validator::~Validator() = default;

Run::Run(const Validator& validator, json::Value whole)
    : budget(validator.source_, whole),
      validator_(validator),
      steps_before_remembering_(256 + 8 * whole.node()->span) {}

bool Run::accepts(const Node& node, json::Value value) {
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
  const bool accepted = validator_.subschemas_->apply(node, value, *this, [](bool held) { return held; });
  --depth_;
  if (remember) answers_.emplace(Question(&node, value.node()), accepted);
  return accepted;
}

bool Run::accepts_name(const Node& node, std::string_view name) {
  names_.push_back(
      std::make_unique<json::Node>(json::Node{.raw = name, .text = name, .type = json::Type::string}));
  return accepts(node, json::Value(names_.back().get()));
}

std::vector<const Rule*> Run::broken_rules(const Node& node, json::Value value) {
  std::vector<const Rule*> broken;
  const Rule* rule = node.rules.data();
  validator_.subschemas_->apply(node, value, *this, [&](bool held) {
    if (!held) broken.push_back(rule);
    ++rule;
    return !budget.exhausted();
  });
  return broken;
}

}  // namespace backstop::schema
