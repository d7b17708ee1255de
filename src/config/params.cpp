#include <fmt/format.h>

#include <algorithm>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "sections.hpp"

// The policy keys that change a request's body: `params` and `extra_body`.
namespace backstop::config {
namespace {

std::string read_stop_sequences(const Node& node) {
  std::string text;
  json::Writer writer(text);
  writer.begin_array();
  for (const Node& item : items_of(node)) {
    if (item.kind != Node::Kind::scalar || item.exact.empty()) refuse(item, "expected some text in quotes");
    writer.string(item.exact);
  }
  writer.end_array();
  if (items_of(node).empty()) refuse(node, "needs at least one sequence; to send none, write `drop: [stop]`");
  return text;
}

std::string read_reasoning(const Node& node) {
  if (parse_integer(node.text)) return std::to_string(read_integer(node, 0, 100'000'000));
  const Names levels{"none", "minimal", "low", "medium", "high", "max"};
  return json::quote(!node.text.empty() && is_off(node) ? "none" : levels[read_choice(node, levels)]);
}

std::string read_param_value(Param param, const Node& node) {
  switch (param) {
    case Param::temperature:
      return fmt::to_string(read_number(node, 0, 2));
    case Param::top_p:
      return fmt::to_string(read_number(node, 0, 1));
    case Param::top_k:
      return std::to_string(read_integer(node, 0, 1'000'000));
    case Param::seed:
      // A seed can have more digits than read_integer keeps.
      if (const auto seed = parse_integer(node.text)) return std::to_string(*seed);
      refuse(node, "expected a whole number");
    case Param::stop:
      return read_stop_sequences(node);
    case Param::reasoning:
      break;
  }
  return read_reasoning(node);
}

// Whatever a narrower place says of a setting replaces all that wider ones said of it.
class ParamsReader {
 public:
  explicit ParamsReader(Params inherited) : params_(std::move(inherited)) {}

  Params read(const Node& map) {
    read_fields(map, {{"default", [&](const Node& n) { read_values(n, params_.defaults); }},
                      {"set", [&](const Node& n) { read_values(n, params_.set); }},
                      {"drop", [&](const Node& n) { read_drops(n); }}});
    return params_;
  }

 private:
  void claim(std::size_t index, const Node& node) {
    if (claimed_[index]) {
      refuse(node,
             fmt::format("{} may stand only once under `default`, `set` and `drop`", param_names[index]));
    }
    claimed_[index] = true;
    params_.defaults[static_cast<Param>(index)].clear();
    params_.set[static_cast<Param>(index)].clear();
    params_.drop[index] = false;
  }

  void read_values(const Node& map, ParamValues& values) {
    Fields fields;
    for (std::size_t index = 0; index < param_names.size(); ++index) {
      fields.push_back({param_names[index], [this, index, &values](const Node& n) {
                          claim(index, n);
                          const auto param = static_cast<Param>(index);
                          values[param] = read_param_value(param, n);
                        }});
    }
    read_fields(map, fields);
  }

  void read_drops(const Node& list) {
    for (const Node& item : items_of(list)) {
      const std::size_t index = read_choice(item, Names(param_names.begin(), param_names.end()));
      claim(index, item);
      params_.drop[index] = true;
    }
  }

  Params params_;
  std::bitset<param_names.size()> claimed_;
};

// As in YAML 1.2, what is not quoted and looks like a number or a truth value is one.
void write_scalar(json::Writer& writer, const Node& node) {
  json::Document document;
  const bool typed = !node.quoted && document.parse(to_lower(node.text)) &&
                     (document.root().is_number() || document.root().is_bool());
  if (typed) {
    writer.value(document.root());
  } else {
    writer.string(node.exact);
  }
}

// A map is merged into the inherited object, key by key. Any other value replaces what was inherited.
void write_merged(json::Writer& writer, const Node& node, json::Value inherited) {
  switch (node.kind) {
    case Node::Kind::null:
      writer.null();
      break;
    case Node::Kind::scalar:
      write_scalar(writer, node);
      break;
    case Node::Kind::list:
      writer.begin_array();
      for (const Node& item : node.children) write_merged(writer, item, {});
      writer.end_array();
      break;
    case Node::Kind::map:
      writer.begin_object();
      for (const json::Value member : inherited.is_object() ? inherited : json::Value()) {
        if (node.find(member.key()) == nullptr) writer.key(member.key()).value(member);
      }
      for (const Node& member : node.children)
        write_merged(writer.key(member.key), member, inherited[member.key]);
      writer.end_object();
      break;
  }
}

}  // namespace

void read_params(const Node& node, Policy& policy) {
  if (is_off(node)) {
    policy.params = nullptr;
    return;
  }
  for (const std::string_view name : param_names) {
    if (const Node* misplaced = node.find(name)) {
      refuse(*misplaced, "goes under `default` (unless the caller gives one) or `set` (always)");
    }
  }
  policy.params =
      std::make_shared<Params>(ParamsReader(policy.params ? *policy.params : Params{}).read(node));
}

void read_extra_body(const Node& node, Policy& policy) {
  if (is_off(node)) {
    policy.extra_body = nullptr;
    return;
  }
  const Names reserved{"model", "stream", "messages", "contents", "input"};
  for (const Node& member : members_of(node)) {
    if (std::ranges::count(reserved, member.key) != 0) {
      refuse(member, "Backstop writes this field itself, from the request and the target; leave it out");
    }
  }
  json::Document inherited;
  const auto root = inherited.parse(policy.extra_body ? *policy.extra_body : "{}");
  std::string text;
  json::Writer writer(text);
  write_merged(writer, node, *root);
  if (text != "{}") policy.extra_body = std::make_shared<std::string>(std::move(text));
}

}  // namespace backstop::config
