#include "schema/validation/explain.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bitset>
#include <set>
#include <unordered_set>

#include "schema/validation/wording.hpp"

namespace backstop::schema {
namespace {

// Parsers disagree on which of two values for one key counts, so the caller might read one that was not
// checked.
// Most objects are cleared by a filter on each key's length and ends.
bool keys_plainly_differ(json::Value object) {
  std::bitset<512> marks;
  return std::all_of(object.begin(), object.end(), [&](json::Value member) {
    const std::string_view key = member.key();
    const std::size_t ends =
        key.empty() ? 0
                    : 31U * static_cast<unsigned char>(key.front()) + static_cast<unsigned char>(key.back());
    const std::size_t mark = (ends + 67 * key.size()) % marks.size();
    if (marks[mark]) return false;
    marks[mark] = true;
    return true;
  });
}

json::Value repeated_member(json::Value object) {
  constexpr std::size_t few = 6;
  if (object.size() > few && keys_plainly_differ(object)) return {};
  if (object.size() > 16) {
    std::unordered_set<std::string_view> seen;
    for (const json::Value member : object) {
      if (!seen.insert(member.key()).second) return member;
    }
    return {};
  }
  for (auto later = object.begin(); later != object.end(); ++later) {
    for (auto earlier = object.begin(); earlier != later; ++earlier) {
      if (same_name((*earlier).key(), (*later).key())) return *later;
    }
  }
  return {};
}

json::Value repeated_member_within(json::Value whole) {
  for (const json::Node* node = whole.node(); node != whole.node() + whole.node()->span; ++node) {
    if (node->type != json::Type::object) continue;
    if (const json::Value member = repeated_member(json::Value(node)); member.exists()) return member;
  }
  return {};
}

struct PathPart {
  std::string_view name;
  std::size_t index = 0;
  bool is_item = false;
  bool declared = false;  // the name is the schema's, not the model's

  std::string text(bool for_log) const {
    if (is_item) return for_log ? "[*]" : fmt::format("[{}]", index);
    if (for_log && !declared) return ".*";
    const bool plain = !name.empty() && name.size() <= 80 && std::ranges::all_of(name, [](char c) {
      return c == '_' || c == '-' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') ||
             (c >= 'A' && c <= 'Z');
    });
    return plain ? fmt::format(".{}", name) : fmt::format("[{}]", quoted_name(name));
  }
  bool operator<(const PathPart& other) const {
    return std::tie(index, name) < std::tie(other.index, other.name);
  }
};

// Follows the validator's verdicts down to the faults themselves.
class Explainer {
 public:
  Explainer(const Validator& validator, json::Value whole) : run_(validator, whole), whole_(whole) {}

  void explain(const Node& node, json::Value value) {
    // Faults that unquoting may mend are all found, though not all are listed.
    const bool enough = faults_.size() >= most_faults && findings_.misplaced_strings.size() < most_faults / 2;
    if (enough || depth_ == deepest || !explained_.emplace(&node, value.node()).second) {
      return;
    }
    if (node.never) return add("expected nothing here, found " + describe(value));
    if (run_.accepts(node, value) || run_.budget.exhausted()) return;
    ++depth_;
    count_work(20 * Budget::subschema_cost);
    for (const Rule* rule : run_.broken_rules(node, value)) {
      if (run_.budget.exhausted()) break;
      explain(node, *rule, value);
      // A value of the wrong type, or outside an enumeration, has one fault, whatever else it breaks.
      if (rule->keyword <= Keyword::enumeration) break;
    }
    --depth_;
  }

  void explain_repeated(json::Value member) {
    for (json::Value at = whole_; at.node() != member.node();) {
      std::size_t index = 0;
      auto part = at.begin();
      for (; (*part).node() + (*part).node()->span <= member.node(); ++part) ++index;
      path_.push_back({.name = (*part).key(), .index = at.is_array() ? index : 0, .is_item = at.is_array()});
      at = *part;
    }
    add("expected this property once, found it twice");
    path_.clear();
  }

  void add(std::string message) {
    if (faults_.size() < most_faults) faults_.emplace(path_, std::move(message));
  }
  bool found_nothing() const { return faults_.empty(); }

  Findings findings() && {
    for (const auto& [steps, message] : faults_) {
      Violation& violation = findings_.violations.emplace_back(Violation{"$", message, "$"});
      for (const PathPart& step : steps) {
        violation.path += step.text(false);
        violation.schema_path += step.text(true);
      }
    }
    return std::move(findings_);
  }

 private:
  static constexpr std::size_t most_faults = 100;
  static constexpr std::size_t deepest = 600;

  void mismatch(const std::string& expected, const std::string& found) {
    add(fmt::format("expected {}, found {}", expected, found));
  }
  void note_type(Types wanted, json::Value value) {
    if (value.is_string() && (wanted & types::string) == 0) findings_.misplaced_strings.push_back(value);
  }
  void wrong_type(Types wanted, json::Value value) {
    note_type(wanted, value);
    mismatch(type_names(wanted), describe(value));
  }
  template <class Action>
  void at(PathPart step, Action action) {
    path_.push_back(step);
    action();
    path_.pop_back();
  }

  void explain(const Node& node, const Rule& rule, json::Value value) {
    using enum Keyword;
    switch (rule.keyword) {
      case type:
        return wrong_type(static_cast<Types>(rule.count) | (node.nullable ? types::null : 0), value);
      case enumeration:
        note_type(static_cast<Types>(rule.count), value);
        return mismatch(expectation(rule), describe(value));
      case min_length:
      case max_length:
        return mismatch(expectation(rule), fmt::to_string(character_count(value.str())));
      case min_items:
      case max_items:
      case min_properties:
      case max_properties:
        return mismatch(expectation(rule), fmt::to_string(value.size()));
      case unique_items: {
        const auto [first, second] = repeated_item(value).value_or(std::pair(0, 0));
        return mismatch(expectation(rule), fmt::format("that items {} and {} are equal", first, second));
      }
      case required:
      case dependent_required:
        return explain_missing(node, rule, value);
      case members:
      case property_names:
      case items:
        return explain_parts(node, rule, value, {value.begin(), value.end()});
      case unevaluated_properties:
      case unevaluated_items:
        return explain_parts(node, rule, value, run_.unevaluated(node, value));
      case ref:
      case all_of:
      case dependent_schema:
        for (const Node* part : rule.nodes) explain(*part, value);
        return;
      case conditional:
        return explain(*rule.nodes[run_.accepts(*rule.nodes[0], value) ? 1 : 2], value);
      case any_of:
      case one_of:
        return explain_union(rule, value);
      default:
        return mismatch(expectation(rule), describe(value));
    }
  }

  void explain_missing(const Node& node, const Rule& rule, json::Value object) {
    for (const std::string_view name : missing_names(rule, object)) {
      if (faults_.size() >= most_faults) return;
      const Node* schema = node.property(name);
      std::string expected = "this required property";
      if (rule.keyword == Keyword::dependent_required) {
        expected = fmt::format("this property, since there is {}", quoted_name(rule.value.key()));
      }
      if (schema != nullptr && !schema->accepts_all()) expected += fmt::format(" ({})", sketch(*schema, 100));
      at({.name = name, .declared = true}, [&] { mismatch(expected, "it missing"); });
    }
  }

  // `parts` are members or items of `whole`, in order.
  void explain_parts(const Node& node, const Rule& rule, json::Value whole,
                     const std::vector<json::Value>& parts) {
    std::size_t index = 0;
    auto position = whole.begin();
    for (const json::Value part : parts) {
      for (; (*position).node() != part.node(); ++position) ++index;
      const auto apply = [&](const Node& schema) {
        if (!schema.never) {
          if (!run_.accepts(schema, part)) explain(schema, part);
        } else if (whole.is_array()) {
          mismatch("no item at this position", describe(part));
        } else {
          add("expected no such property, found one; remove it");
        }
        return true;
      };
      const PathPart step =
          whole.is_array() ? PathPart{.index = index, .is_item = true}
                           : PathPart{.name = part.key(), .declared = node.property(part.key()) != nullptr};
      at(step, [&] {
        if (rule.keyword == Keyword::members) {
          for_each_schema_of(node, part.key(), run_.budget, apply);
        } else if (rule.keyword == Keyword::property_names) {
          if (!run_.accepts_name(*rule.nodes[0], part.key()))
            mismatch(expectation(rule), quoted_name(part.key()));
        } else if (const Node* schema = rule.keyword == Keyword::items ? node.item(index) : rule.nodes[0]) {
          apply(*schema);
        }
      });
    }
  }

  struct Closeness {
    Types types = types::all;
    long score = 0;
    json::Value wrong_tag;  // a member that the branch fixes to another value
    const Rule* tag = nullptr;
  };

  // Looks one level down only, so that nested unions cost no more than their size.
  Closeness closeness(const Node& branch, json::Value value) {
    Closeness result;
    for (const Node* part : conjuncts({&branch})) {
      if (!run_.budget.spend(Budget::subschema_cost * (1 + value.size()))) break;
      if (part->never) result.types = 0;
      for (const Rule& rule : part->rules) {
        if (rule.keyword == Keyword::type || rule.keyword == Keyword::enumeration)
          result.types &= static_cast<Types>(rule.count);
        if (rule.keyword == Keyword::required && value.is_object()) {
          result.score -= std::ssize(missing_names(rule, value));
        }
      }
      if (!value.is_object()) continue;
      for (const json::Value member : value) {
        const Node* schema = part->property(member.key());
        if (schema == nullptr) continue;
        const bool accepted = run_.accepts(*schema, member);
        result.score += accepted ? 2 : 1;
        const Rule* tag = fixed_value(*schema);
        if (tag == nullptr) continue;
        result.score += accepted ? 100 : -100;
        if (!accepted) std::tie(result.wrong_tag, result.tag) = std::pair(member, tag);
      }
    }
    return result;
  }

  const Rule* fixed_value(const Node& schema) {
    if (run_.budget.exhausted()) return nullptr;
    const Nodes parts = conjuncts({&schema});
    run_.budget.spend(Budget::subschema_cost * parts.size());
    for (const Node* part : parts) {
      const Rule* rule = part->rule(Keyword::enumeration);
      if (rule != nullptr && rule->names.size() + rule->others.size() == 1) return rule;
    }
    return nullptr;
  }

  void explain_union(const Rule& rule, json::Value value) {
    const auto matches =
        std::ranges::count_if(rule.nodes, [&](const Node* branch) { return run_.accepts(*branch, value); });
    if (matches > 1)
      return mismatch(expectation(rule), fmt::format("a value that matches {} of them", matches));

    if (const auto possible = possible_branches(rule, value);
        possible && possible->size() == 1 && value.is_object()) {
      return explain(*possible->front(), value);
    }

    Types wanted = 0;
    std::vector<std::pair<const Node*, Closeness>> candidates;
    for (const Node* branch : rule.nodes) {
      if (run_.budget.exhausted()) return;
      const Closeness close = closeness(*branch, value);
      wanted |= close.types;
      if ((close.types & types::of(value)) != 0) candidates.emplace_back(branch, close);
    }
    if (candidates.empty() && wanted != 0) return wrong_type(wanted, value);
    if (candidates.size() == 1) return explain(*candidates.front().first, value);
    if (candidates.empty() || (!value.is_object() && !value.is_array())) {
      return mismatch(expectation(rule), describe(value));
    }
    const json::Value tag = candidates.front().second.wrong_tag;
    if (tag.exists() && std::ranges::all_of(candidates, [&](const auto& candidate) {
          return candidate.second.wrong_tag.node() == tag.node();
        })) {
      std::string choices;
      for (const auto& candidate : candidates) {
        if (choices.size() < 500)
          choices += (choices.empty() ? "one of " : ", ") + expectation(*candidate.second.tag);
      }
      return at({.name = tag.key(), .declared = true}, [&] { mismatch(choices, describe(tag)); });
    }
    const auto score = [](const auto& candidate) { return candidate.second.score; };
    explain(*std::ranges::max_element(candidates, {}, score)->first, value);
  }

  Run run_;
  json::Value whole_;
  std::size_t depth_ = 0;
  std::vector<PathPart> path_;
  std::set<std::pair<const Node*, const json::Node*>> explained_;
  std::set<std::pair<std::vector<PathPart>, std::string>> faults_;
  Findings findings_;
};

}  // namespace

Findings examine(const Validator& validator, const Node& root, json::Value value) {
  Run run(validator, value);
  const bool accepted = run.accepts(root, value);
  const json::Value repeated = repeated_member_within(value);
  if (accepted && !run.budget.exhausted() && !repeated.exists()) return {};

  Explainer explainer(validator, value);
  if (repeated.exists()) explainer.explain_repeated(repeated);
  if (run.budget.exhausted()) {
    explainer.add(
        "expected a value that can be checked, found one that takes too much work: a pattern "
        "backtracks on it, or it nests too deeply; write it shorter and simpler");
  } else if (!accepted) {
    explainer.explain(root, value);
    if (explainer.found_nothing())
      explainer.add(fmt::format("expected {}, found {}", sketch(root), describe(value)));
  }
  return std::move(explainer).findings();
}

}  // namespace backstop::schema
