#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "backstop/config/url.hpp"
#include "backstop/core/file.hpp"
#include "backstop/core/text.hpp"
#include "clouds.hpp"
#include "presets.hpp"
#include "sections.hpp"

namespace backstop::config {
namespace {

constexpr std::size_t presets_without_a_file = 3;

const Preset& preset_of(const Node& provider) {
  Names names;
  for (const Preset& preset : presets()) names.push_back(preset.name);
  if (const Node* type = provider.find("type")) return presets()[read_choice(*type, names)];
  const auto named = std::ranges::find(presets(), provider.key, &Preset::name);
  if (named != presets().end()) return *named;
  for (const Node& member : members_of(provider)) {
    if (suggestion(member.key, {"type"}).ends_with('?'))
      refuse(member, "unknown key; did you mean \"type\"?");
  }
  refuse(provider, fmt::format("needs a `type`, one of {}", fmt::join(names, ", ")));
}

void read_keys(const Node& node, Provider& provider) {
  if (node.kind == Node::Kind::null) refuse(node, "has no value; give a key, or leave the line out");
  for (const Node& item : items_of(node)) {
    std::string key = read_secret(item);
    if (key == "passthrough") {
      provider.passthrough_key = true;
    } else if (!key.empty() && std::ranges::count(provider.api_keys, key) == 0) {
      provider.api_keys.push_back(std::move(key));
    }
  }
  if (provider.passthrough_key && !provider.api_keys.empty()) {
    refuse(node, "is either `passthrough` or keys, not both");
  }
}

// The file holds one key on each line. No message quotes the path, which may be a key put in the wrong place.
void read_key_file(const Node& node, Files& files, Provider& provider) {
  const std::string path = files.watched_path(node);
  auto text = read_file(path);
  if (!text) {
    std::string message = text.error().message;
    if (shown_key(node.text) != node.text) replace_all(message, path, "the file");
    refuse(node, message);
  }
  replace_all(*text, "\uFEFF", "");
  const std::size_t keys_before = provider.api_keys.size();
  for (const auto line : std::views::split(*text, '\n')) {
    const std::string_view key = trim({line.begin(), line.end()});
    if (key.empty() || key.starts_with('#')) continue;
    const bool is_assignment = key.substr(0, key.find('=')).ends_with("_KEY") && contains(key, "=");
    if (is_assignment ||
        std::ranges::any_of(key, [](unsigned char c) { return c <= ' ' || c >= 0x7F || c == '"'; })) {
      refuse(node,
             path + " must hold only a key on each line, saved as UTF-8, with no name, quotes or spaces");
    }
    provider.api_keys.emplace_back(key);
  }
  if (provider.api_keys.size() == keys_before) refuse(node, path + " holds no key");
}

std::string read_proxy(const Node& node) {
  if (is_off(node)) return {};
  if (const auto url = parse_proxy_url(read_text(node)); !url) refuse(node, url.error().message);
  return node.text;
}

class ProviderReader {
 public:
  ProviderReader(const Node& node, const Environment& environment, Files& files)
      : node_(node), environment_(environment), files_(files), preset_(preset_of(node)) {}

  Provider provider() {
    provider_ = {.name = node_.key, .type = preset_.type};
    CloudReader cloud(node_, provider_, environment_, files_);
    Fields all = fields();
    append_fields(all, cloud.fields());
    read_fields(node_, all);
    // The usual key goes only to the usual address.
    if (!names_key_ && provider_.base_url.empty() && !names_aws_credentials(provider_.aws) &&
        !preset_.key_variable.empty()) {
      read_keys(variable_node(environment_, preset_.key_variable), provider_);
    }
    cloud.finish();
    if (provider_.base_url.empty()) provider_.base_url = preset_.base_url;
    const auto url = parse_url(provider_.base_url);
    if (!url) refuse(node_, "its address " + url.error().message);
    const Preset* host = preset_.name == "openai" ? preset_at(*url) : &preset_;
    if (provider_.vendor.empty()) provider_.vendor = host != nullptr ? host->name : "compatible";
    provider_.traits = host != nullptr ? host->traits : preset_.traits;
    return std::move(provider_);
  }

 private:
  Fields fields() {
    Provider& p = provider_;
    const auto read_api_keys = [this](const Node& n) {
      read_keys(n, provider_);
      names_key_ = true;
    };
    const auto read_api_key_files = [this](const Node& n) {
      if (std::exchange(names_key_, true)) refuse(n, "stands beside `api_key`; keep one");
      if (items_of(n).empty()) refuse(n, "needs the path of a file");
      for (const Node& item : items_of(n)) read_key_file(item, files_, provider_);
    };
    Fields all{
        {"type", [](const Node&) {}},
        text_field("base_url", p.base_url, read_base_url),
        {"api_key", read_api_keys},
        {"api_keys", read_api_keys},
        {"api_key_file", read_api_key_files},
        {"headers", [&p](const Node& n) { p.headers = read_headers(n); }},
        {"proxy", [&p](const Node& n) { p.proxy = read_proxy(n); }},
        {"ca_file", [this](const Node& n) { provider_.ca_file = is_off(n) ? "" : files_.watched_path(n); }},
        {"limits", [&p](const Node& n) { read_fields(n, rate_limit_fields(p.limits)); }}};
    if (p.type == ProviderType::openai || p.type == ProviderType::azure) {
      all.push_back({"api", [&p](const Node& n) {
                       p.api = read_choice(n, {"chat", "responses"}) == 0 ? Api::chat : Api::responses;
                     }});
    }
    if (p.type == ProviderType::openai) {
      all.push_back({"vendor", [&p](const Node& n) {
                       const Names vendors{"openai", "compatible"};
                       p.vendor = vendors[read_choice(n, vendors)];
                     }});
    }
    if (p.type == ProviderType::azure || p.type == ProviderType::gemini || p.type == ProviderType::vertex) {
      all.push_back(text_field("api_version", p.api_version, read_url_part));
    }
    return all;
  }

  const Node& node_;
  const Environment& environment_;
  Files& files_;
  const Preset& preset_;
  Provider provider_;
  bool names_key_ = false;
};

bool points_at(const Url& url, const Address& listen) {
  const bool everywhere = listen.host == "0.0.0.0" || listen.host == "::";
  const bool same_host = (url.host == "localhost" ? "127.0.0.1" : url.host) == listen.host;
  return url.port == listen.port && (same_host || (everywhere && is_loopback_host(url.host)));
}

}  // namespace

Provider read_provider(const Node& node, const Address& listen, const Environment& environment,
                       Files& files) {
  if (node.key.empty() || percent_encode(node.key) != node.key) {
    refuse(node, "a provider's name may hold only letters, digits, dots, dashes and underscores");
  }
  Provider provider = ProviderReader(node, environment, files).provider();
  if (points_at(*parse_url(provider.base_url), listen)) {
    refuse(node, fmt::format("{} is where Backstop itself listens; change `base_url` or `listen`",
                             provider.base_url));
  }
  return provider;
}

std::vector<Provider> providers_from(const Environment& environment) {
  std::vector<Provider> providers;
  Files none("");
  for (const Preset& preset : presets().first(presets_without_a_file)) {
    if (variable(environment, preset.key_variable).empty()) continue;
    const Node node{.key = std::string(preset.name)};
    providers.push_back(ProviderReader(node, environment, none).provider());
  }
  return providers;
}

}  // namespace backstop::config
