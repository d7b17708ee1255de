#include "values.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <numeric>

#include "backstop/config/url.hpp"
#include "backstop/core/text.hpp"

namespace backstop::config {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      const std::size_t swapped = diagonal + (c == b[at - 1] ? 0 : 1);
      diagonal = std::exchange(row[at], std::min({row[at] + 1, row[at - 1] + 1, swapped}));
    }
  }
  return row.back();
}

[[noreturn]] void refuse_value(const Node& node, std::string_view expected) {
  std::string found = node.kind == Node::Kind::list ? "a list" : "a map";
  if (node.kind == Node::Kind::null) found = "nothing";
  if (node.kind == Node::Kind::scalar) {
    const bool plain = !contains(node.written, ":") && !contains(node.written, "=");
    found =
        fmt::format("\"{}\"", plain && node.written.size() <= 12 ? node.written : shown_key(node.written));
  }
  refuse(node, fmt::format("expected {}, but found {}", expected, found));
}

// The number that `text` starts with, which it removes.
std::optional<double> take_number(std::string_view& text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) return std::nullopt;
  text = trim(text.substr(static_cast<std::size_t>(end - text.data())));
  return number;
}

std::optional<double> number_within(const Node& node, double least, double most) {
  std::string digits = node.text;
  std::erase(digits, '_');
  std::string_view rest = digits;
  const auto number = take_number(rest);
  return number && rest.empty() && *number >= least && *number <= most ? number : std::nullopt;
}

std::string format_size(std::size_t bytes) {
  for (const auto& [unit, shift] : {std::pair{"GB", 30}, {"MB", 20}, {"KB", 10}}) {
    if (bytes >> shift != 0) return fmt::format("{}{}", bytes >> shift, unit);
  }
  return fmt::format("{}B", bytes);
}

bool is_one_of(const Node& node, const Names& words) {
  return std::ranges::find(words, to_lower(node.text)) != words.end();
}

}  // namespace

std::string suggestion(std::string_view wrong, const Names& names) {
  if (names.empty()) return "there are none";
  const std::string lower = to_lower(wrong.substr(0, 100));
  const auto distance = [&](std::string_view name) {
    const bool related =
        lower.size() > 2 && name.size() > 2 && (contains(name, lower) || contains(lower, name));
    const std::size_t edits = edit_distance(lower, to_lower(name));
    return std::pair(related ? std::min<std::size_t>(edits, 2) : edits, edits);
  };
  const std::string_view nearest = std::ranges::min(names, {}, distance);
  if (distance(nearest).first <= std::max<std::size_t>(2, nearest.size() / 3)) {
    return fmt::format("did you mean \"{}\"?", nearest);
  }
  return fmt::format("the choices are {}", fmt::join(names, ", "));
}

void read_fields(const Node& map, const Fields& fields) {
  Names names;
  for (const Field& field : fields) names.push_back(field.name);
  if (map.kind == Node::Kind::scalar || map.kind == Node::Kind::list) {
    refuse(map, fmt::format("expected a map of \"key: value\", with keys from {}", fmt::join(names, ", ")));
  }
  for (const Node& member : map.children) {
    if (std::ranges::find(names, member.key) != names.end()) continue;
    if (member.kind == Node::Kind::null && member.key.find_first_of(":= ") != std::string::npos) {
      refuse(member, "a key needs a colon and a space after it");
    }
    // What follows a stray comma may be half of a secret.
    const bool stray = member.kind == Node::Kind::null && !suggestion(member.key, names).ends_with('?');
    if (stray) throw Mistake{member.line, map.path, "unknown key with no value; " + suggestion("", names)};
    refuse(member, "unknown key; " + suggestion(member.key, names));
  }
  for (const Field& field : fields) {
    if (const Node* member = map.find(field.name)) field.read(*member);
  }
}

void require_key(const Node& map, std::string_view name, std::string_view meaning) {
  if (map.find(name) == nullptr) refuse(map, fmt::format("needs `{}`: {}", name, meaning));
}

void append_fields(Fields& fields, Fields more) { std::ranges::move(more, std::back_inserter(fields)); }

std::span<const Node> members_of(const Node& map) {
  if (map.kind == Node::Kind::scalar || map.kind == Node::Kind::list) {
    refuse(map, "expected a map of \"name: value\"");
  }
  return map.children;
}

std::span<const Node> items_of(const Node& list) {
  if (list.kind == Node::Kind::list || list.kind == Node::Kind::null) return list.children;
  return {&list, 1};
}

const std::string& read_text(const Node& node) {
  if (node.kind != Node::Kind::scalar || node.text.empty()) refuse_value(node, "some text");
  if (std::ranges::any_of(node.text, [](unsigned char c) { return c < ' ' || c == 0x7F; })) {
    refuse(node, "holds a line break or a control character");
  }
  if (node.text.starts_with("\u201C") || node.text.starts_with("\u2018")) {
    refuse(node, "is in curly quotes; use straight ones");
  }
  return node.text;
}

std::string read_secret(const Node& node) {
  if (is_empty_text(node)) return {};
  const std::string& secret = read_text(node);
  const bool names_variable =
      node.written.starts_with("os.environ/") ||
      (node.written.starts_with('$') &&
       node.written.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_", 1) == std::string::npos);
  if (names_variable) refuse(node, "an environment variable is written ${NAME}, with the braces");
  if (std::ranges::any_of(secret, [](unsigned char c) { return c <= ' ' || c >= 0x7F; })) {
    refuse(node, "holds a space or a character that is not ASCII, which no key does");
  }
  return secret;
}

bool read_bool(const Node& node) {
  if (is_one_of(node, {"true", "yes", "on", "1"})) return true;
  if (is_one_of(node, {"false", "no", "off", "0"})) return false;
  refuse_value(node, "true or false");
}

std::int64_t read_integer(const Node& node, std::int64_t least, std::int64_t most) {
  const auto number = number_within(node, static_cast<double>(least), static_cast<double>(most));
  const auto whole = static_cast<std::int64_t>(number.value_or(0));
  if (number != static_cast<double>(whole)) {
    refuse_value(node, fmt::format("a whole number from {} to {}", least, most));
  }
  return whole;
}

double read_number(const Node& node, double least, double most) {
  const auto number = number_within(node, least, most);
  if (!number) refuse_value(node, fmt::format("a number from {} to {}", least, most));
  return *number;
}

Duration read_duration(const Node& node, Duration least) {
  const auto duration = parse_duration(to_lower(node.text));
  if (!duration) refuse_value(node, "a duration such as 500ms, 20s or 3m");
  if (*duration < least) refuse_value(node, "at least " + format_duration(least));
  return *duration;
}

std::optional<Duration> read_duration_or_off(const Node& node, std::string_view other_choices) {
  if (is_off(node)) return std::nullopt;
  if (!parse_duration(to_lower(node.text))) {
    refuse_value(node, fmt::format("{} or a duration such as 500ms, 20s or 3m", other_choices));
  }
  return read_duration(node);
}

std::size_t read_size(const Node& node, std::size_t least, std::size_t most) {
  const std::string lower = to_lower(node.text);
  std::string_view unit = lower;
  double bytes = take_number(unit).value_or(-1);
  if (const std::size_t power = std::string_view("kmg").find(unit.substr(0, 1));
      !unit.empty() && power != std::string_view::npos) {
    bytes *= static_cast<double>(std::size_t{1024} << 10 * power);
    unit.remove_prefix(unit.substr(1).starts_with('i') ? 2 : 1);
  }
  const bool within = bytes >= static_cast<double>(least) && bytes <= static_cast<double>(most);
  if (!within || (!unit.empty() && unit != "b")) {
    refuse_value(node, fmt::format("a size from {} to {}", format_size(least), format_size(most)));
  }
  return static_cast<std::size_t>(bytes);
}

std::size_t read_choice(const Node& node, const Names& names) {
  const auto found = std::ranges::find(names, to_lower(node.text));
  if (found != names.end()) return static_cast<std::size_t>(found - names.begin());
  if (node.text.empty()) refuse_value(node, fmt::format("one of {}", fmt::join(names, ", ")));
  refuse(node,
         fmt::format("unknown value \"{}\"; {}", shown_key(node.written), suggestion(node.text, names)));
}

bool is_empty_text(const Node& node) { return node.kind == Node::Kind::scalar && node.text.empty(); }

bool is_off(const Node& node) {
  return node.kind == Node::Kind::null ||
         (node.kind == Node::Kind::scalar && is_one_of(node, {"", "none", "off", "false", "never"}));
}

std::string read_url(const Node& node) {
  const auto url = parse_url(read_text(node));
  if (!url) refuse(node, url.error().message);
  if (!url->credentials.empty()) refuse(node, "cannot hold a user or password; use `api_key` or `headers`");
  return node.text;
}

std::string read_base_url(const Node& node) {
  if (!parse_url(read_url(node))->query.empty()) {
    refuse(node, "cannot have a query; an API version goes in `api_version`");
  }
  return node.text.substr(0, node.text.find_last_not_of("/?") + 1);
}

std::string read_url_part(const Node& node) {
  const std::string& text = read_text(node);
  if (percent_encode(text, ":") != text || contains(text, "..")) {
    refuse(node, "may hold only letters, digits, dots and dashes");
  }
  return text;
}

Headers read_headers(const Node& map) {
  Headers headers;
  const Names reserved{"host",    "content-length", "content-type", "content-encoding", "transfer-encoding",
                       "upgrade", "connection",     "expect",       "accept-encoding"};
  for (const Node& header : members_of(map)) {
    std::string name = to_lower(header.key);
    if (name.empty() || percent_encode(name) != name) refuse(header, "is not a valid header name");
    if (std::ranges::count(reserved, name) != 0) refuse(header, "Backstop sets this header itself");
    if (is_empty_text(header)) continue;
    if (std::ranges::count(headers, name, &Headers::value_type::first) != 0) {
      refuse(header, "this header is repeated");
    }
    headers.emplace_back(std::move(name), read_text(header));
  }
  return headers;
}

Field text_field(std::string_view name, std::string& value, TextReader read) {
  return {name, [&value, read](const Node& n) { value = read(n); }};
}

Field size_field(std::string_view name, std::size_t& value, std::size_t least, std::size_t most) {
  return {name, [=, &value](const Node& n) { value = read_size(n, least, most); }};
}

Field count_field(std::string_view name, std::size_t& value, std::int64_t least, std::int64_t most) {
  return {name,
          [=, &value](const Node& n) { value = static_cast<std::size_t>(read_integer(n, least, most)); }};
}

}  // namespace backstop::config
