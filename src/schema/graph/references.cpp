#include "schema/graph/references.hpp"

#include <algorithm>
#include <boost/url/parse.hpp>
#include <boost/url/url.hpp>

#include "backstop/core/text.hpp"

namespace backstop::schema {
namespace {

Draft draft_named(std::string_view uri, Draft otherwise) {
  if (contains(uri, "draft-03") || contains(uri, "draft-04")) return Draft::v4;
  if (contains(uri, "draft-06")) return Draft::v6;
  if (contains(uri, "draft-07")) return Draft::v7;
  if (contains(uri, "2019-09")) return Draft::v2019;
  return contains(uri, "2020-12") ? Draft::v2020 : otherwise;
}

std::pair<std::string_view, std::string> split_fragment(std::string_view reference) {
  const std::size_t hash = std::min(reference.find('#'), reference.size());
  return {reference.substr(0, hash), percent_decode(reference.substr(std::min(hash + 1, reference.size())))};
}

std::string resolve_uri(const std::string& base, std::string_view reference) {
  constexpr std::size_t longest_uri = 2048;
  if (base.size() + reference.size() > longest_uri) return std::string(reference);
  const auto base_url = boost::urls::parse_uri(base);
  const auto relative = boost::urls::parse_uri_reference(reference);
  boost::urls::url resolved;
  if (!base_url || !relative || !boost::urls::resolve(*base_url, *relative, resolved)) {
    return std::string(reference);
  }
  return {resolved.data(), resolved.size()};
}

}  // namespace

bool holds_named_schemas(std::string_view keyword) {
  return keyword == "properties" || keyword == "$defs" || keyword == "definitions" ||
         keyword == "patternProperties" || keyword == "dependentSchemas" || keyword == "dependencies";
}

bool holds_data(std::string_view keyword) {
  return keyword == "enum" || keyword == "const" || keyword == "default" || keyword == "examples" ||
         keyword == "example";
}

References::References(json::Value root) {
  resources_.push_back({root, 0, "schema://local/root", draft_named(root["$schema"].str(), Draft::unnamed)});
  scan(root, 0);
}

void References::scan(json::Value schema, std::size_t resource) {
  if (schema.is_object()) resource = identify(schema, resource);
  for (const json::Value member : schema) {
    if (member.size() == 0 || holds_data(member.key())) continue;
    if (!holds_named_schemas(member.key())) {
      scan(member, resource);
      continue;
    }
    for (const json::Value named : member) scan(named, resource);
  }
}

std::size_t References::identify(json::Value schema, std::size_t resource) {
  const Draft draft = resources_[resource].draft;
  const json::Value id = draft == Draft::v4 && schema["id"] ? schema["id"] : schema["$id"];
  const bool is_root = schema.node() == resources_.front().root.node();
  if (id.is_string() && (is_root || draft > Draft::v7 || !schema["$ref"])) {
    const auto [address, fragment] = split_fragment(id.str());
    if (!address.empty()) {
      std::string uri = resolve_uri(resources_[resource].uri, address);
      if (!is_root) {
        resources_.push_back({schema, resource, {}, draft_named(schema["$schema"].str(), draft)});
        resource = resources_.size() - 1;
      }
      by_uri_.emplace(uri, resource);
      resources_[resource].uri = std::move(uri);
    }
    if (!fragment.empty()) anchors_.emplace(Anchor(resource, fragment), schema);
  }
  for (const json::Value member : schema) {
    if (!member.key().starts_with('$')) continue;
    const bool dynamic = member.key() == "$dynamicAnchor";
    if (dynamic || member.key() == "$anchor") anchors_.emplace(Anchor(resource, member.str()), schema);
    if (dynamic || (member.key() == "$recursiveAnchor" && member.is_true())) {
      dynamic_anchors_[std::string(member.str())].emplace(resource, schema);
    }
  }
  return resource;
}

std::size_t References::resource_at(json::Value value) const {
  const auto after = std::ranges::upper_bound(resources_, value.node(), {},
                                              [](const Resource& resource) { return resource.root.node(); });
  auto index = static_cast<std::size_t>(after - resources_.begin()) - 1;
  while (value.node() >= resources_[index].root.node() + resources_[index].root.node()->span) {
    index = resources_[index].parent;
  }
  return index;
}

// Indexed, because thousands of references may each name one of thousands of definitions.
json::Value References::child_of(json::Value parent, const std::string& name) {
  const auto [entry, is_new] = children_.try_emplace(parent.node());
  if (is_new) {
    std::size_t index = 0;
    for (const json::Value child : parent) {
      entry->second[parent.is_array() ? std::to_string(index++) : std::string(child.key())] = child;
    }
  }
  const auto found = entry->second.find(name);
  return found == entry->second.end() ? json::Value() : found->second;
}

json::Value References::follow(json::Value from, std::string_view pointer) {
  while (!pointer.empty() && from.exists()) {
    const std::size_t end = std::min(pointer.find('/', 1), pointer.size());
    std::string name(pointer.substr(1, end - 1));
    replace_all(name, "~1", "/");
    replace_all(name, "~0", "~");
    from = child_of(from, name);
    pointer.remove_prefix(end);
  }
  return from;
}

Result<json::Value> References::target_of(json::Value reference) {
  const auto [address, fragment] = split_fragment(reference.str());
  std::size_t resource = resource_at(reference);
  if (!address.empty()) {
    const auto found = by_uri_.find(resolve_uri(resources_[resource].uri, address));
    if (found == by_uri_.end()) {
      return Error{"names another document, which is never fetched; copy that schema into $defs"};
    }
    resource = found->second;
  }

  json::Value target;
  if (fragment.empty() || fragment.starts_with('/')) {
    target = follow(resources_[resource].root, fragment);
    // Generators often give a subschema an id and still point from the top of the file.
    if (!target.exists() && address.empty()) target = follow(resources_.front().root, fragment);
  } else if (const auto found = anchors_.find({resource, fragment}); found != anchors_.end()) {
    target = found->second;
  }
  if (!target.is_object() && !target.is_bool()) {
    return Error{"points at no schema in this document; add the definition or correct the reference"};
  }

  const auto candidates = dynamic_anchors_.find(fragment);
  if (reference.key() == "$ref" || candidates == dynamic_anchors_.end() ||
      !candidates->second.contains(resource) || candidates->second.size() == 1) {
    return target;
  }
  // The outermost anchor wins, and every evaluation begins at the root.
  if (candidates->second.contains(0)) return candidates->second.at(0);
  return Error{"has a target that depends on the path taken to it; use $ref"};
}

}  // namespace backstop::schema
