#pragma once

#include <memory>
#include <string_view>

#include "backstop/schema/schema.hpp"

namespace backstop::state {

// Compiled schemas by their text, bounded in bytes. Safe to share between threads.
class SchemaCache {
 public:
  explicit SchemaCache(std::size_t max_bytes = 32 * 1024 * 1024);
  ~SchemaCache();

  std::shared_ptr<const schema::Schema> get(std::string_view text, schema::Syntax syntax, schema::Use use);

 private:
  struct Entries;
  std::unique_ptr<Entries> entries_;
};

}  // namespace backstop::state
