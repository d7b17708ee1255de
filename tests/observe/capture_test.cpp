#include <gmock/gmock.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "backstop/core/random.hpp"
#include "observe/records.hpp"

namespace backstop::observe {
namespace {

namespace fs = std::filesystem;

class CaptureFolder : public testing::Test {
 protected:
  void SetUp() override {
    ::umask(0);
    fs::create_directory(folder);
  }
  void TearDown() override { fs::remove_all(folder); }

  const fs::path folder = fs::temp_directory_path() / ("backstop-" + random_hex(12));
  const fs::path file = folder / "failed.jsonl";
};

constexpr auto private_mode = fs::perms::owner_read | fs::perms::owner_write;

RequestRecord request_with_output(std::string output) {
  AttemptRecord failed = bad_attempt("a/m", FailureKind::invalid_json);
  failed.output = std::move(output);
  failed.detail = "cut off";
  return request_of(Outcome::repaired, {failed, good_attempt("a/m", Cure::repair)});
}

std::vector<std::string> lines_in(const fs::path& path) {
  std::ifstream in(path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(in, line);) lines.push_back(line);
  return lines;
}

TEST_F(CaptureFolder, HoldsTheWholeOutputOfFailedAttemptsOnly) {
  const std::string output = "{\"é\":\n" + std::string(300000, 'x');
  std::ofstream(file).close();
  Observer observer(-1);
  EXPECT_FALSE(observer.capturing());
  ASSERT_FALSE(observer.set_capture({.file = file}));
  EXPECT_TRUE(observer.capturing());
  observer.record(plain_request());
  observer.record(request_with_output(output));
  ASSERT_FALSE(observer.set_capture({}));
  observer.record(request_with_output("after it was turned off"));

  const auto lines = lines_in(file);
  ASSERT_EQ(lines.size(), 1U);
  const auto line = parsed(lines[0]);
  EXPECT_EQ(line.root()["output"].str(), output);
  EXPECT_EQ(line.root()["detail"].str(), "cut off");
  EXPECT_EQ(line.root()["kind"].str(), "invalid_json");
  EXPECT_EQ(fs::status(file).permissions(), private_mode);
  EXPECT_THAT(observer.stats({}), testing::Not(testing::HasSubstr("xxx")));
}

TEST_F(CaptureFolder, RotatesIntoPrivateFiles) {
  {
    Observer observer(-1);
    ASSERT_FALSE(observer.set_capture({.file = file, .max_size = 2000, .keep = 2}));
    for (int number = 0; number < 40; ++number) observer.record(request_with_output(std::to_string(number)));
  }
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) {
    names.push_back(entry.path().filename());
    EXPECT_EQ(entry.status().permissions(), private_mode);
    EXPECT_LE(entry.file_size(), 2000U);
  }
  EXPECT_THAT(names, testing::UnorderedElementsAre("failed.jsonl", "failed.1.jsonl", "failed.2.jsonl"));
  EXPECT_EQ(parsed(lines_in(file).back()).root()["output"].str(), "39");
}

TEST_F(CaptureFolder, RefusesWhatItCannotKeepPrivate) {
  fs::create_symlink(folder / "elsewhere", folder / "link");
  Observer observer(-1);
  for (const auto& [path, cause] :
       {std::pair{folder / "no/such", "No such file"}, std::pair{folder, "not a regular file"},
        std::pair{folder / "link", "not a regular file"}}) {
    const auto error = observer.set_capture({.file = path});
    ASSERT_TRUE(error);
    EXPECT_THAT(error->message, testing::AllOf(testing::HasSubstr(path.string()), testing::HasSubstr(cause)));
    EXPECT_FALSE(observer.capturing());
  }
}

TEST_F(CaptureFolder, CarriesOnAfterItsFolderWasGone) {
  Observer observer(-1);
  ASSERT_FALSE(observer.set_capture({.file = file, .max_size = 100}));
  fs::remove_all(folder);
  for (int number = 0; number < 3; ++number) observer.record(request_with_output("lost"));
  while (parsed(observer.stats({})).root()["lines_dropped"]["capture"].integer() < 2) {
    std::this_thread::sleep_for(5ms);
  }
  fs::create_directory(folder);
  observer.record(request_with_output("kept"));
  ASSERT_FALSE(observer.set_capture({}));
  EXPECT_EQ(parsed(lines_in(file).back()).root()["output"].str(), "kept");
}

}  // namespace
}  // namespace backstop::observe
