#pragma once

#include "gateway/outlet.hpp"

// Keeps an SDK that retries a final failure from running the chain again; see state::ExpectedRetries.
namespace backstop::gateway {

// Gives the header lines that go with `error`, if any.
std::string expect_sdk_retry(const Job& job, const dialect::ErrorReply& error);

// Whether the request was such a retry, and has been answered and logged.
bool answer_sdk_retry(Job& job, Outlet& outlet);

}  // namespace backstop::gateway
