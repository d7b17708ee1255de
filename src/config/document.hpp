#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backstop/config/load.hpp"

namespace backstop::config {

// A YAML value that knows where it stands. Aliases, merge keys and variables are already resolved.
struct Node {
  enum class Kind { null, scalar, list, map };
  Kind kind = Kind::null;
  std::string key;      // under which its map holds it
  std::string text;     // with variables filled in, and trimmed
  std::string exact;    // the same, with the white space that was quoted around it
  std::string written;  // with variables as the file spells them: the only form that a message may quote
  std::string path;     // such as routes.classify.chain[1]
  int line = 0;
  bool quoted = false;  // so that it is text, whatever it looks like
  std::vector<Node> children;

  const Node* find(std::string_view name) const;
};

// Thrown inside this layer, where the first mistake ends the reading; load() turns it into an Error.
struct Mistake {
  int line = 0;
  std::string path;
  std::string message;
};
[[noreturn]] void refuse(const Node& node, std::string message);

Node read_document(std::string_view bytes, const Environment& environment);

// An environment variable, for the readers of values.
Node variable_node(const Environment& environment, std::string_view name);

// A key as a message may show it. A slip of punctuation can turn a secret into a key.
std::string shown_key(std::string_view key);

}  // namespace backstop::config
