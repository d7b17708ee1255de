#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/core/time.hpp"
#include "document.hpp"

// Typed values from nodes. Each function refuses a node that is not what it reads.
namespace backstop::config {

using Names = std::vector<std::string_view>;
using Headers = std::vector<std::pair<std::string, std::string>>;

inline constexpr std::size_t kilobyte = 1024;
inline constexpr std::size_t megabyte = 1024 * kilobyte;
inline constexpr std::size_t gigabyte = 1024 * megabyte;

// "did you mean X?" if one of `names` is near, and otherwise the list of them.
std::string suggestion(std::string_view wrong, const Names& names);

// A key that a map may have, and what to do with its value.
struct Field {
  std::string_view name;
  std::function<void(const Node&)> read;
};
using Fields = std::vector<Field>;

// Reads in the order of `fields`, not of the file, so that one can build on another.
void read_fields(const Node& map, const Fields& fields);
void require_key(const Node& map, std::string_view name, std::string_view meaning);
void append_fields(Fields& fields, Fields more);
std::span<const Node> members_of(const Node& map);
std::span<const Node> items_of(const Node& list);  // one value stands for a list of one

const std::string& read_text(const Node& node);  // not empty
std::string read_secret(const Node& node);       // fit for a header; may be empty
bool read_bool(const Node& node);
std::int64_t read_integer(const Node& node, std::int64_t least, std::int64_t most);
double read_number(const Node& node, double least, double most);
Duration read_duration(const Node& node, Duration least = std::chrono::milliseconds(1));
std::optional<Duration> read_duration_or_off(const Node& node, std::string_view other_choices);
std::size_t read_size(const Node& node, std::size_t least, std::size_t most);
std::size_t read_choice(const Node& node, const Names& names);  // the index
bool is_empty_text(const Node& node);                           // as ${NAME:-} gives
bool is_off(const Node& node);                                  // null, none, off and the like

std::string read_url(const Node& node);
std::string read_base_url(const Node& node);  // to which a path is added: without a query or a last slash
std::string read_url_part(const Node& node);  // text that becomes part of a host or a path
Headers read_headers(const Node& map);        // with their names in lower case

using TextReader = std::string (*)(const Node&);
Field text_field(std::string_view name, std::string& value, TextReader read);
Field size_field(std::string_view name, std::size_t& value, std::size_t least, std::size_t most);
Field count_field(std::string_view name, std::size_t& value, std::int64_t least, std::int64_t most);

}  // namespace backstop::config
