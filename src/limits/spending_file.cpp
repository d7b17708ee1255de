#include "limits/spending_file.hpp"

#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>

#include "backstop/core/file.hpp"

namespace backstop::limits {
namespace {

constexpr std::int64_t file_version = 1;

// Through links, so that a save does not replace the link, and two names of one file share a lock.
std::string real_path(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code error;
  fs::path real = fs::absolute(path, error);
  // weakly_canonical stops at a link whose file is yet to be made.
  if (fs::is_symlink(real, error)) real = real.parent_path() / fs::read_symlink(real, error);
  real = fs::weakly_canonical(real, error);
  return error ? path : real.string();
}

Error cannot_write(const std::string& path) {
  return Error{fmt::format("store: cannot write {}: {}", path, std::generic_category().message(errno))};
}

}  // namespace

std::string write_spending(const SpendingByAccount& accounts) {
  std::string text;
  json::Writer out(text);
  out.begin_object().key("backstop_spending").integer(file_version).key("accounts").begin_object();
  for (const auto& [name, spending] : accounts) spending.write(out.key(name));
  out.end_object().end_object();
  return text + '\n';
}

Result<SpendingByAccount> read_spending(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  if (text.empty()) return Error{"it is empty"};
  json::Document document;
  const auto root = document.parse(text);
  if (!root) return Error{"it is damaged: " + root.error().message};
  const auto version = (*root)["backstop_spending"].integer();
  if (version > file_version)
    return Error{fmt::format("it has format version {}, which needs a later Backstop", *version)};
  if (version != file_version || !(*root)["accounts"].is_object())
    return Error{"it is not a file of Backstop's spending"};
  SpendingByAccount accounts;
  for (const json::Value account : (*root)["accounts"]) {
    const auto spending = Spending::read(account);
    if (!spending) return Error{fmt::format("it is damaged in the account {}", json::quote(account.key()))};
    accounts[std::string(account.key())] = *spending;
  }
  return accounts;
}

Result<SpendingFile> SpendingFile::lock(const std::string& path) {
  std::string real = real_path(path);
  if (std::error_code error;
      std::filesystem::exists(real, error) && !std::filesystem::is_regular_file(real, error))
    return Error{fmt::format("store: {} is not a regular file", path)};
  File lock(std::fopen((real + ".lock").c_str(), "ae"), std::fclose);
  if (!lock) return cannot_write(real + ".lock");
  if (flock(fileno(lock.get()), LOCK_EX | LOCK_NB) == 0)
    return SpendingFile(std::move(real), std::move(lock));
  if (errno != EWOULDBLOCK) return cannot_write(real + ".lock");
  return Error{
      fmt::format("store: {} is locked by another process; replicas share their spending through `store: "
                  "redis://HOST:6379`",
                  path)};
}

bool SpendingFile::is_at(const std::string& path) const { return real_path(path) == path_; }

Result<SpendingByAccount> SpendingFile::load() const {
  if (std::error_code error; !std::filesystem::exists(path_, error) && !error) return SpendingByAccount();
  const auto text = read_file(path_);
  if (!text) return Error{"store: " + text.error().message};
  auto accounts = read_spending(*text);
  if (accounts) return accounts;
  return Error{fmt::format("store: cannot use {}: {}. Restore it, or move it away to start from zero.", path_,
                           accounts.error().message)};
}

std::optional<Error> SpendingFile::save(std::string_view text) const {
  const std::string draft = path_ + ".new";
  const File file(std::fopen(draft.c_str(), "we"), std::fclose);
  const bool saved = file && std::fwrite(text.data(), 1, text.size(), file.get()) == text.size() &&
                     std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0 &&
                     std::rename(draft.c_str(), path_.c_str()) == 0;
  return saved ? std::nullopt : std::optional(cannot_write(path_));
}

}  // namespace backstop::limits
