#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "backstop/core/time.hpp"

// For each account and provider, the store has a table with one row for each replica. A row states totals,
// never changes, and gives way only to a later one of the same replica. So writing one twice is harmless, and
// any replica can put back what the store has lost.
namespace backstop::limits {

// A replica that has not written for so long is taken for dead, and what it held is free again.
inline constexpr Duration row_lifetime = std::chrono::seconds(5);

struct Row {
  std::string replica;
  std::int64_t sequence = 0;
  Duration age{};
  std::string text;
};

// How far a table has been read. Its epoch changes when the store has lost something.
struct Cursor {
  std::string epoch;
  std::int64_t version = 0;
};

// In one atomic step, the store writes these rows and gives back those that have changed since the cursor.
struct TableUpdate {
  std::string table;
  Cursor cursor;
  std::vector<Row> rows;
};

struct TableChanges {
  Cursor cursor;
  std::vector<Row> rows;
};

// One replica's copy of a table.
class TableCopy {
 public:
  TableCopy(std::string table, std::string replica)
      : table_(std::move(table)), replica_(std::move(replica)) {}

  struct Peer {
    std::int64_t sequence = 0;
    std::string text;
    Time written;
    Time alive_until;
  };

  // With an empty text, it only reads.
  TableUpdate update(std::string own_text, Time now);

  struct Merged {
    std::vector<std::string> changed_peers;
    bool store_lost_rows = false;
  };
  Merged merge(const TableChanges& changes, Time now);

  const std::map<std::string, Peer>& peers() const { return peers_; }
  Time last_update() const { return last_update_; }
  bool must_restore() const { return must_restore_; }

 private:
  std::string table_;
  std::string replica_;
  std::int64_t sequence_ = 0;
  Cursor cursor_;
  std::map<std::string, Peer> peers_;
  Time last_update_;
  Time last_merge_;
  bool must_restore_ = false;
};

}  // namespace backstop::limits
