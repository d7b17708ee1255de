#include "backstop/inspect/rewriter.hpp"

#include <algorithm>

#include "backstop/core/json_writer.hpp"

namespace backstop::inspect {

void find_sites(std::span<const dialect::Event> events, std::string_view data, std::vector<Site>& sites) {
  using Kind = dialect::Event::Kind;
  const auto before = std::ssize(sites);
  for (const dialect::Event& event : events) {
    if (!event.source.exists() || (event.kind != Kind::delta && event.kind != Kind::restated)) continue;
    Site::Holds holds = event.kind == Kind::delta ? Site::Holds::piece : Site::Holds::whole;
    if (event.part_kind == dialect::PartKind::reasoning) {
      if (event.source.str().empty()) continue;
      if (event.source.str() == event.signature) holds = Site::Holds::signature;
    }
    const std::string_view raw = event.source.raw();
    sites.push_back({static_cast<std::size_t>(raw.data() - data.data()), raw.size(), event.choice, event.part,
                     holds, event.source.is_string()});
  }
  std::ranges::sort(sites.begin() + before, sites.end(), {}, &Site::offset);
}

void Rewriter::add(const Amendment& amendment, std::size_t already_sent) {
  pending_.try_emplace({amendment.choice, amendment.part},
                       Pending{&amendment, std::string_view(amendment.text).substr(already_sent)});
}

std::string Rewriter::rewrite(std::string_view data, std::span<const Site> sites) {
  std::string out;
  std::size_t copied = 0;
  for (const Site& site : sites) {
    const auto found = pending_.find({site.choice, site.part});
    if (found == pending_.end() || site.offset < copied) continue;
    Pending& pending = found->second;
    if (site.holds == Site::Holds::signature && !pending.amendment->drops_signature) continue;
    std::string_view text;
    if (site.holds == Site::Holds::piece) text = std::exchange(pending.unsent, {});
    if (site.holds == Site::Holds::whole) text = pending.amendment->text;
    out += data.substr(copied, site.offset - copied);
    if (site.quoted) {
      json::append_quoted(out, text);
    } else {
      out += text.empty() ? "{}" : text;
    }
    copied = site.offset + site.size;
  }
  return out += data.substr(copied);
}

}  // namespace backstop::inspect
