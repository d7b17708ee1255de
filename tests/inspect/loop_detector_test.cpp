#include "backstop/inspect/loop_detector.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <iostream>
#include <optional>
#include <random>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "inspect/loop_repetition.hpp"
#include "support/shared_data.hpp"

namespace backstop::inspect {
namespace {

using Channel = LoopHints::Channel;

struct LoopCase {
  std::string name;
  std::string text;
  Channel channel = Channel::text;
  std::string schema = "true";
};

struct Watched {
  std::optional<std::size_t> cut_after;  // characters
  bool at_limit = false;
};

Watched watch_output(const LoopCase& output, std::size_t chunk = 64) {
  const json::Document schema = testing::parsed(output.schema);
  LoopDetector detector({output.channel, schema.root()});
  const std::string_view text = output.text;
  for (std::size_t at = 0; at < text.size(); at += chunk) {
    detector.feed(text.substr(at, chunk));
    if (detector.loop()) return {count_characters(text.substr(0, at + chunk)), true};
  }
  return {std::nullopt, detector.loop_at_limit().has_value()};
}

std::string description_of(const std::optional<Loop>& loop) { return loop ? loop->description : ""; }

// `pattern` `count` times over, with each # replaced by the number of the copy.
std::string copies_of(std::string_view pattern, int count) {
  std::string text;
  for (int i = 1; i <= count; ++i) {
    std::string copy(pattern);
    replace_all(copy, "#", std::to_string(i));
    text += copy;
  }
  return text;
}

std::string drawn_from(const std::vector<std::string>& pieces, int count, unsigned seed = 1) {
  std::mt19937 random(seed);
  std::string text;
  for (int i = 0; i < count; ++i) text += pieces[random() % pieces.size()];
  return text;
}

std::string made_up_english(int pieces, unsigned seed = 1) {
  return drawn_from({"ka", "lo", "mi ", "ter", "un ", "sa", "ved ", "o", "ri", "n. ", "the "}, pieces, seed);
}
std::string made_up_russian(int characters) {
  return drawn_from({"а", "б", "в", "г", "д", "е", "ж", "и", "к", "о", " "}, characters);
}
std::string made_up_chinese(int characters) {
  return drawn_from({"的", "一", "是", "在", "不", "了", "有", "和", "人", "这", "。"}, characters);
}

std::string array_schema(std::string_view keywords) {
  return fmt::format(R"({{"type":"object","properties":{{"a":{{"type":"array",{}}}}}}})", keywords);
}

TEST(LoopDetector, CutsAPhraseWithinFourThousandCharacters) {
  const std::vector<std::string> units = {"!",
                                          "0",
                                          " ",
                                          "\n",
                                          "ha",
                                          "</div>\n",
                                          "=-=-=-=-+ ",
                                          "again, ",
                                          "I will now call the tool. ",
                                          "Let me check that once more.\n\n",
                                          "и так далее, ",
                                          "我不知道。",
                                          "🙂",
                                          made_up_english(200)};
  for (const std::string& unit : units) {
    const std::string loop = copies_of(unit, static_cast<int>(20000 / unit.size()));
    for (const int lead : {0, 37, 3000}) {
      const std::string before = made_up_english(lead, 2);
      const std::string opening = R"({"summary":")" + before;
      for (const LoopCase& output :
           {LoopCase{before, before + loop}, LoopCase{before, before + loop, Channel::reasoning},
            LoopCase{opening, opening + loop, Channel::json}}) {
        EXPECT_LE(watch_output(output).cut_after.value_or(SIZE_MAX), output.name.size() + 4000) << unit;
      }
    }
  }
}

TEST(LoopDetector, CutsRowsAndBlocksWithinTenThousandCharacters) {
  const std::vector<LoopCase> loops = {
      {"rows", "[" + copies_of(R"({"id":7,"name":"Ada Lovelace","tags":["a","b"]},)", 900), Channel::json},
      {"indented rows", "{\"a\": [\n" + copies_of("  {\n    \"id\": 7\n  },\n", 900), Channel::json},
      {"fenced rows", "Here:\n```json\n[" + copies_of("{\"city\": \"Porto\"},\n", 900)},
      {"items", R"({"a":[)" + copies_of(R"("sea",)", 5000), Channel::json},
      {"zeros", "[" + copies_of("0,", 9000), Channel::json},
      {"members", "{" + copies_of(R"("note":"none",)", 2000), Channel::json},
      {"English block", copies_of(made_up_english(380), 20)},
      {"Russian block", copies_of(made_up_russian(1000), 20)},
      {"Chinese block", copies_of(made_up_chinese(1000), 20)},
      {"block with a run inside", copies_of(made_up_english(100) + std::string(700, '-'), 20)},
  };
  for (const LoopCase& loop : loops) {
    EXPECT_LE(watch_output(loop).cut_after.value_or(SIZE_MAX), 10000U) << loop.name;
  }
}

TEST(LoopDetector, CutsEarlyWhatJsonOrItsSchemaHasNoRoomFor) {
  const std::string with_reference = R"({"properties":{"a":{"anyOf":[{"$ref":"#/$defs/A"},{"type":"null"}]}},
                                         "$defs":{"A":{"maxItems":"5"}}})";
  const std::vector<LoopCase> loops = {
      {"space", R"({"a":)" + copies_of("\n  \t", 900), Channel::json},
      {"space after the value", "{}" + copies_of("\n", 3000), Channel::json},
      {"space in no pattern", R"({"a":)" + drawn_from({" ", "\n", "\t"}, 3000), Channel::json},
      {"digits", R"({"a":1.)" + copies_of("3", 3000), Channel::json},
      {"maxItems", R"({"a":[)" + copies_of("0,", 1500), Channel::json, array_schema(R"("maxItems":12)")},
      {"uniqueItems", R"({"a":[)" + copies_of("0,", 1500), Channel::json,
       array_schema(R"("uniqueItems":true)")},
      {"reference", R"({"a":[)" + copies_of("0,", 1500), Channel::json, with_reference},
      {"maxLength", R"({"a":")" + copies_of("very ", 600), Channel::json,
       R"({"properties":{"a":{"maxLength":120}}})"},
  };
  for (const LoopCase& loop : loops) {
    EXPECT_LE(watch_output(loop).cut_after.value_or(SIZE_MAX), 1600U) << loop.name;
  }
}

TEST(LoopDetector, CutsLoopsThatCountOrDrift) {
  const std::vector<LoopCase> loops = {
      {"list", copies_of("#. Check that the valve is not blocked.\n", 600)},
      {"steps", copies_of("Step #: I should look at the file again.\n", 600), Channel::reasoning},
      {"digits in no pattern", R"({"a":0.)" + drawn_from({"1", "4", "7"}, 4000), Channel::json},
      {"guesses", copies_of("Maybe it is #? No, that does not work either. ", 600), Channel::reasoning},
      {"rows past maxItems", R"({"a":[)" + copies_of(R"({"id":#,"ok":true},)", 600), Channel::json,
       array_schema(R"("maxItems":20)")},
  };
  for (const LoopCase& loop : loops) EXPECT_TRUE(watch_output(loop).cut_after) << loop.name;
}

TEST(LoopDetector, TakesLessEvidenceAtTheLimit) {
  const std::string essay = made_up_english(300) + "\n";
  std::string growing;
  std::string indenting;
  std::string long_numbers;
  for (std::uint64_t i = 0, value = 98765432101; i < 150; ++i, value = value * 3 + 1) {
    long_numbers += fmt::format("then {}, ", value);
  }
  for (int i = 1; i < 50; ++i) indenting += copies_of("  ", i) + "- More\n";
  for (int i = 1; i < 30; ++i) growing += "Chapter " + std::to_string(i) + copies_of(" and more", i) + "\n";
  const std::vector<LoopCase> loops = {
      {"phrase", "Sure. " + copies_of("I am sorry. ", 40)},
      {"broken last character", copies_of("我不知道。", 100) + "\xEF\xBF\xBD"},
      {"longest block", copies_of(made_up_english(2000).substr(0, 4093) + "\xEF\xBF\xBD", 3)},
      {"block", copies_of(made_up_english(150), 4)},
      {"number", R"({"a":4.)" + copies_of("0", 300), Channel::json},
      {"tags", R"({"a":[)" + copies_of(R"("sea",)", 80), Channel::json,
       array_schema(R"("items":{"type":"string"})")},
      {"rows", "[" + copies_of(R"({"name":"Ada","age":36},)", 80), Channel::json},
      {"steps", essay + copies_of("Шаг #: Перенесите все члены в правую часть.\n\nx = 2y\n\n", 40)},
      {"Chinese list", copies_of("#、请检查阀门是否已经被完全堵塞住了。\n", 60)},
      {"list in a string", R"({"a":")" + copies_of("#. Turn it off and on again.\\n", 90), Channel::json},
      {"a list that runs dry", essay + "1. Router\n2. Switch\n" + copies_of("#. Firewall\n", 900)},
      {"attempts", essay + copies_of("Attempt #: calling the tool.\n", 90)},
      {"years in a paragraph", copies_of("In 19#, the firm made a new model. ", 90)},
      {"years in lines", essay + copies_of("- In 19#, the firm made a new model.\n", 90)},
      {"code that counts", essay + copies_of("    buffer[i + #] = make_cell(#, 0);\n", 90)},
      {"numbered blocks", essay + copies_of("#. Start the node:\n```sh\nnode start --id=#\n```\n\n", 60)},
      {"long numbers", essay + long_numbers},
      {"citations", essay + copies_of("[#]", 600)},
      {"a growing title", essay + growing},
      {"a growing indent", essay + indenting},
      {"words past maxLength", R"({"a":")" + copies_of("ticket # ", 600), Channel::json,
       R"({"properties":{"a":{"maxLength":120}}})"},
      {"sum", essay + "S = " + copies_of("1/#^2 + ", 300)},
      {"shuffled", drawn_from({"I need to look at the settings file once more before I go on.\n",
                               "Wait, that is not what the user has asked me to do here.\n"},
                              100)},
  };
  for (const LoopCase& loop : loops) {
    const Watched seen = watch_output(loop);
    EXPECT_FALSE(seen.cut_after) << loop.name;
    EXPECT_TRUE(seen.at_limit) << loop.name;
  }
}

std::vector<LoopCase> repetitive_good_output() {
  const std::string csv = copies_of("#,sensor,0,0,ok\n", 2000);
  std::string readings;
  std::mt19937 random(3);
  for (int i = 0; i < 900; ++i) readings += fmt::format("\nSensor {} reads {} today.", i, random() % 900);
  const std::string either = R"({"properties":{"a":{"anyOf":[{"maxItems":3},{"minItems":4}]}}})";
  return {
      {"a year of zeros", "[" + copies_of("0, ", 365) + "0]", Channel::json},
      {"an indented year", "{\n  \"a\": [\n" + copies_of("    null,\n", 365), Channel::json},
      {"a year in code", "rain = [\n" + copies_of("    0.0,\n", 365)},
      {"a year of labels", "[" + copies_of(R"("closed", )", 365), Channel::json},
      {"a year of days", copies_of("Day #: 0 errors, 0 warnings\n", 365)},
      {"a year of sentences", copies_of("Day #: No incidents were reported at all.\n", 365)},
      {"rooms", "The list:\n" + copies_of("Room #: cleaned and ready for the next guest.\n", 300)},
      {"data after an essay", made_up_english(300) + readings},
      {"a table after an essay", made_up_english(300) + copies_of("\n| # | free | 0 |", 900)},
      {"zeros after an essay", made_up_english(300) + copies_of("0.00, ", 365)},
      {"a log in an argument",
       R"({"content":")" + made_up_english(300) +
           copies_of("\\nrequest # was served by the first worker", 900),
       Channel::json},
      {"verdicts", drawn_from({"1. This one is not spam at all.\n", "2. This one is surely spam, sadly.\n",
                               "3. This one is not spam at all.\n"},
                              900)},
      {"a fenced year of flags", "```json\n[\n" + copies_of("    true,\n", 365)},
      {"a fenced year of labels", "```json\n[" + copies_of(R"("not found", )", 365)},
      {"a year in an argument", R"({"content":")" + copies_of("0\\n", 365), Channel::json},
      {"labels in an argument", R"({"content":"[)" + copies_of(R"(\"ok\", )", 365), Channel::json},
      {"a fenced year of empty lists", "```json\n[\n" + copies_of("    [],\n", 365)},
      {"a year of hours", R"({"a":[)" + copies_of("0,", 8759), Channel::json,
       array_schema(R"("minItems":8760)")},
      {"a zero matrix", R"({"a":[)" + copies_of("[" + copies_of("0,", 99) + "0],", 99), Channel::json,
       array_schema(R"("minItems":100)")},
      {"a branch without the bound", R"({"a":[)" + copies_of("0,", 365), Channel::json, either},
      {"JSON rows", "[" + copies_of(R"({"id":#,"value":null,"status":"not found"},)", 2000), Channel::json},
      {"JSON rows as text", "```json\n[" + copies_of(R"({"id": #, "note": "no data for this one"}, )", 2000)},
      {"long rows", "[" + copies_of(R"({"id":#,"terms":")" + made_up_english(350) + "\"},", 60),
       Channel::json},
      {"JSON lines", copies_of("{\"id\": #, \"ok\": true}\n", 2000)},
      {"CSV", csv},
      {"CSV in an argument", R"({"content":)" + json::quote(csv), Channel::json},
      {"table", copies_of("| # | No incidents were reported on this day | 0 |\n", 1000)},
      {"SQL", copies_of("INSERT INTO seats (number, taken) VALUES (#, FALSE);\n", 1000)},
      {"SQL on one line", "INSERT INTO seats VALUES " + copies_of("(#, 'free'), ", 2000)},
      {"code", copies_of("void on_irq_#(void) {\n    acknowledge(#);\n}\n\n", 1000)},
      {"YAML", copies_of("- name: worker-#\n  image: app\n  replicas: 1\n", 1000)},
      {"HTML", copies_of("<tr><td>#</td><td>0</td></tr>", 1000)},
      {"log", copies_of("12:00:01 INFO request # was served by the first worker\n", 1000)},
      {"numbered rows", copies_of("#. Customer # has been sent the usual reminder.\n", 20)},
      {"counting", copies_of("# ", 5000)},
      {"labels", drawn_from({"positive\n", "positive\n", "positive\n", "negative\n"}, 4000)},
      {"bits", drawn_from({"0", "0", "0", "1"}, 30000)},
      {"DNA", drawn_from({"A", "C", "G", "T"}, 30000)},
      {"base64", base64_encode(made_up_english(9000) + std::string(150, '\0') + made_up_english(900, 2))},
      {"path", "<path d=\"M0 0 " + copies_of("L# # ", 3000)},
      {"song", copies_of(made_up_english(60) + "\nVerse # is here\n", 3) + copies_of("Oh, let it go\n", 8)},
      {"a listing given twice", made_up_english(900) + "\nThe same, in full:\n" + made_up_english(900)},
      {"Russian", made_up_russian(20000)},
      {"Chinese", made_up_chinese(20000)},
  };
}

TEST(LoopDetector, LeavesRepetitiveGoodOutputAloneWhereverItEnds) {
  for (const LoopCase& output : repetitive_good_output()) {
    const json::Document schema = testing::parsed(output.schema);
    LoopDetector detector({output.channel, schema.root()});
    const std::size_t step = output.text.size() / 12 + 1;
    for (std::size_t at = 0; at < output.text.size(); at += step) {
      detector.feed(std::string_view(output.text).substr(at, step));
      EXPECT_EQ(description_of(detector.loop_at_limit()), "") << output.name << " at " << at;
    }
  }
}

TEST(LoopDetector, DoesNotCutRunsThatMayStillEnd) {
  const std::vector<LoopCase> outputs = {
      {"lines", copies_of("I will not talk in class.\n", 100)},
      {"days after an essay", made_up_english(300) + copies_of("\nDay #: All is well in the house.", 365)},
      {"facts", made_up_english(300) + copies_of("\n#. The tenfold of # is equal to #0.", 300)},
      {"a year of rows", "[" + copies_of(R"({"count": 0}, )", 365), Channel::json},
      {"a year of table rows", copies_of("| none | 0 | 0 |\n", 365)},
      {"an empty map", copies_of("|" + std::string(78, '.') + "|\n", 60)},
      {"numbered rows", copies_of("#. Customer # has been sent the usual reminder.\n", 2000)},
      {"maxItems", R"({"a":[)" + copies_of("0,", 8760), Channel::json, array_schema(R"("maxItems":8784)")},
      {"minLength", R"({"a":")" + copies_of("x", 9000), Channel::json,
       R"({"properties":{"a":{"minLength":9000}}})"},
      {"a schema that refers to itself", "[" + copies_of("0,", 2000), Channel::json, R"({"$ref":"#"})"},
      {"deep nesting", copies_of(R"({"a#":[)", 200) + copies_of("0,", 2000), Channel::json},
  };
  for (const LoopCase& output : outputs) EXPECT_FALSE(watch_output(output).cut_after) << output.name;
}

TEST(LoopDetector, GivesTheSameVerdictForAnyChunks) {
  std::mt19937 random(7);
  for (unsigned round = 0; round < 60; ++round) {
    const std::vector<std::string> pieces = {"[", "{", "\"", "\\", ",", ":", "}",
                                             "]", "0", " ",  "\n", "é", "ab"};
    const auto up_to = [&random](unsigned most) { return static_cast<int>(1 + random() % most); };
    const std::string text = drawn_from(pieces, up_to(900), round) +
                             copies_of(drawn_from(pieces, up_to(12), round + 99), up_to(1500));
    const LoopHints hints{round % 2 == 0 ? Channel::json : Channel::text};
    LoopDetector whole(hints);
    LoopDetector chunked(hints);
    for (std::size_t at = 0, size = 0; at < text.size(); at += size) {
      size = 1 + random() % 40;
      chunked.feed(std::string_view(text).substr(at, size));
    }
    whole.feed(text);
    EXPECT_EQ(description_of(chunked.loop()), description_of(whole.loop()));
    EXPECT_EQ(description_of(chunked.loop_at_limit()), description_of(whole.loop_at_limit()));
  }
}

TEST(LoopDetector, DescribesWithoutQuoting) {
  LoopDetector detector({});
  detector.feed(copies_of("the secret word ", 224));
  EXPECT_EQ(description_of(detector.loop()), "a phrase repeated 224 times over 3584 characters");
}

TEST(LoopDetector, MeetsItsFiguresOnTheSharedTexts) {
  SKIP_WITHOUT_SHARED_DATA();
  int loops = 0;
  int cut = 0;
  int caught = 0;
  for (const json::Document& line : testing::shared_lines("loops.jsonl")) {
    const json::Value entry = line.root();
    if (entry["shape"].str() == "recovers") continue;
    const std::string_view text = entry["text"].str();
    if (entry["label"].str() == "loop") {
      const Watched seen = watch_output({"", std::string(text)});
      ++loops;
      cut += seen.cut_after ? 1 : 0;
      caught += seen.at_limit ? 1 : 0;
      continue;
    }
    for (const Channel channel : {Channel::text, Channel::reasoning, Channel::json}) {
      LoopDetector detector({channel});
      for (std::size_t at = 0; at < text.size(); at += 499) {
        detector.feed(text.substr(at, 499));
        EXPECT_EQ(description_of(detector.loop_at_limit()), "") << entry["id"].str() << " at " << at;
      }
    }
  }
  std::cout << caught << " of " << loops << " loops caught, " << cut << " of them before the limit\n";
  EXPECT_GE(caught * 10, loops * 9);
}

}  // namespace
}  // namespace backstop::inspect
