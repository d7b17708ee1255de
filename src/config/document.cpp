#include "document.hpp"

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "backstop/core/text.hpp"
#include "source_text.hpp"

namespace backstop::config {
namespace {

using Kind = Node::Kind;

// Aliases of aliases can make a small file enormous.
constexpr std::size_t most_values = 200'000;
constexpr std::size_t deepest_value = 32;

// Builds the plain tree, in which a map's children are its keys and values in turn. yaml-cpp's own tree
// forgets the line of an alias, and lets an alias contain itself.
class TreeReader : public YAML::EventHandler {
 public:
  TreeReader() : open_(1) {}
  std::vector<Node>& documents() { return open_.front().node.children; }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add({.line = mark.line + 1}, anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw Mistake{mark.line + 1, {}, "an alias cannot stand inside its anchor"};
    Node copy = found->second;
    count(copy, open_.size(), mark.line + 1);
    add(std::move(copy), YAML::NullAnchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    open(Kind::scalar, mark, tag, anchor);
    open_.back().node.text = value;
    open_.back().node.quoted = tag == "!" || tag.ends_with(":str");
    close();
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Kind::list, mark, tag, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Kind::map, mark, tag, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    Node node;
    YAML::anchor_t anchor = YAML::NullAnchor;
  };

  void open(Kind kind, const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor) {
    if (tag.size() > 1 && !tag.starts_with("tag:yaml.org")) {
      throw Mistake{mark.line + 1, {}, "YAML tags are not supported; quote a value that starts with !"};
    }
    open_.push_back({{.kind = kind, .line = mark.line + 1}, anchor});
    count(open_.back().node, open_.size(), mark.line + 1);
  }
  void close() {
    Open finished = std::move(open_.back());
    open_.pop_back();
    add(std::move(finished.node), finished.anchor);
  }
  void add(Node node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = node;
    open_.back().node.children.push_back(std::move(node));
  }
  void count(const Node& node, std::size_t depth, int line) {
    values_ += 1 + node.text.size() / 256;
    if (values_ > most_values) throw Mistake{line, {}, "the file holds too many values"};
    if (depth > deepest_value) throw Mistake{line, {}, "values are nested too deeply"};
    for (const Node& child : node.children) count(child, depth + 1, line);
  }

  std::vector<Open> open_;
  std::map<YAML::anchor_t, Node> anchors_;
  std::size_t values_ = 0;
};

std::string explain(const YAML::Exception& error) {
  std::string_view hint;
  if (contains(error.msg, "alias") || contains(error.msg, "anchor")) {
    hint = "; a name that starts with * or & needs quotes";
  } else if (contains(error.msg, "escape")) {
    hint = "; put text with a backslash in 'single quotes'";
  } else if (contains(error.msg, "flow") || contains(error.msg, "EOF")) {
    hint = "; a bracket, comma or quote is missing here or above";
  } else if (contains(error.msg, "map") || contains(error.msg, "block")) {
    hint = "; check the indentation, and that each key has a colon and a space after it";
  }
  return fmt::format("not valid YAML: {}{}", excerpt(error.msg.substr(0, error.msg.find(':')), 80), hint);
}

Node parse_tree(const std::string& text) {
  std::istringstream stream(text);
  TreeReader reader;
  try {
    YAML::Parser parser(stream);
    // After a stray comma the parser yields empty documents without end.
    constexpr std::size_t most_documents = 8;
    while (parser.HandleNextDocument(reader)) {
      if (reader.documents().size() > most_documents) {
        refuse(reader.documents().back(), "not valid YAML: something stray, such as a comma");
      }
    }
  } catch (const YAML::Exception& error) {
    throw Mistake{error.mark.line + 1, {}, explain(error)};
  }
  auto& documents = reader.documents();
  std::erase_if(documents, [](const Node& document) { return document.kind == Kind::null; });
  if (documents.empty()) throw Mistake{1, {}, "the file is empty; it needs at least `providers`"};
  if (documents.size() > 1) refuse(documents[1], "a second YAML document starts here; the config is one");
  return std::move(documents.front());
}

class Resolver {
 public:
  Resolver(const SourceText& source, const Environment& environment)
      : source_(source), environment_(environment) {}

  // `node.path` is set already.
  void resolve(Node& node) const {
    if (node.kind == Kind::map) {
      pair_up(node);
    } else if (node.kind == Kind::scalar) {
      if (excerpt(node.text, node.text.size()) != node.text)
        refuse(node, "is not UTF-8; save the file as that");
      const std::string spelled = source_.spelling(node.text);
      node.written = trim(spelled);
      node.exact = expand_variables(spelled, environment_, node);
      node.text = trim(node.exact);
    }
    for (std::size_t index = 0; node.kind == Kind::list && index < node.children.size(); ++index) {
      node.children[index].path = fmt::format("{}[{}]", node.path, index);
      resolve(node.children[index]);
    }
  }

 private:
  void pair_up(Node& map) const {
    std::vector<Node> flat = std::exchange(map.children, {});
    std::map<std::string, int> lines;
    std::vector<bool> merged;
    for (std::size_t at = 0; at + 1 < flat.size(); at += 2) {
      Node& key = flat[at];
      Node& value = flat[at + 1];
      key.path = map.path;
      if (key.kind != Kind::scalar) refuse(key, "a key must be a plain name");
      resolve(key);
      value.line = key.line;
      value.path = map.path;
      if (key.text == "<<") {
        merge(std::move(value), map);
        merged.resize(map.children.size(), true);
        continue;
      }
      value.key = key.text;
      value.path += (map.path.empty() ? "" : ".") + shown_key(key.written);
      if (const auto [first, is_new] = lines.emplace(key.text, key.line); !is_new) {
        refuse(value, fmt::format("this key is repeated; it is also on line {}", first->second));
      }
      resolve(value);
      map.children.push_back(std::move(value));
      merged.push_back(false);
    }
    // A map's own keys win over merged ones, and earlier merged ones over later.
    std::vector<Node> all = std::exchange(map.children, {});
    for (std::size_t at = 0; at < all.size(); ++at) {
      if (!merged[at] || lines.emplace(all[at].key, 0).second) map.children.push_back(std::move(all[at]));
    }
  }

  void merge(Node from, Node& into) const {
    from.path = into.path;
    if (from.kind == Kind::list) {
      for (Node& each : from.children) merge(std::move(each), into);
      return;
    }
    if (from.kind != Kind::map) refuse(from, "the merge key << takes an alias of a map, or a list of them");
    resolve(from);
    std::ranges::move(from.children, std::back_inserter(into.children));
  }

  const SourceText& source_;
  const Environment& environment_;
};

}  // namespace

const Node* Node::find(std::string_view name) const {
  const auto found = std::ranges::find(children, name, &Node::key);
  return found == children.end() ? nullptr : &*found;
}

void refuse(const Node& node, std::string message) {
  throw Mistake{node.line, node.path, std::move(message)};
}

Node read_document(std::string_view bytes, const Environment& environment) {
  const SourceText source(bytes);
  Node root = parse_tree(source.masked());
  Resolver(source, environment).resolve(root);
  return root;
}

std::string variable(const Environment& environment, std::string_view name) {
  return std::string(trim(environment(name).value_or("")));
}

Node variable_node(const Environment& environment, std::string_view name) {
  return {.kind = Node::Kind::scalar,
          .text = variable(environment, name),
          .written = fmt::format("${{{}}}", name),
          .path = std::string(name)};
}

std::string shown_key(std::string_view key) {
  const std::string_view name = key.substr(0, key.find_first_of(":= "));
  // Names are made of short words; keys and tokens have a long run of letters and digits.
  std::size_t run = 0;
  bool random = name.starts_with("sk-");
  for (const char c : name) {
    run = contains("-_./*", {&c, 1}) ? 0 : run + 1;
    random = random || run > 18;
  }
  if (random) return "(hidden)";
  return excerpt(name, 60) + (name.size() < key.size() ? "..." : "");
}

}  // namespace backstop::config
