#include "backstop/state/schema_cache.hpp"

#include <atomic>
#include <boost/unordered/unordered_flat_map.hpp>
#include <list>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include "backstop/core/hash.hpp"

namespace backstop::state {

// Evicts by second chance, so that a hit only sets a flag and threads share the lock.
class SchemaCache::Entries {
 public:
  using Pointer = std::shared_ptr<const schema::Schema>;
  struct Key {
    std::size_t hash;
    schema::Syntax syntax;
    schema::Use use;
    std::string_view text;
    bool operator==(const Key&) const = default;
  };
  static Key key_for(std::string_view text, schema::Syntax syntax, schema::Use use) {
    return {.hash = hash_of(text), .syntax = syntax, .use = use, .text = text};
  }

  explicit Entries(std::size_t max_bytes) : max_bytes_(max_bytes) {}

  // Null for a schema that is not there. One that has grown since it was last seen is charged anew.
  std::vector<Pointer> find(std::span<const std::string_view> texts, schema::Syntax syntax, schema::Use use) {
    std::vector<Pointer> schemas;
    schemas.reserve(texts.size());
    const std::shared_lock lock(mutex_);
    for (const std::string_view text : texts) {
      const auto found = index_.find(key_for(text, syntax, use));
      if (found == index_.end()) {
        schemas.emplace_back();
        continue;
      }
      Entry& entry = *found->second;
      if (!entry.used.load(std::memory_order_relaxed)) entry.used.store(true, std::memory_order_relaxed);
      recharge(entry);
      schemas.push_back(entry.schema);
    }
    return schemas;
  }

  // The schema that is now cached for this text, or null if there is no room.
  Pointer add(const Pointer& schema, schema::Syntax syntax, schema::Use use) {
    const Key key = key_for(schema->text(), syntax, use);
    std::list<Entry> evicted;  // freed after the lock is released
    const std::unique_lock lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) return found->second->schema;
    if (!make_room(charge_for(*schema), evicted)) return nullptr;
    std::list<Entry> added(1);
    Entry& entry = added.front();
    entry.key = key;
    entry.schema = schema;
    index_.emplace(key, &entry);
    queue_.splice(queue_.end(), added);
    recharge(entry);
    return schema;
  }

 private:
  struct KeyHash {
    std::size_t operator()(const Key& key) const noexcept { return key.hash; }
  };
  struct Entry {
    Key key{};
    Pointer schema;
    std::atomic<std::size_t> charged = 0;
    std::atomic<bool> used = false;
  };

  // A schema is cleaned after it is added, and may never be looked up again, so room is kept for one form.
  static std::size_t charge_for(const schema::Schema& schema) {
    return 2 * sizeof(Entry) + schema.bytes() + 2 * schema.text().size();
  }

  void recharge(Entry& entry) {
    const std::size_t bytes = charge_for(*entry.schema);
    if (entry.charged.load(std::memory_order_relaxed) != bytes)
      bytes_ += bytes - entry.charged.exchange(bytes);
  }

  bool make_room(std::size_t needed, std::list<Entry>& evicted) {
    if (needed > max_bytes_) return false;
    // When requests hold most entries, a search of the whole queue would be in vain.
    constexpr int most_held = 16;
    for (int held = 0; bytes_ + needed > max_bytes_;) {
      Entry& oldest = queue_.front();
      const bool is_held = oldest.schema.use_count() > 1;
      if (oldest.used.exchange(false) || is_held) {
        recharge(oldest);
        queue_.splice(queue_.end(), queue_, queue_.begin());
        if (is_held && ++held == most_held) return false;
        continue;
      }
      bytes_ -= oldest.charged;
      index_.erase(oldest.key);
      evicted.splice(evicted.end(), queue_, queue_.begin());
    }
    return true;
  }

  std::size_t max_bytes_;
  std::atomic<std::size_t> bytes_ = 0;
  std::shared_mutex mutex_;
  std::list<Entry> queue_;
  boost::unordered_flat_map<Key, Entry*, KeyHash> index_;
};

SchemaCache::SchemaCache(std::size_t max_bytes) : entries_(std::make_unique<Entries>(max_bytes)) {}

SchemaCache::~SchemaCache() = default;

std::size_t SchemaCache::Schemas::uncached_bytes() const {
  std::size_t bytes = 0;
  for (const schema::Schema* schema : uncached) bytes += schema->bytes();
  return bytes;
}

SchemaCache::Schemas SchemaCache::get_all(std::span<const std::string_view> texts, schema::Syntax syntax,
                                          schema::Use use) {
  Schemas schemas{.all = entries_->find(texts, syntax, use)};
  for (std::size_t i = 0; i < texts.size(); ++i) {
    if (schemas.all[i] || texts[i].empty()) continue;
    schemas.all[i] = schema::Schema::compile(texts[i], syntax, use);
    if (auto cached = entries_->add(schemas.all[i], syntax, use)) {
      schemas.all[i] = std::move(cached);
    } else {
      schemas.uncached.push_back(schemas.all[i].get());
    }
  }
  return schemas;
}

std::shared_ptr<const schema::Schema> SchemaCache::get(std::string_view text, schema::Syntax syntax,
                                                       schema::Use use) {
  return get_all({&text, 1}, syntax, use).all.front();
}

}  // namespace backstop::state
