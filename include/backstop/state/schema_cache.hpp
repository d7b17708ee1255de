#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "backstop/schema/schema.hpp"

namespace backstop::state {

// Compiled schemas by their text, bounded in bytes. Safe to share between threads.
// A schema that a request still holds is never evicted, so each is paid for by the cache or by one request.
class SchemaCache {
 public:
  explicit SchemaCache(std::size_t max_bytes = 32 * 1024 * 1024);
  ~SchemaCache();

  struct Schemas {
    std::vector<std::shared_ptr<const schema::Schema>> all;  // one for each text; null for an empty one
    std::vector<const schema::Schema*> uncached;             // those for which there was no room

    // What the request is to be charged. It grows as the schemas are cleaned.
    std::size_t uncached_bytes() const;
  };
  // Takes the lock once if all are there.
  Schemas get_all(std::span<const std::string_view> texts, schema::Syntax syntax, schema::Use use);

  std::shared_ptr<const schema::Schema> get(std::string_view text, schema::Syntax syntax, schema::Use use);

 private:
  class Entries;
  std::unique_ptr<Entries> entries_;
};

}  // namespace backstop::state
