#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "backstop/core/json.hpp"
#include "backstop/core/result.hpp"

namespace backstop::schema {

// A schema that names no draft is read as 2020-12, along with the older keywords that do not clash with it.
enum class Draft { v4, v6, v7, v2019, v2020, unnamed };

// Whether the members of this keyword's object are names, each with a schema.
bool holds_named_schemas(std::string_view keyword);
// Whether this keyword holds data that only looks like a schema.
bool holds_data(std::string_view keyword);

// Finds what references point at, within one document. Nothing is ever fetched.
class References {
 public:
  explicit References(json::Value root);

  Draft draft_at(json::Value value) const { return resources_[resource_at(value)].draft; }
  // `reference` is the value of a $ref, $dynamicRef or $recursiveRef.
  Result<json::Value> target_of(json::Value reference);

 private:
  struct Resource {
    json::Value root;
    std::size_t parent;
    std::string uri;
    Draft draft;
  };
  using Anchor = std::pair<std::size_t, std::string>;  // a resource, and a name in it

  void scan(json::Value schema, std::size_t resource);
  std::size_t identify(json::Value schema, std::size_t resource);
  std::size_t resource_at(json::Value value) const;
  json::Value follow(json::Value from, std::string_view pointer);
  json::Value child_of(json::Value parent, const std::string& name);

  std::vector<Resource> resources_;  // in document order
  std::map<std::string, std::size_t> by_uri_;
  std::map<Anchor, json::Value> anchors_;
  std::map<std::string, std::map<std::size_t, json::Value>> dynamic_anchors_;  // by name, then resource
  std::unordered_map<const json::Node*, std::unordered_map<std::string, json::Value>> children_;
};

}  // namespace backstop::schema
