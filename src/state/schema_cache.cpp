#include "backstop/state/schema_cache.hpp"

#include <atomic>
#include <list>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <unordered_map>
#include <utility>

namespace backstop::state {

// Evicts by second chance, so that a hit only sets a flag and threads share the lock.
struct SchemaCache::Entries {
  struct Key {
    std::string_view text;
    schema::Syntax syntax;
    schema::Use use;
    std::size_t hash;
    bool operator==(const Key&) const = default;
  };
  struct KeyHash {
    std::size_t operator()(const Key& key) const noexcept { return key.hash; }
  };
  struct Entry {
    std::string text;
    Key key;
    std::shared_ptr<const schema::Schema> schema;
    std::size_t charged = 0;
    std::atomic<bool> used = true;

    std::size_t bytes() const { return text.size() + schema->bytes(); }
  };

  std::size_t max_bytes;
  std::size_t bytes = 0;
  std::shared_mutex mutex;
  std::list<Entry> queue;
  std::unordered_map<Key, Entry*, KeyHash> index;

  // Adds an entry, or charges one anew that has grown.
  std::shared_ptr<const schema::Schema> keep(const Key& key, std::shared_ptr<const schema::Schema> schema) {
    std::list<Entry> evicted;  // freed after the lock is released
    const std::unique_lock lock(mutex);
    auto found = index.find(key);
    if (found == index.end()) {
      if (key.text.size() + schema->bytes() > max_bytes) return schema;
      Entry& added = queue.emplace_back();
      added.text = key.text;
      added.key = {added.text, key.syntax, key.use, key.hash};
      added.schema = std::move(schema);
      added.used = false;
      found = index.emplace(added.key, &added).first;
    }
    Entry& entry = *found->second;
    schema = entry.schema;
    bytes -= std::exchange(entry.charged, entry.bytes());
    bytes += entry.charged;
    while (bytes > max_bytes) {
      Entry& oldest = queue.front();
      if (oldest.used.exchange(false)) {
        queue.splice(queue.end(), queue, queue.begin());
        continue;
      }
      bytes -= oldest.charged;
      index.erase(oldest.key);
      evicted.splice(evicted.end(), queue, queue.begin());
    }
    return schema;
  }
};

SchemaCache::SchemaCache(std::size_t max_bytes) : entries_(std::make_unique<Entries>()) {
  entries_->max_bytes = max_bytes;
}

SchemaCache::~SchemaCache() = default;

std::shared_ptr<const schema::Schema> SchemaCache::get(std::string_view text, schema::Syntax syntax,
                                                       schema::Use use) {
  const Entries::Key key{text, syntax, use, std::hash<std::string_view>()(text)};
  std::shared_ptr<const schema::Schema> schema;
  {
    const std::shared_lock lock(entries_->mutex);
    if (const auto found = entries_->index.find(key); found != entries_->index.end()) {
      Entries::Entry& entry = *found->second;
      if (!entry.used.load(std::memory_order_relaxed)) entry.used.store(true, std::memory_order_relaxed);
      if (entry.charged == entry.bytes()) return entry.schema;
      schema = entry.schema;
    }
  }
  return entries_->keep(key, schema ? schema : schema::Schema::compile(text, syntax, use));
}

}  // namespace backstop::state
