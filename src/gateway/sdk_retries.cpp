#include "gateway/sdk_retries.hpp"

#include <fmt/format.h>

#include <boost/container_hash/hash.hpp>

namespace backstop::gateway {
namespace {

std::size_t fingerprint_of(const Job& job) {
  std::size_t hash = 0;
  for (const std::string_view part : std::initializer_list<std::string_view>{
           job.record.client, job.caller.provider_key, job.head->target, job.document.text()}) {
    boost::hash_combine(hash, std::hash<std::string_view>()(part));
  }
  return hash;
}

std::string wait_line() {
  return fmt::format("retry-after-ms: {}\r\n", state::ExpectedRetries::wait.count());
}

}  // namespace

std::string expect_sdk_retry(const Job& job, const dialect::ErrorReply& error) {
  if (!job.from_vercel_sdk || error.status < 500) return {};
  const std::size_t request = fingerprint_of(job);
  job.context.expected_retries->lock()->expect(request, error, Clock::now());
  return wait_line();
}

bool answer_sdk_retry(Job& job, Outlet& outlet) {
  if (!job.from_vercel_sdk || !job.context.expected_retries->lock()->any(job.start)) return false;
  const std::size_t request = fingerprint_of(job);
  const auto error = job.context.expected_retries->lock()->take(request, job.start);
  if (!error) return false;
  outlet.fail(
      wait_line() + "x-backstop-attempts: 0\r\nx-backstop-outcome: failed\r\nx-should-retry: false\r\n",
      *error);
  job.record.rejected = "sdk_retry";
  job.log(error->status);
  return true;
}

}  // namespace backstop::gateway
