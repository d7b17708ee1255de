#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backstop/core/buffer.hpp"
#include "backstop/core/json.hpp"

namespace backstop::json {

// Edits to a parsed text that leave every other byte as it was. New values are given as JSON text.
// An edit inside a value that is itself replaced or erased has no effect.
class Splice {
 public:
  void replace(Value value, std::string json);
  void set(Value object, std::string_view key, std::string json);  // replaces or adds; once per key
  void erase(Value child);                     // from its object or array; a missing one is ignored
  void append(Value array, std::string json);  // in the order of the calls
  void prepend(Value array, std::string json);

  bool empty() const { return edits_.empty(); }

  // Appends `root`, edited, to `out`. Given a `loan`, it leaves out an untouched value that is most of it.
  void write(Value root, std::string& out, Loan* loan = nullptr) const;
  std::string apply(Value root) const;

 private:
  enum class Action { replace, erase, prepend, append };
  struct Edit {
    Value value;  // what is replaced or erased, or the container that grows
    Action action;
    std::string json;
  };
  class Printer;

  std::vector<Edit> edits_;
};

}  // namespace backstop::json
