#pragma once

#include <hiredis/hiredis.h>

#include <span>

#include "backstop/config/limits.hpp"
#include "backstop/net/blocking_socket.hpp"
#include "limits/table.hpp"

namespace backstop::limits {

// The tables, as kept by Valkey or Redis. It blocks, and connects again whenever it has to.
class Redis {
 public:
  explicit Redis(config::StoreServer server) : server_(std::move(server)) {}

  struct Failure {
    std::string message;
    bool needs_mending = false;  // such as a wrong password, which no waiting cures
  };
  // All in one round trip. After a failure, any of the updates may have been made.
  Result<std::vector<TableChanges>, Failure> exchange(std::span<const TableUpdate> updates);

  const config::StoreServer& server() const { return server_; }

 private:
  using Command = std::vector<std::string>;
  using Replies = std::vector<std::unique_ptr<redisReply, void (*)(void*)>>;

  std::optional<Failure> connect();
  Result<Replies, Failure> call(const std::vector<Command>& commands);
  Failure give_up(std::string_view cause, bool needs_mending);

  config::StoreServer server_;
  std::unique_ptr<net::BlockingSocket> socket_;
};

}  // namespace backstop::limits
