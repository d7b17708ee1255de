#pragma once

#include <string>
#include <string_view>

#include "backstop/dialect/conversation.hpp"
#include "backstop/net/server.hpp"
#include "backstop/observe/record.hpp"

// What a caller wrote, for the two outputs that keep it when the config asks them to.
namespace backstop::gateway {

// With only those headers and parameters that shape the request, and so with no credential.
observe::RequestCopy copy_for_replay(const net::Request& head, std::string_view body);

// As OpenTelemetry's gen_ai.input.messages. Attachments are named by their type, without their bytes.
std::string input_messages(const dialect::Conversation& conversation);

}  // namespace backstop::gateway
