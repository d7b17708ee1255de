#pragma once

#include <memory_resource>
#include <mutex>

#include "backstop/core/json.hpp"
#include "backstop/core/json_escapes.hpp"

namespace backstop::json {

// Holds the unescaped keys and strings of a document. Most strings are only forwarded, so each is unescaped
// when it is first asked for.
class Unescaper {
 public:
  // While the tree is built. `key` is as written.
  const Texts* texts_for(std::string_view key) {
    if (contains(key, "\\")) key = unescaped(key);
    bytes_for_tree_ += sizeof(Texts) + key.size() + padding;  // which is most of a short text's room
    return allocator().new_object<Texts>(Texts{.key = key, .unescaper = this});
  }
  std::size_t bytes_for_tree() const { return bytes_for_tree_; }

  // From any thread.
  std::string_view string_of(const Node& node) {
    const std::scoped_lock lock(mutex_);
    std::string_view& string = node.texts->string;
    if (string.data() == nullptr) {
      const std::string_view written(node.start + 1, node.size - 2);
      string = contains(written, "\\") ? unescaped(written) : written;
    }
    return string;
  }

 private:
  std::pmr::polymorphic_allocator<char> allocator() { return &memory_; }
  std::string_view unescaped(std::string_view written) {
    return unescape(written, allocator().allocate(written.size() + padding));
  }

  std::mutex mutex_;
  std::pmr::monotonic_buffer_resource memory_;
  std::size_t bytes_for_tree_ = 0;
};

}  // namespace backstop::json
