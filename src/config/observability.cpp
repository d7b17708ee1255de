#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "backstop/core/text.hpp"
#include "sections.hpp"

namespace backstop::config {
namespace {

Price read_price(const Node& node, const std::vector<Provider>& providers) {
  const std::string start = node.key.substr(0, node.key.find('*'));
  const auto could_match = [&](const Provider& provider) { return provider.name.starts_with(start); };
  if (!contains(node.key, "/") && (start == node.key || std::ranges::none_of(providers, could_match))) {
    refuse(node, "matches no target; write provider/model, or \"*/model\" for every provider");
  }
  Price price{.pattern = node.key};
  const auto into = [](auto& dollars) {
    return [&dollars](const Node& n) { dollars = read_number(n, 0, 1'000'000); };
  };
  read_fields(node, {{"input", into(price.input)},
                     {"output", into(price.output)},
                     {"cached_input", into(price.cached_input)},
                     {"cache_write", into(price.cache_write)},
                     {"cache_write_1h", into(price.cache_write_1h)}});
  constexpr std::string_view meaning = "dollars for a million tokens, or 0 if they are free";
  require_key(node, "input", meaning);
  if (!contains(node.key, "embed")) require_key(node, "output", meaning);
  return price;
}

// The members of a variable such as OTEL_RESOURCE_ATTRIBUTES: name=value,name=value, percent-encoded.
Node members_in_variable(const Node& variable) {
  Node map{.kind = Node::Kind::map, .path = variable.path};
  for (const auto part : std::views::split(variable.text, ',')) {
    const std::string_view pair = trim({part.begin(), part.end()});
    if (pair.empty()) continue;
    const std::size_t equals = pair.find('=');
    if (equals == std::string_view::npos) refuse(variable, "expected name=value, with commas between them");
    Node& member = map.children.emplace_back(variable);
    member.key = trim(pair.substr(0, equals));
    member.text = percent_decode(trim(pair.substr(equals + 1)));
  }
  return map;
}

class OtelReader {
 public:
  OtelReader(const Environment& environment, Files& files) : environment_(environment), files_(files) {}

  // `node` is null where the file says nothing.
  Otel read(const Node* node) {
    if (node != nullptr) read_section(*node);
    if (equals_ignoring_case(variable(environment_, "OTEL_SDK_DISABLED"), "true") ||
        equals_ignoring_case(variable(environment_, "OTEL_TRACES_EXPORTER"), "none")) {
      return {};
    }
    if (otel_.traces_url.empty()) read_endpoint_variables();
    if (otel_.traces_url.empty()) {
      if (node != nullptr && node->find("endpoint") == nullptr) {
        refuse(*node, "needs an `endpoint`, such as http://127.0.0.1:4318, or OTEL_EXPORTER_OTLP_ENDPOINT");
      }
      return {};
    }
    read_other_variables();
    if (node != nullptr && node->find("service_name") != nullptr)
      otel_.service_name = read_text(*node->find("service_name"));
    return otel_;
  }

 private:
  void read_endpoint(const Node& node) {
    // So that "${VARIABLE:-}" can leave tracing off.
    if (is_empty_text(node)) return;
    otel_.traces_url = read_base_url(node);
    if (!otel_.traces_url.ends_with("/v1/traces")) otel_.traces_url += "/v1/traces";
  }

  void read_section(const Node& node) {
    if (node.kind == Node::Kind::scalar) {
      read_endpoint(node);
      return;
    }
    read_fields(node, {{"endpoint", [&](const Node& n) { read_endpoint(n); }},
                       {"headers", [&](const Node& n) { otel_.headers = read_headers(n); }},
                       {"content", [&](const Node& n) { otel_.content = read_bool(n); }},
                       {"service_name", [](const Node& n) { read_text(n); }},
                       {"ca_file", [&](const Node& n) { otel_.ca_file = files_.watched_path(n); }}});
  }

  // The variable for traces, or else the one for every signal.
  Node exporter_variable(std::string_view name) const {
    const Node specific = variable_node(environment_, fmt::format("OTEL_EXPORTER_OTLP_TRACES_{}", name));
    return specific.text.empty() ? variable_node(environment_, fmt::format("OTEL_EXPORTER_OTLP_{}", name))
                                 : specific;
  }

  void read_endpoint_variables() {
    const Node endpoint = exporter_variable("ENDPOINT");
    if (endpoint.text.empty()) return;
    if (const Node protocol = exporter_variable("PROTOCOL"); equals_ignoring_case(protocol.text, "grpc")) {
      refuse(protocol,
             "traces go over HTTP, not gRPC; use http/protobuf and the collector's HTTP port (usually 4318), "
             "or set OTEL_TRACES_EXPORTER=none");
    }
    if (contains(endpoint.path, "TRACES")) {
      otel_.traces_url = read_url(endpoint);
    } else {
      read_endpoint(endpoint);
    }
  }

  void read_other_variables() {
    for (auto& header : read_headers(members_in_variable(exporter_variable("HEADERS")))) {
      if (std::ranges::count(otel_.headers, header.first, &Headers::value_type::first) == 0) {
        otel_.headers.push_back(std::move(header));
      }
    }
    if (const Node file = exporter_variable("CERTIFICATE"); otel_.ca_file.empty()) otel_.ca_file = file.text;
    const Node attributes = members_in_variable(variable_node(environment_, "OTEL_RESOURCE_ATTRIBUTES"));
    for (const Node& attribute : attributes.children) {
      if (attribute.key == "service.name") {
        otel_.service_name = attribute.text;
      } else {
        otel_.resource_attributes.emplace_back(attribute.key, attribute.text);
      }
    }
    if (std::string name = variable(environment_, "OTEL_SERVICE_NAME"); !name.empty())
      otel_.service_name = std::move(name);
  }

  const Environment& environment_;
  Files& files_;
  Otel otel_;
};

}  // namespace

std::vector<Price> read_prices(const Node& map, const std::vector<Provider>& providers) {
  std::vector<Price> prices;
  for (const Node& member : members_of(map)) prices.push_back(read_price(member, providers));
  return prices;
}

Otel read_otel(const Node* node, const Environment& environment, Files& files) {
  if (node != nullptr && is_off(*node)) return {};
  return OtelReader(environment, files).read(node);
}

Capture read_capture(const Node& node, const Files& files) {
  Capture capture;
  if (is_off(node)) return capture;
  const auto read_file_name = [&](const Node& n) { capture.file = files.path(n); };
  if (node.kind != Node::Kind::scalar) {
    read_fields(node, {{"file", read_file_name},
                       size_field("max_size", capture.max_size, kilobyte, 1024 * gigabyte),
                       count_field("keep", capture.keep, 0, 1000),
                       {"requests", [&](const Node& n) { capture.requests = read_bool(n); }}});
  } else if (!equals_ignoring_case(node.text, "true") && !equals_ignoring_case(node.text, "on")) {
    read_file_name(node);
  }
  if (capture.file.empty()) refuse(node, "needs a `file` to write to");
  return capture;
}

}  // namespace backstop::config
