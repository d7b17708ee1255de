#include "backstop/core/text.hpp"

#include <gtest/gtest.h>

#include "backstop/core/time.hpp"

namespace backstop {
namespace {

using namespace std::chrono_literals;

TEST(Text, CutsBetweenCharacters) {
  EXPECT_EQ(first_characters("aé😀z", 3), "aé😀");
  EXPECT_EQ(last_characters("aé😀z", 2), "😀z");
  EXPECT_EQ(excerpt("aé😀z", 2), "aé...");
  EXPECT_EQ(excerpt("a\xff", 9), "a?");
}

TEST(Text, MatchesGlobs) {
  EXPECT_TRUE(matches_glob("gemini-*", "gemini-2.5"));
  EXPECT_TRUE(matches_glob("*-4*-mini", "gpt-4.1-mini"));
  EXPECT_FALSE(matches_glob("ab*ba", "aba"));
  EXPECT_FALSE(matches_glob("gpt", "gpt-4"));
}

TEST(Text, EncodesAndDecodes) {
  EXPECT_EQ(percent_encode("a/b c:\n", "/"), "a/b%20c%3A%0A");
  EXPECT_EQ(percent_decode("a%2fb%zz%4"), "a/b%zz%4");
  EXPECT_EQ(base64_encode("\xfb\xff"), "+/8=");
  EXPECT_EQ(base64_decode("-_8"), "\xfb\xff");
  EXPECT_EQ(base64_decode("a b"), std::nullopt);
}

TEST(Durations, ReadAsPeopleWriteThem) {
  EXPECT_EQ(parse_duration("20 s"), 20s);
  EXPECT_EQ(parse_duration("1m30s"), 90s);
  EXPECT_EQ(parse_duration("0.25"), 250ms);
  for (const char* text : {"", "s", "-1s", "5 parsecs", "1m30", "inf", "nan", "99999999999999h"}) {
    EXPECT_EQ(parse_duration(text), std::nullopt) << text;
  }
  for (const Duration duration :
       {Duration(0s), Duration(250ms), Duration(1500ms), Duration(3min), Duration(2h)}) {
    EXPECT_EQ(parse_duration(format_duration(duration)), duration);
  }
}

}  // namespace
}  // namespace backstop
