#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "backstop/core/json.hpp"

namespace backstop::testing {

// The large data sets are not part of the project; docs/development.md says what they are.
inline std::filesystem::path shared_data() {
  const char* chosen = std::getenv("BACKSTOP_TEST_DATA");
  return chosen != nullptr ? chosen : BACKSTOP_SOURCE_DIR "/../shared/data";
}

#define SKIP_WITHOUT_SHARED_DATA()                                \
  if (!std::filesystem::exists(backstop::testing::shared_data())) \
  GTEST_SKIP() << "no test data at " << backstop::testing::shared_data()

inline json::Document parsed(std::string_view text) {
  json::Document document;
  if (const auto root = document.parse(text); !root) ADD_FAILURE() << root.error().message << ": " << text;
  return document;
}

// One document for each line of a .jsonl file in the shared data.
inline std::vector<json::Document> shared_lines(const std::string& name) {
  std::vector<json::Document> documents;
  std::ifstream file(shared_data() / name);
  for (std::string line; std::getline(file, line);) documents.push_back(parsed(line));
  EXPECT_FALSE(documents.empty()) << name;
  return documents;
}

}  // namespace backstop::testing
