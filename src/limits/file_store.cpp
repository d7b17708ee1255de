#include <thread>

#include "limits/spending_file.hpp"
#include "limits/store.hpp"

namespace backstop::limits {
namespace {

class FileStore final : public Store {
 public:
  FileStore(SpendingFile file, SpendingByAccount loaded, Books& books, Notify notify)
      : file_(std::move(file)), loaded_(std::move(loaded)), books_(books), notify_(std::move(notify)) {}

  bool is_at(const config::Store& place) const override {
    return !place.file.empty() && file_.is_at(place.file);
  }

  Sharing sharing(Time /*now*/) const override {
    return failing_ && books_.ledger.all_traffic().terms().hard_budget ? Sharing::cut_off : Sharing::none;
  }

  void start() override {
    const std::scoped_lock lock(books_.mutex);
    for (const auto& [name, spending] : std::exchange(loaded_, {}))
      books_.ledger.account_named(name).restore(spending, current_moment());
    thread_ = std::jthread([this](const std::stop_token& stop) { keep_saving(stop); });
  }

 private:
  void keep_saving(const std::stop_token& stop) {
    for (bool is_last = false; !is_last;) {
      SpendingByAccount accounts;
      {
        std::unique_lock lock(books_.mutex);
        books_.news.wait_for(lock, stop, std::chrono::milliseconds(500), [] { return false; });
        is_last = stop.stop_requested();
        const Moment now = current_moment();
        for (const auto& [name, account] : books_.ledger.accounts()) {
          const Spending total = account.total_spending(now);
          const Spending::Sum month = total.in(config::Period::month, now.utc);
          if (month.tokens > 0 || month.nanodollars > 0) accounts[name] = total;
        }
      }
      save(write_spending(accounts));
    }
  }

  void save(std::string text) {
    if (text == saved_) return;
    const auto error = file_.save(text);
    if (!error) saved_ = std::move(text);
    if (failing_.exchange(error.has_value()) != error.has_value()) notify_(error);
  }

  SpendingFile file_;
  SpendingByAccount loaded_;
  Books& books_;
  Notify notify_;
  std::string saved_;
  std::atomic<bool> failing_ = false;
  std::jthread thread_;
};

}  // namespace

Result<std::unique_ptr<Store>> open_file_store(const std::string& path, Books& books, Notify notify) {
  auto file = SpendingFile::lock(path);
  if (!file) return file.error();
  auto loaded = file->load();
  if (!loaded) return loaded.error();
  // A file that cannot be replaced shows now, and not when there is something to lose.
  if (auto error = file->save(write_spending(*loaded))) return *error;
  return std::make_unique<FileStore>(std::move(*file), std::move(*loaded), books, std::move(notify));
}

}  // namespace backstop::limits
