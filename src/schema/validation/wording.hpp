#pragma once

#include <string>

#include "schema/graph/graph.hpp"

// Schemas in words, for a model to read: in a repair turn, and in the description of a constraint that its
// provider cannot be given.
namespace backstop::schema {

// What a rule asks for, such as "at least 3 items".
std::string expectation(const Rule& rule, std::size_t length = 500);

// A schema in the style of a TypeScript type, such as {"tags": [string, ...]}. It is cut short
// near `length` bytes.
std::string sketch(const Node& node, std::size_t length = 300);

std::string sketch_of_items(const Node& array, std::size_t length);

std::string type_names(Types set);
// A value that the model wrote, in brief.
std::string describe(json::Value value);
std::string quoted_name(std::string_view name);

// Whether a rule would only be noise to a model.
bool goes_without_saying(const Rule& rule);

}  // namespace backstop::schema
