#include "limits/redis.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backstop/core/text.hpp"

namespace backstop::limits {
namespace {

constexpr Duration redis_timeout = std::chrono::seconds(1);

// KEYS[1] is a hash from replica to "SEQUENCE WRITTEN_MS TEXT", with the table's #epoch and #version.
// KEYS[2] sorts the replicas by the version at which their row last changed.
// ARGV is a cursor, and then replica, sequence, age in ms and text for each row. The reply has the same form.
// It is sent whole each time, since some proxies refuse SCRIPT LOAD.
constexpr std::string_view update_script = R"(
local rows, order = KEYS[1], KEYS[2]
local time = redis.call('TIME')
local now, keep = time[1] * 1000 + math.floor(time[2] / 1000), 35 * 86400000
local function read(replica)
  return string.match(redis.call('HGET', rows, replica) or '0 0 ', '^(%d+) (%d+) (.*)$')
end
if redis.call('EXISTS', rows, order) == 1 then redis.call('DEL', rows, order) end
local epoch, version = unpack(redis.call('HMGET', rows, '#epoch', '#version'))
if not epoch and #ARGV == 2 then return {'', 0} end
local since = epoch == ARGV[1] and tonumber(ARGV[2]) or 0
version = tonumber(version) or 0
if not epoch or since > version then epoch, since = time[1] .. '.' .. time[2], 0 end
local reply = {epoch, 0}
for _, replica in ipairs(redis.call('ZRANGEBYSCORE', order, since + 1, '+inf')) do
  local sequence, written, text = read(replica)
  for _, value in ipairs({replica, tonumber(sequence), math.max(now - written, 0), text}) do
    reply[#reply + 1] = value
  end
end
for i = 3, #ARGV, 4 do
  if tonumber(ARGV[i + 1]) > tonumber((read(ARGV[i]))) then
    version = version + 1
    redis.call('HSET', rows, ARGV[i], string.format('%s %d %s', ARGV[i + 1], now - ARGV[i + 2], ARGV[i + 3]))
    redis.call('ZADD', order, version, ARGV[i])
  end
end
if #ARGV > 2 or since == 0 then
  local oldest = redis.call('ZRANGE', order, 0, 0)[1]
  if now - select(2, read(oldest)) > keep then
    redis.call('HDEL', rows, oldest)
    redis.call('ZREM', order, oldest)
  end
  redis.call('HSET', rows, '#epoch', epoch, '#version', version)
  redis.call('PEXPIRE', rows, keep)
  redis.call('PEXPIRE', order, keep)
end
reply[2] = version
return reply
)";

std::vector<std::string> command_for(const TableUpdate& update) {
  // The braces keep both keys on one shard.
  const std::string key = fmt::format("backstop:v1:{{{}}}", update.table);
  std::vector<std::string> command{"EVAL",
                                   std::string(update_script),
                                   "2",
                                   key + ":rows",
                                   key + ":order",
                                   update.cursor.epoch,
                                   std::to_string(update.cursor.version)};
  for (const Row& row : update.rows) {
    command.insert(command.end(), {row.replica, std::to_string(row.sequence),
                                   std::to_string(row.age / std::chrono::milliseconds(1)), row.text});
  }
  return command;
}

std::string text_of(const redisReply& reply) {
  return reply.str == nullptr ? std::string() : std::string(reply.str, reply.len);
}

std::optional<TableChanges> changes_in(const redisReply& reply) {
  if (reply.type != REDIS_REPLY_ARRAY || reply.elements % 4 != 2) return std::nullopt;
  const std::span items(reply.element, reply.elements);
  TableChanges changes{.cursor = {.epoch = text_of(*items[0]), .version = items[1]->integer}};
  for (std::size_t i = 2; i < items.size(); i += 4) {
    constexpr long long a_year_ms = 365LL * 86'400'000;
    changes.rows.push_back(
        {.replica = text_of(*items[i]),
         .sequence = items[i + 1]->integer,
         .age = std::chrono::milliseconds(std::clamp(items[i + 2]->integer, 0LL, a_year_ms)),
         .text = text_of(*items[i + 3])});
  }
  return changes;
}

void append_command(std::string& bytes, const std::vector<std::string>& command) {
  std::vector<const char*> words;
  std::vector<std::size_t> sizes;
  for (const std::string& word : command) {
    words.push_back(word.data());
    sizes.push_back(word.size());
  }
  char* formatted = nullptr;
  const int size =
      redisFormatCommandArgv(&formatted, static_cast<int>(words.size()), words.data(), sizes.data());
  if (size < 0) throw std::bad_alloc();
  const std::unique_ptr<char, void (*)(char*)> owner(formatted, redisFreeCommand);
  bytes.append(formatted, static_cast<std::size_t>(size));
}

bool is_about_the_config(std::string_view error) {
  constexpr std::string_view starts[] = {"NOAUTH",      "WRONGPASS", "NOPERM",       "DENIED",     "MOVED",
                                         "ERR invalid", "ERR AUTH",  "ERR DB index", "ERR unknown"};
  return std::ranges::any_of(starts, [&](std::string_view start) { return error.starts_with(start); });
}

}  // namespace

Redis::Failure Redis::give_up(std::string_view cause, bool needs_mending) {
  socket_.reset();
  // An error can quote the command.
  std::string safe(cause);
  if (!server_.password.empty()) replace_all(safe, "'" + server_.password, "'[redacted]");
  return {.message = fmt::format("the store at {}:{}: {}", server_.host, server_.port, excerpt(safe, 200)),
          .needs_mending = needs_mending};
}

std::optional<Redis::Failure> Redis::connect() {
  auto socket = net::BlockingSocket::connect(
      {.tls = server_.tls, .host = server_.host, .port = server_.port, .ca_file = server_.ca_file},
      redis_timeout);
  if (!socket) return give_up(socket.error().message, socket.error().of_tls);
  socket_ = std::move(*socket);

  std::vector<Command> greeting;
  if (!server_.user.empty()) {
    greeting.push_back({"AUTH", server_.user, server_.password});
  } else if (!server_.password.empty()) {
    greeting.push_back({"AUTH", server_.password});
  }
  if (server_.database != 0) greeting.push_back({"SELECT", std::to_string(server_.database)});
  const auto replies = call(greeting);
  return replies ? std::nullopt : std::optional(replies.error());
}

Result<Redis::Replies, Redis::Failure> Redis::call(const std::vector<Command>& commands) {
  std::string bytes;
  for (const Command& command : commands) append_command(bytes, command);
  if (const auto failure = socket_->send(bytes)) return give_up(failure->message, false);

  const std::unique_ptr<redisReader, void (*)(redisReader*)> reader(redisReaderCreate(), redisReaderFree);
  if (!reader) throw std::bad_alloc();
  Replies replies;
  while (replies.size() < commands.size()) {
    void* next = nullptr;
    if (redisReaderGetReply(reader.get(), &next) != REDIS_OK)
      return give_up("it does not answer as Valkey or Redis would", true);
    if (next == nullptr) {
      bytes.clear();
      if (const auto failure = socket_->receive(bytes)) return give_up(failure->message, false);
      redisReaderFeed(reader.get(), bytes.data(), bytes.size());
      continue;
    }
    const redisReply& reply = *replies.emplace_back(static_cast<redisReply*>(next), freeReplyObject);
    if (reply.type == REDIS_REPLY_ERROR) return give_up(text_of(reply), is_about_the_config(text_of(reply)));
  }
  return replies;
}

Result<std::vector<TableChanges>, Redis::Failure> Redis::exchange(std::span<const TableUpdate> updates) {
  if (!socket_) {
    if (auto failure = connect()) return *failure;
  }
  std::vector<Command> commands;
  for (const TableUpdate& update : updates) commands.push_back(command_for(update));
  const auto replies = call(commands);
  if (!replies) return replies.error();
  std::vector<TableChanges> all;
  for (const auto& reply : *replies) {
    auto changes = changes_in(*reply);
    if (!changes) return give_up("it does not answer as Valkey or Redis would", true);
    all.push_back(std::move(*changes));
  }
  return all;
}

}  // namespace backstop::limits
