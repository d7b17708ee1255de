#include "backstop/core/frames.hpp"

#include <gmock/gmock.h>

namespace backstop {
namespace {

using ::testing::ElementsAre;

std::vector<std::string> frames_of(std::string_view bytes, std::size_t step) {
  const auto reader = make_sse_reader();
  std::vector<std::string> frames;
  const auto drain = [&] {
    while (const auto frame = *reader->next())
      frames.push_back(std::string(frame->name) + "|" += frame->data);
  };
  for (std::size_t at = 0; at < bytes.size(); at += step) {
    reader->feed(bytes.substr(at, step));
    drain();
  }
  reader->close();
  drain();
  return frames;
}

TEST(Sse, FramesDoNotDependOnReadBoundaries) {
  const std::string_view stream =
      "\xEF\xBB\xBF"
      "data: one\r\n\r\n: comment\n\nevent: two\ndata:a\ndata:  b\nid: 7\n\nevent: lost\n\ndata: three\r\r"
      "data:\n\n{\n  \"error\": 1\n}\n\ndata: last";
  for (std::size_t step = 1; step <= stream.size(); ++step) {
    EXPECT_THAT(frames_of(stream, step),
                ElementsAre("|one", "two|a\n b", "|three", "|{\n  \"error\": 1\n}", "|last"))
        << step;
  }
}

TEST(Sse, LinesOfJsonJoinAndTakeNamesAsOthersDo) {
  const std::string_view stream =
      "data: {1}\n\ndata: {2\ndata: {}}\n\nevent: e\ndata: {3}\n\ndata: {4}\r\rdata: {5}\n\n\ndata: "
      "{6}\r\n\r\n";
  for (std::size_t step = 1; step <= stream.size(); ++step)
    EXPECT_THAT(frames_of(stream, step), ElementsAre("|{1}", "|{2\n{}}", "e|{3}", "|{4}", "|{5}", "|{6}"))
        << step;
}

TEST(Sse, ReadsWhatItWrites) {
  const std::string long_line(5000, 'x');
  std::string stream;
  append_sse(stream, "name", "two\nlines");
  append_sse(stream, "", long_line);
  EXPECT_THAT(frames_of(stream, 1500), ElementsAre("name|two\nlines", "|" + long_line));
}

}  // namespace
}  // namespace backstop
