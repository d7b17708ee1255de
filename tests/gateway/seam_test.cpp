#include "gateway/delivery/seam.hpp"

#include <gtest/gtest.h>

#include <random>

namespace backstop::gateway {
namespace {

// The caller's whole text, or nothing if the seam is rejected. The continuation comes `step` bytes at a time.
std::optional<std::string> joined(const std::string& sent, std::string_view continuation,
                                  std::size_t step = 3) {
  Seam seam(sent);
  for (std::size_t at = 0; at < continuation.size() && seam.verdict() == Seam::Verdict::pending; at += step) {
    seam.add(continuation.substr(at, step));
  }
  seam.end();
  if (seam.verdict() == Seam::Verdict::rejected) return std::nullopt;
  return sent + std::string(continuation.substr(seam.overlap()));
}

std::string words_asked_for(const std::string& sent) {
  const std::string request = turns_to_resume(sent).complaint;
  return request.substr(request.find("\n\n") + 2);
}

const std::string tide = "High tide at Wells is at noon today, and the harbour gate op";

TEST(Seam, DropsTheOverlap) {
  EXPECT_EQ(joined(tide, "today, and the harbour gate opens at ten."), tide + "ens at ten.");
  EXPECT_EQ(joined(tide, "\n\ntoday, and the harbour gate opens."), tide + "ens.");
  EXPECT_EQ(joined(tide, tide + "ens."), tide + "ens.");
  EXPECT_EQ(joined("\nHigh", "High tide"), "\nHigh tide");
}

TEST(Seam, NeedsTwentyFourCharacters) {
  EXPECT_TRUE(joined(tide, " and the harbour gate opens."));
  EXPECT_FALSE(joined(tide, "and the harbour gate opens."));
  const std::string kana = "あいうえおかきくけこさしすせそたちつてとなにぬねのはひふへほ";
  EXPECT_TRUE(joined(kana, kana.substr(6 * 3) + "ま"));
  EXPECT_FALSE(joined(kana, kana.substr(7 * 3) + "ま"));
}

TEST(Seam, RejectsOtherWords) {
  EXPECT_FALSE(joined(tide, "Sorry! Today, and the harbour gate opens."));
  EXPECT_FALSE(joined(tide, "ens at ten."));
  EXPECT_FALSE(joined(tide, "High tide at Wells is at noon today, and the gate opens."));
  EXPECT_FALSE(joined(tide, ""));
}

TEST(Seam, RejectsAFreshStartThatLooksLikeTheLastWords) {
  const std::string refrain = "The sea comes in, the sea goes out. ";
  EXPECT_FALSE(joined(refrain + "Gulls cry. " + refrain, refrain + "Gulls call. " + refrain));
}

TEST(Seam, GivesItsVerdictAsSoonAsNewTextComes) {
  Seam seam(tide);
  seam.add(words_asked_for(tide));
  EXPECT_EQ(seam.verdict(), Seam::Verdict::pending);
  seam.add("e");
  EXPECT_EQ(seam.verdict(), Seam::Verdict::accepted);
}

TEST(Seam, AsksForWordsThatItAcceptsInTextWithRepeatedLines) {
  std::string text;
  for (int row = 1; row <= 12; ++row) {
    text += "Row " + std::to_string(row) +
            ": the quick brown fox jumps over the lazy dog, as it does every day.\n";
  }
  for (std::size_t cut = 1; cut < text.size(); ++cut) {
    const std::string sent = text.substr(0, cut);
    ASSERT_EQ(joined(sent, words_asked_for(sent) + text.substr(cut)), text) << sent;
  }
}

// However much the model repeats, and however repetitive the text is.
TEST(Seam, NeverDoublesOrLosesText) {
  std::mt19937 random(12);
  const std::string_view phrases[] = {"ha ", "0, ", "All work and no play makes Jack a dull boy.\n",
                                      "and then "};
  int accepted = 0;
  for (int round = 0; round < 4000; ++round) {
    std::string text = "Start: ";
    while (text.size() < 300) {
      const std::string_view phrase = phrases[random() % std::size(phrases)];
      for (auto copies = 1 + random() % 12; copies > 0; --copies) text += phrase;
      if (random() % 2 == 0) text += "mark" + std::to_string(text.size()) + " ";
    }
    const std::size_t cut = 1 + random() % text.size();
    const std::size_t repeated = std::min<std::size_t>(cut, 24 + random() % 200);
    const auto whole = joined(text.substr(0, cut), text.substr(cut - repeated), 1 + random() % 9);
    accepted += whole.has_value() ? 1 : 0;
    ASSERT_EQ(whole.value_or(text), text) << "cut at " << cut << ", with " << repeated << " repeated";
  }
  EXPECT_GT(accepted, 1000);
}

}  // namespace
}  // namespace backstop::gateway
