// Any text is read or refused, as a spending file and as another replica's row, and never adds to a budget.
#include <cstdint>
#include <cstdlib>

#include "limits/account.hpp"
#include "limits/provider_share.hpp"
#include "limits/spending_file.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace backstop;
  using namespace backstop::limits;
  const std::string text(reinterpret_cast<const char*>(data), size);
  if (const auto accounts = read_spending(text); accounts && !read_spending(write_spending(*accounts)))
    std::abort();

  const Moment now{.steady = Time() + std::chrono::hours(1)};
  const TableChanges changes{
      .rows = {{.replica = "a", .sequence = 1, .text = text}, {.replica = "b", .sequence = 1, .text = text}}};
  Account account("all", "own");
  account.set_terms({.limits = {1000, 1000, 1000, 1000, 1000}});
  account.merge(changes, now);
  account.update(now);
  for (const Meter meter : meters) {
    if (account.remaining(meter, now) > 1000) std::abort();
  }

  state::StatedLimits stated;
  stated.set({.requests_per_minute = 60, .concurrent = 5});
  ProviderShare share("provider", "own");
  share.merge(changes, stated, now.steady);
  share.update(stated, 3, now.steady);
  if (stated.share().pace > 1 || stated.share().calls > 5) std::abort();
  return 0;
}
