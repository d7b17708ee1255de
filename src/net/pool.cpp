#include "net/pool.hpp"

#include <fmt/format.h>

namespace backstop::net {
namespace {

constexpr auto address_lifetime = std::chrono::seconds(30);

}  // namespace

struct Pool::Findings {
  std::vector<Tcp::endpoint> addresses;
  std::shared_ptr<SSL_CTX> tls_context;
  std::optional<CallError> error;
};

std::shared_ptr<Pool> Pool::of(Loop& loop, const std::shared_ptr<const Origin>& origin) {
  auto& pools = loop.core().pools;
  for (const auto& pool : pools) {
    if (pool->origin_ == origin) return pool;
  }
  for (const auto& pool : pools) {
    if (*pool->origin_ != *origin) continue;
    pool->origin_ = origin;
    return pool;
  }
  // Those without a connection, whose origin no config names any more.
  std::erase_if(pools,
                [](const auto& pool) { return pool.use_count() == 1 && pool->origin_.use_count() == 1; });
  return pools.emplace_back(std::make_shared<Pool>(loop, origin));
}

Pool::Pool(Loop& loop, std::shared_ptr<const Origin> origin)
    : loop_(loop), origin_(std::move(origin)), authority_(origin_->authority()) {}

void Pool::prepare(Ready ready) {
  if (Clock::now() < addresses_expire_) {
    loop_.post([ready = std::move(ready)] { ready(std::nullopt); });
    return;
  }
  if (waiting_.empty()) start_look_up();
  waiting_.push_back(std::move(ready));
}

void Pool::start_look_up() {
  try {
    look_up_ = std::jthread([self = shared_from_this(), origin = origin_]() mutable {
      Findings findings;
      try {
        findings = look_up(*origin);
      } catch (const std::bad_alloc&) {
        findings.error = out_of_memory_error();
      }
      asio::io_context& io = self->loop_.core().io;
      asio::post(io, [self = std::move(self), findings = std::move(findings)]() mutable {
        self->take(std::move(findings));
      });
    });
  } catch (const std::system_error&) {  // no room for the thread's stack
    throw std::bad_alloc();
  }
}

// Both parts block: reading the system's authorities takes some 50 ms.
Pool::Findings Pool::look_up(const Origin& origin) {
  const auto failed = [](std::string message) {
    const bool local = is_shortage({errno, boost::system::system_category()});
    return Findings{.error = CallError{.message = std::move(message), .local = local}};
  };
  Findings findings;
  errno = 0;
  if (origin.tls) {
    auto context = Tls::context_for(origin);
    if (!context) return failed(context.error().message);
    findings.tls_context = std::move(*context);
  }
  asio::io_context unused;
  error_code error;
  const auto found = Tcp::resolver(unused).resolve(
      origin.proxy ? origin.proxy->host : origin.host,
      std::to_string(origin.proxy ? origin.proxy->port : origin.port), Tcp::resolver::numeric_service, error);
  if (error) return failed(fmt::format("cannot resolve the host: {}", error.message()));
  findings.addresses = interleave_families({found.begin(), found.end()});
  return findings;
}

void Pool::take(Findings findings) {
  look_up_ = {};
  if (!findings.error) {
    const auto proven = addresses_.empty() ? Tcp::endpoint() : addresses_.front();
    addresses_ = std::move(findings.addresses);
    addresses_expire_ = Clock::now() + address_lifetime;
    tls_context_ = std::move(findings.tls_context);
    prefer(proven);
  }
  for (const Ready& ready : std::exchange(waiting_, {})) ready(findings.error);
}

void Pool::prefer(const Tcp::endpoint& address) {
  std::ranges::rotate(addresses_, std::ranges::find(addresses_, address));
}

void Pool::start_afresh() {
  tls_session_.reset();
  addresses_expire_ = {};
  if (addresses_.size() > 1) prefer(addresses_[1]);
}

void Pool::shut_down() {
  look_up_ = {};
  waiting_.clear();
}

std::vector<Tcp::endpoint> interleave_families(std::vector<Tcp::endpoint> addresses) {
  for (auto next = addresses.begin(); addresses.end() - next > 1; ++next) {
    const auto other = std::find_if(next + 1, addresses.end(), [&](const Tcp::endpoint& each) {
      return each.protocol() != next->protocol();
    });
    if (other != addresses.end()) std::rotate(next + 1, other, other + 1);
  }
  return addresses;
}

}  // namespace backstop::net
