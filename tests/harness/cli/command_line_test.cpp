#include "assay/harness/cli/command_line.h"

#include "assay/harness/cli/progress_display.h"
#include "assay/runtime/error.h"
#include "assay/runtime/spelling.h"
#include "scratch.h"

namespace assay {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class CommandLine : public testing::Test {
 protected:
  Exit run(const std::vector<std::string>& arguments) {
    const Command command{"try",
                          "Tries flags",
                          "assay try -kv thing",
                          {{"THING", &thing_, "Positional"},
                           {"-kv,--use_kv_cache", &cache_, "A switch"},
                           {"-qmode,--quantization_mode", &mode_, "Text"},
                           {"-G,--group_size", &group_, "A number"},
                           {"--gain", &gain_, "A fraction"},
                           {"--set", &list_, "Repeats"}},
                          [this] { return action_(); },
                          {{"-V,--vulkan", "there is no GPU"}}};
    testing::internal::CaptureStdout();
    testing::internal::CaptureStderr();
    const Exit status = run_command_line({{{"Tests", {command}}}}, arguments);
    out_ = testing::internal::GetCapturedStdout();
    error_ = testing::internal::GetCapturedStderr();
    return status;
  }

  std::string complaint(const std::vector<std::string>& arguments) {
    EXPECT_EQ(run(arguments), Exit::bad_input);
    EXPECT_EQ(out_, "");
    EXPECT_EQ(std::ranges::count(error_, '\n'), 1) << error_;
    return error_;
  }

  std::string thing_;
  bool cache_ = false;
  std::optional<std::string> mode_;
  int group_ = 32;
  double gain_ = 0;
  std::vector<std::string> list_;
  std::function<Exit()> action_ = [] { return Exit::success; };
  std::string out_;
  std::string error_;
};

TEST_F(CommandLine, TakesAValueInEverySpelling) {
  for (std::vector<std::string> arguments : std::vector<std::vector<std::string>>{{"-G", "64"},
                                                                                  {"-G64"},
                                                                                  {"-G=64"},
                                                                                  {"--group_size=64"},
                                                                                  {"--group-size", "064"},
                                                                                  {"-group_size", "64"},
                                                                                  {"--gr", "64"},
                                                                                  {"-G", "1", "-G", "64"}}) {
    group_ = 0;
    arguments.insert(arguments.begin(), "try");
    EXPECT_EQ(run(arguments), Exit::success) << error_;
    EXPECT_EQ(group_, 64) << arguments[1];
  }
}

TEST_F(CommandLine, TakesASwitchInEverySpelling) {
  for (const auto& [argument, value] : {std::pair{"-kv", true},
                                        {"--use_kv_cache=false", false},
                                        {"--use-kv-cache=true", true},
                                        {"--nouse_kv_cache", false}}) {
    EXPECT_EQ(run({"try", argument, "thing"}), Exit::success) << error_;
    EXPECT_EQ(cache_, value) << argument;
    EXPECT_EQ(thing_, "thing");
  }
}

TEST_F(CommandLine, LeavesValuesAsTheyAre) {
  EXPECT_EQ(run({"try", "-G", "-1", "--gain", "-.5", "--set", "[a,b]", "--set=c=d", "thing"}), Exit::success)
      << error_;
  EXPECT_EQ(group_, -1);
  EXPECT_EQ(gain_, -0.5);
  EXPECT_THAT(list_, ElementsAre("[a,b]", "c=d"));
  EXPECT_EQ(thing_, "thing");
  for (const std::string value : {"", "- item", "--", "-kv", "--help", "[1,2]", "{}", "\"quoted\"", "a\nb"}) {
    EXPECT_EQ(run({"try", "-qmode=" + value, "--", "-thing"}), Exit::success) << error_;
    EXPECT_EQ(mode_, value);
    EXPECT_EQ(thing_, "-thing");
  }
}

TEST_F(CommandLine, SaysWhatIsWrongInOneLine) {
  EXPECT_THAT(complaint({"tyr"}), HasSubstr("did you mean try?"));
  EXPECT_THAT(complaint({"try", "--gruop_size=1"}), HasSubstr("did you mean --group_size?"));
  EXPECT_THAT(complaint({"try", "--zebra"}),
              AllOf(HasSubstr("unknown flag --zebra"), Not(HasSubstr("mean"))));
  EXPECT_THAT(complaint({"try", "--g", "1"}), HasSubstr("--group_size or --gain"));
  EXPECT_THAT(complaint({"try", "-qmode"}), HasSubstr("-qmode needs a value"));
  EXPECT_THAT(complaint({"try", "-qmode", "-kv"}), HasSubstr("-qmode needs a value"));
  EXPECT_THAT(complaint({"try", "-G", "1.5"}), HasSubstr("--group_size takes a whole number"));
  EXPECT_THAT(complaint({"try", "-G", "99999999999"}), HasSubstr("out of range"));
  EXPECT_THAT(complaint({"try", "--gain=nan"}), HasSubstr("takes a number"));
  EXPECT_THAT(complaint({"try", "-kv=perhaps"}), HasSubstr("--use_kv_cache"));
  EXPECT_THAT(complaint({"try", "one", "two"}), HasSubstr("unexpected argument \"two\""));
  EXPECT_THAT(complaint({"try", "-V"}), HasSubstr("-V is not supported: there is no GPU"));
}

TEST_F(CommandLine, HelpShowsEverySpellingAndTheExample) {
  action_ = [] { return Exit::regression; };
  EXPECT_EQ(run({"try", "--help"}), Exit::success);
  EXPECT_THAT(out_,
              AllOf(HasSubstr("-kv,--use_kv_cache"), HasSubstr("N=32"), HasSubstr("assay try -kv thing")));
  EXPECT_EQ(run({"help", "try"}), Exit::success);
  EXPECT_THAT(out_, HasSubstr("assay try -kv thing"));
  EXPECT_EQ(run({"--help"}), Exit::success);
  EXPECT_THAT(out_, HasSubstr("Tries flags"));
  EXPECT_EQ(run({}), Exit::bad_input);
}

TEST_F(CommandLine, TurnsExceptionsIntoExitStatuses) {
  action_ = [] { return Exit::regression; };
  EXPECT_EQ(run({"try"}), Exit::regression);
  action_ = []() -> Exit { throw InputError("bad file"); };
  EXPECT_EQ(complaint({"try"}), "assay: bad file\n");
  action_ = []() -> Exit { throw std::bad_alloc(); };
  EXPECT_EQ(run({"try"}), Exit::inconclusive);
  EXPECT_EQ(error_, "assay: out of memory\n");
}

TEST(Nearest, SuggestsOnlyWhatIsNear) {
  const std::vector<std::string> names{"smoke", "nightly", "x"};
  EXPECT_EQ(nearest("Smoek", names), "smoke");
  EXPECT_EQ(nearest("nigtly", names), "nightly");
  EXPECT_EQ(nearest("y", names), std::nullopt);
  EXPECT_EQ(nearest("weekly-run", names), std::nullopt);
}

TEST(ProgressDisplay, PrintsAPlainLineNowAndThen) {
  testing::internal::CaptureStderr();
  ProgressDisplay display;
  const ProgressDisplay::Clock::time_point start;
  for (int second = 0; second <= 12; ++second) display.update("work", second / 20.0, start + second * 1s);
  display.update("quick", 0.5, start + 30s);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "work: 25%, 15 s left\nwork: 50%, 10 s left\n");
}

}  // namespace
}  // namespace assay
