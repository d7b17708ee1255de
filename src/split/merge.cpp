#include "backstop/split/merge.hpp"

#include <fmt/format.h>

#include <cmath>
#include <unordered_map>

#include "backstop/core/json_writer.hpp"
#include "split/path.hpp"

namespace backstop::split {
namespace {

using config::MergeRule;
using Values = std::vector<json::Value>;

// Equal for values that differ only in white space or in how a string or an integer is spelled.
std::string canonical(json::Value value) {
  std::string text;
  json::Writer writer(text);
  if (value.is_string()) {
    writer.string(value.str());
  } else if (const auto integer = value.integer()) {
    writer.integer(*integer);
  } else {
    writer.compact(value);
  }
  return text;
}

// Empty if it is too large for a number.
std::string sum_of(const Values& numbers) {
  std::int64_t exact = 0;
  long double rounded = 0;
  bool is_exact = true;
  for (const json::Value number : numbers) {
    const auto integer = number.integer();
    is_exact = is_exact && integer && !__builtin_add_overflow(exact, *integer, &exact);
    rounded += number.number().value_or(HUGE_VAL);
  }
  if (is_exact) return fmt::to_string(exact);
  // With no more digits than a double is sure of, 0.1 and 0.2 make 0.3.
  const auto sum = static_cast<double>(rounded);
  return std::isfinite(sum) ? fmt::format("{:.15g}", sum) : "";
}

class Merger {
 public:
  Merger(const config::Split& settings, Disagreement disagreement, std::size_t answers)
      : settings_(settings), disagreement_(disagreement), answers_(answers) {}

  // `values` are what the answers have at a place for which, or below which, there is a rule.
  std::optional<Error> write(const config::JsonPath& place, Values values) {
    std::erase_if(values, [](json::Value value) { return !value; });
    if (values.empty() && place != settings_.into) {
      out_.null();
      return std::nullopt;
    }
    const auto rule = treatment_of(place, settings_).rule;
    if (!rule) return write_object(place, values);
    if (apply(*rule, values)) return std::nullopt;
    return Error{fmt::format("the values at {} do not suit their `merge` rule", config::format_path(place))};
  }

  std::string text;

 private:
  std::optional<Error> write_object(const config::JsonPath& place, const Values& objects) {
    if (!std::ranges::all_of(objects, &json::Value::is_object))
      return Error{fmt::format("an answer has no object at {}", config::format_path(place))};
    std::vector<std::string_view> names;  // in the model's order
    std::unordered_map<std::string_view, Values> members;
    for (const json::Value object : objects) {
      std::unordered_map<std::string_view, json::Value> own;  // of a repeated name, the last counts
      for (const json::Value member : object) {
        own[member.key()] = member;
        if (members.try_emplace(member.key()).second) names.push_back(member.key());
      }
      for (const auto& [name, member] : own) members[name].push_back(member);
    }
    out_.begin_object();
    for (const std::string_view name : names) {
      const config::JsonPath inner = child_path(place, name);
      const Treatment treatment = treatment_of(inner, settings_);
      if (treatment.rule || treatment.holds_rules) {
        out_.key(name);
        if (auto error = write(inner, members[name])) return error;
      } else if (are_unanimous(members[name])) {
        out_.key(name).compact(members[name].front());
      } else if (disagreement_ == Disagreement::fail) {
        return Error{fmt::format("the answers differ in a field of {} that has no `merge` rule",
                                 config::format_path(place))};
      }
    }
    out_.end_object();
    return std::nullopt;
  }

  bool are_unanimous(const Values& values) const {
    const std::string first = canonical(values.front());
    return values.size() == answers_ &&
           std::ranges::all_of(values, [&](json::Value value) { return canonical(value) == first; });
  }

  // False if the values are of the wrong type.
  bool apply(MergeRule rule, const Values& values) {
    switch (rule) {
      case MergeRule::first:
        out_.compact(values.front());
        return true;
      case MergeRule::join: {
        std::string joined;
        for (const json::Value value : values) {
          if (!joined.empty() && !value.str().empty()) joined += '\n';
          joined += value.str();
        }
        out_.string(joined);
        return std::ranges::all_of(values, &json::Value::is_string);
      }
      case MergeRule::sum: {
        const std::string sum = sum_of(values);
        out_.raw(sum);
        return !sum.empty();
      }
      case MergeRule::concat:
        out_.begin_array();
        for (const json::Value array : values) {
          for (const json::Value element : array) out_.compact(element);
        }
        out_.end_array();
        return std::ranges::all_of(values, &json::Value::is_array);
    }
    return false;
  }

  const config::Split& settings_;
  Disagreement disagreement_;
  std::size_t answers_;
  json::Writer out_{text};
};

std::string answer_without_results(const config::JsonPath& into) {
  std::string text;
  json::Writer writer(text);
  for (const std::string& name : into) writer.begin_object().key(name);
  writer.begin_array().end_array();
  return text.append(into.size(), '}');
}

}  // namespace

Result<std::string> merge(std::span<const json::Value> answers, const config::Split& settings,
                          Disagreement disagreement) {
  if (answers.empty()) return answer_without_results(settings.into);
  Merger merger(settings, disagreement, answers.size());
  if (auto error = merger.write({}, {answers.begin(), answers.end()})) return *error;
  return std::move(merger.text);
}

std::set<std::size_t> answers_with_repeated_keys(std::span<const json::Value> answers,
                                                 const config::Split& settings) {
  std::set<std::size_t> repeating;
  if (!settings.key) return repeating;
  std::unordered_map<std::string, std::size_t> first_with;
  for (std::size_t answer = 0; answer < answers.size(); ++answer) {
    for (const json::Value result : value_at(answers[answer], settings.into)) {
      const json::Value key = value_at(result, *settings.key);
      if (!key) continue;
      const auto [first, is_new] = first_with.try_emplace(canonical(key), answer);
      if (!is_new) repeating.insert({first->second, answer});
    }
  }
  return repeating;
}

void add_usage(dialect::Usage& sum, const dialect::Usage& part) {
  using dialect::Usage;
  for (const auto count : {&Usage::input, &Usage::output, &Usage::cached, &Usage::cache_written,
                           &Usage::reasoning, &Usage::cache_written_1h}) {
    // A provider can report any number.
    if (__builtin_add_overflow(sum.*count, part.*count, &(sum.*count))) sum.*count = INT64_MAX;
  }
  sum.input_reported |= part.input_reported;
  sum.output_reported |= part.output_reported;
}

}  // namespace backstop::split
