#include "limits/table.hpp"

#include <algorithm>

namespace backstop::limits {

TableUpdate TableCopy::update(std::string own_text, Time now) {
  last_update_ = now;
  TableUpdate update{.table = table_, .cursor = cursor_};
  if (!own_text.empty())
    update.rows.push_back({.replica = replica_, .sequence = ++sequence_, .text = std::move(own_text)});
  if (!must_restore_) return update;
  for (const auto& [replica, peer] : peers_) {
    update.rows.push_back(
        {.replica = replica, .sequence = peer.sequence, .age = now - peer.written, .text = peer.text});
  }
  return update;
}

TableCopy::Merged TableCopy::merge(const TableChanges& changes, Time now) {
  Merged merged{.store_lost_rows = !cursor_.epoch.empty() && cursor_.epoch != changes.cursor.epoch};
  must_restore_ = merged.store_lost_rows;
  cursor_ = changes.cursor;

  // After an outage the others are silent through no fault of theirs, and may have spent what they held.
  const bool was_cut_off = now - last_merge_ > row_lifetime / 2;
  for (const Row& row : changes.rows) {
    if (row.replica == replica_) continue;
    Peer& peer = peers_[row.replica];
    if (row.sequence <= peer.sequence) continue;
    peer = {.sequence = row.sequence,
            .text = row.text,
            .written = now - row.age,
            .alive_until = now - row.age + row_lifetime};
    merged.changed_peers.push_back(row.replica);
  }
  if (was_cut_off && last_merge_ != Time()) {
    for (auto& [replica, peer] : peers_) {
      if (peer.alive_until > last_merge_ && peer.written + row_lifetime > last_merge_)
        peer.alive_until = now + row_lifetime;
    }
  }
  last_merge_ = now;

  constexpr Duration longest_period = std::chrono::days(32);
  std::erase_if(peers_, [&](const auto& entry) { return now - entry.second.written > longest_period; });
  return merged;
}

}  // namespace backstop::limits
