#include "backstop/core/json.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>
#include <thread>

#include "backstop/core/json_escapes.hpp"
#include "backstop/core/json_splice.hpp"
#include "backstop/core/json_writer.hpp"
#include "support/shared_data.hpp"

namespace backstop::json {
namespace {

using backstop::testing::parsed;
using ::testing::HasSubstr;

TEST(Json, KeepsEachValueAsWritten) {
  const auto document =
      parsed(R"( { "a" : [ 1.50 , 1e999, 123456789012345678901234567890 ] , "b\n":"x\u00e9" } )");
  const Value root = document.root();
  EXPECT_EQ(root["a"].raw(), "[ 1.50 , 1e999, 123456789012345678901234567890 ]");
  EXPECT_EQ(root["a"].at(0).raw(), "1.50");
  EXPECT_EQ(root["a"].size(), 3);
  EXPECT_EQ(root["b\n"].str(), "xé");
  EXPECT_FALSE(root["c"]["d"].at(3).exists());
  EXPECT_FALSE(root["b\n"].back().exists());
}

TEST(Json, ReadsScalarsAtTheRoot) {
  EXPECT_EQ(parsed(" 3.0 ").root().integer(), 3);
  EXPECT_EQ(parsed("3.5").root().integer(), std::nullopt);
  EXPECT_TRUE(parsed("true").root().is_true());
  EXPECT_TRUE(parsed("null\n").root().is_null());
  EXPECT_EQ(parsed(R"("")").root().type(), Type::string);
}

TEST(Json, TakesHalfASurrogatePair) {
  EXPECT_EQ(parsed(R"(["a\ud83d", "\ude00\\ud83d\ud83d\ude00"])").root().at(1).str(), "\uFFFD\\ud83d😀");
}

TEST(Json, LastOfARepeatedKeyCounts) { EXPECT_EQ(parsed(R"({"a":1,"a":2})").root()["a"].integer(), 2); }

TEST(Json, RefusesWhatIsNotJson) {
  for (const char* text : {"",
                           " ",
                           "{",
                           "[1,]",
                           "[,1]",
                           "[1 2]",
                           R"({"a":1,})",
                           R"({"a":"b":1})",
                           R"({"a"})",
                           R"({"a":})",
                           R"({a:1})",
                           "01",
                           "1.",
                           "-",
                           "+1",
                           "1e",
                           "nul",
                           "truex",
                           R"("\q")",
                           R"("\u12")",
                           "\"\n\"",
                           "\"\xff\"",
                           "{}{}",
                           "[]]",
                           "[[]",
                           "[}",
                           "1 2",
                           R"("a"b)",
                           "NaN",
                           R"([{"a":"b":1},2])",
                           R"(["a""b"])",
                           R"({"a":[1}})",
                           "[[1,],2]",
                           R"({"a":{"b":1,}})"}) {
    Document document;
    EXPECT_FALSE(document.parse(text)) << text;
    EXPECT_FALSE(document.root().exists());
  }
}

TEST(Json, BoundsNesting) {
  Document document;
  EXPECT_TRUE(document.parse(std::string(256, '[') + std::string(256, ']')));
  const auto deep = document.parse(std::string(10000, '[') + std::string(10000, ']'));
  ASSERT_FALSE(deep);
  EXPECT_THAT(deep.error().message, HasSubstr("deeper than 256"));
}

TEST(Json, BoundsTheNumberOfValues) {
  Document document;
  EXPECT_TRUE(document.adopt("[1,2]", 9, 3));
  EXPECT_THAT(document.adopt("[1,2,3]", 9, 3).error().message, HasSubstr("more than 3 values"));
}

TEST(Json, AnyTextSurvivesQuoting) {
  std::mt19937 random(1);
  const std::vector<std::string> pieces{"\"",   "\\", "\n", std::string(1, '\0'),
                                        "\x1f", "é",  "😀", "plain words here"};
  for (int round = 0; round < 500; ++round) {
    std::string text;
    for (auto count = random() % 20; count > 0; --count) text += pieces[random() % pieces.size()];
    EXPECT_EQ(parsed(quote(text)).root().str(), text);
  }
}

TEST(Json, JudgesAnEscapeAnywhereInALongString) {
  const std::vector<std::pair<std::string, std::string>> escapes{{R"(\n)", "\n"},
                                                                 {R"(\\)", "\\"},
                                                                 {R"(\\q)", "\\q"},
                                                                 {R"(\u00e9)", "é"},
                                                                 {R"(\ud83d)", "\uFFFD"},
                                                                 {R"(\/\b\f)", "/\b\f"},
                                                                 {R"(\uD83D\ude00\u4e2d)", "😀中"},
                                                                 {R"(\ude00\ud83d\u0041)", "\uFFFD\uFFFDA"}};
  for (std::size_t before = 0; before <= 200; ++before) {
    const auto around = [&](const std::string& middle) {
      return std::string(before, 'x') + middle + std::string(200 - before, 'x');
    };
    for (const auto& [escape, text] : escapes) {
      const Document document = parsed("{\"" + around(escape) + "\":\"" + around(escape) + "\"}");
      EXPECT_EQ(document.root()[around(text)].str(), around(text));
    }
    for (const char* bad : {R"(\q)", R"(\u12)", R"(\\\q)"})
      EXPECT_FALSE(Document().parse('"' + around(bad) + '"'));
  }
}

TEST(Json, RefusesAKeyOfBadEscapesWithinItsRoom) {
  std::string key;
  for (int count = 0; count < 5000; ++count) key += R"(\u)";
  EXPECT_THAT(Document().parse("{\"" + key + "\":1}").error().message, HasSubstr("bad escape at byte 2"));
  std::string room(2 * key.size(), ' ');
  EXPECT_LE(
      unescape(std::string_view(key + std::string(padding, ' ')).substr(0, key.size()), room.data()).size(),
      key.size());
}

TEST(Json, FindsAnEscapeHoweverFarFromTheLast) {
  for (std::size_t size = 0; size < 9000; size += 37) {
    const std::string plain(size, 'x');
    std::string many;
    while (many.size() < size) many += R"("abc",)";
    const Document document = parsed(fmt::format(R"(["\n","{}",{}"\t"])", plain, many));
    EXPECT_EQ(document.root().at(1).str(), plain);
    EXPECT_EQ(document.root().back().str(), "\t");
  }
}

TEST(Json, UnescapesLongStringsHoweverDenseTheEscapes) {
  std::minstd_rand random(1);
  for (std::size_t round = 0; round < 3000; ++round) {
    const std::string letters = "\n\r\t\"\\" + std::string(round % 40, 'n');
    std::string text(100 + round % 300, ' ');
    for (char& c : text) c = letters[random() % letters.size()];
    ASSERT_EQ(parsed("[" + quote(text) + R"(,"\\\\"])").root().at(0).str(), text);
  }
}

TEST(Json, ReplacesHalfAPairAtAnyPlace) {
  for (std::size_t size = 0; size < 50; ++size) {
    for (std::size_t before = 0; before <= size; ++before) {
      const auto around = [&](const std::string& middle) {
        return std::string(size, 'x').insert(before, middle);
      };
      for (const char* half : {R"(\ud83d)", R"(\uDE00)"}) {
        std::string json = around(half);
        EXPECT_TRUE(replace_lone_surrogates(json));
        EXPECT_EQ(json, around(R"(\ufffd)"));
      }
      for (const char* sound : {R"(\ud83d\ude00)", R"(\\ud83d)", R"(\ud55c)"}) {
        std::string json = around(sound);
        EXPECT_FALSE(replace_lone_surrogates(json));
      }
    }
  }
}

TEST(Json, ReadsNumbersAsTheNearestDouble) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 20000; ++round) {
    const auto digits = [&] { return std::to_string(random() >> (24 + random() % 40)); };
    std::string token = (round % 2 == 0 ? "" : "-") + digits();
    if (round % 3 != 0) token += "." + std::string(random() % 3, '0') + digits();
    if (round % 7 == 0) token += "e-5";
    ASSERT_EQ(parsed(token).root().number(), std::stod(token)) << token;
  }
}

TEST(Json, TellsApartKeysThatDifferInOneByte) {
  for (std::size_t size = 1; size < 20; ++size) {
    const std::string key(size, 'a');
    const auto document = parsed("{" + quote(key) + ":1}");
    EXPECT_TRUE(document.root()[key]);
    for (std::size_t at = 0; at < size; ++at)
      EXPECT_FALSE(document.root()[std::string(key).replace(at, 1, "b")]);
  }
}

TEST(Json, ThreadsShareADocument) {
  const std::string text(1000, '\n');
  std::string list = "[0";
  for (int i = 0; i < 200; ++i) list += ',' + quote(text);
  const auto document = parsed(list + ']');
  const auto read_all = [&] {
    for (const Value item : document.root()) EXPECT_EQ(item.str(), item.is_string() ? text : "");
  };
  const std::jthread other(read_all);
  read_all();
}

TEST(JsonWriter, EscapesAtAnyPlaceInAShortText) {
  for (std::size_t size = 1; size <= 40; ++size) {
    for (std::size_t place = 0; place < size; ++place) {
      const std::string text = std::string(size, 'x').replace(place, 1, "\"");
      std::string out;
      Writer(out).begin_object().key(text).string(text).end_object();
      EXPECT_EQ(parsed(out).root()[text].str(), text);
    }
  }
}

TEST(JsonWriter, PlacesCommas) {
  const auto source = parsed("[ 1.0,\n {\"k\": 2} ]");
  std::string out;
  Writer writer(out);
  writer.begin_object().key("a").compact(source.root()).string_if("b", "").key("c").begin_array();
  writer.integer(-1).number(0.5).boolean(true).end_array().end_object();
  EXPECT_EQ(out, R"({"a":[1.0,{"k":2}],"c":[-1,0.5,true]})");
}

TEST(JsonSplice, LeavesOtherBytesAlone) {
  const auto document =
      parsed(R"({"model": "a", "n": 1.00, "drop": [1], "list": [ {"x" : 1} ], "empty": {}})");
  const Value root = document.root();
  Splice splice;
  splice.set(root, "model", R"("b")");
  splice.set(root, "new", "1");
  splice.erase(root["drop"]);
  splice.append(root["drop"], "2");
  splice.prepend(root["list"], "0");
  splice.append(root["list"], "8");
  splice.append(root["list"], "9");
  splice.set(root["empty"], "k", "null");
  EXPECT_EQ(splice.apply(root),
            R"({"model": "b", "n": 1.00, "list": [0, {"x" : 1},8,9], "empty": {"k":null},"new":1})");
}

TEST(JsonSplice, ErasesAnySubsetOfMembers) {
  const auto document = parsed(R"({ "a":"," , "b":[1,2],"c":3 })");
  for (unsigned mask = 0; mask < 8; ++mask) {
    Splice splice;
    unsigned bit = 0;
    for (const Value member : document.root()) {
      if ((mask >> bit++ & 1) != 0) splice.erase(member);
    }
    EXPECT_EQ(parsed(splice.apply(document.root())).root().size(), 3 - std::popcount(mask));
  }
}

TEST(JsonSplice, BorrowsALongValueThatNoEditTouches) {
  const std::string long_text = quote(std::string(20'000, 'x'));
  Document document;
  const Value root = *document.parse(R"({"a":1,"turns":[2,)" + long_text + R"(],"z":3})");
  const auto borrowed_with = [&](const Splice& splice) {
    std::string out = "before";
    Loan loan;
    splice.write(root, out, &loan);
    EXPECT_EQ(out.insert(loan.place, loan.bytes), "before" + splice.apply(root));
    return loan.bytes;
  };
  Splice splice;
  EXPECT_EQ(borrowed_with(splice), root.raw());
  splice.set(root, "a", "100");
  splice.set(root, "new", "4");
  EXPECT_EQ(borrowed_with(splice), root["turns"].raw());
  splice.prepend(root["turns"], "5");
  EXPECT_EQ(borrowed_with(splice), long_text);
  splice.erase(root["turns"]);
  EXPECT_EQ(borrowed_with(splice), "");
}

}  // namespace
}  // namespace backstop::json
