#pragma once

#include <cstdio>
#include <map>
#include <memory>

#include "limits/tally.hpp"

namespace backstop::limits {

using SpendingByAccount = std::map<std::string, Spending>;

// The format of the file. Every later release must read version 1.
std::string write_spending(const SpendingByAccount& accounts);
Result<SpendingByAccount> read_spending(std::string_view text);

// The file in which one process keeps its spending. No other can open it while this lives.
class SpendingFile {
 public:
  static Result<SpendingFile> lock(const std::string& path);

  bool is_at(const std::string& path) const;
  Result<SpendingByAccount> load() const;  // nothing, if there is no file yet
  std::optional<Error> save(std::string_view text) const;

 private:
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;
  SpendingFile(std::string path, File lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  std::string path_;
  File lock_;  // a file of its own, since each save replaces the other
};

}  // namespace backstop::limits
