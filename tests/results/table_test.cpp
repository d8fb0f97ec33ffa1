#include "assay/results/table.h"

#include <cmath>

#include "assay/results/record.h"
#include "scratch.h"

namespace assay {
namespace {

using testing::HasSubstr;

std::string csv_of(const std::string& text) {
  Table table({{"x"}});
  table.add({text});
  const std::string csv = table.csv();
  return csv.substr(2, csv.size() - 3);
}

TEST(Table, AlignsByWidthOnATerminal) {
  Table table({{"cell"}, {"rate", Align::right}, {"note"}});
  table.add({"模型/a", "5"});
  table.add({"b", "12345", "slow"});
  EXPECT_EQ(table.text(), "cell     rate  note\n模型/a      5\nb       12345  slow\n");
  EXPECT_EQ(table.markdown(),
            "| cell | rate | note |\n| --- | ---: | --- |\n| 模型/a | 5 |  |\n| b | 12345 | slow |\n");
}

TEST(Table, TextCannotCommandATerminal) { EXPECT_EQ(printable("a\x1b[2Jb\r\nc\xff"), "a [2Jb  c\uFFFD"); }

TEST(Table, TextStaysTextInMarkdown) {
  EXPECT_EQ(escape_markdown("a|b\n<img> *x* [y](https://z) `c` _d_"),
            R"(a\|b \<img\> \*x\* \[y\](https\://z) \`c\` \_d\_)");
  EXPECT_EQ(escape_markdown("decode_tok_s"), "decode_tok_s");
}

TEST(Table, TextStaysTextInASpreadsheet) {
  EXPECT_EQ(csv_of("=1+1"), "'=1+1");
  EXPECT_EQ(csv_of(" @SUM(A1)"), "' @SUM(A1)");
  EXPECT_EQ(csv_of("-2+3"), "'-2+3");
  EXPECT_EQ(csv_of("-2.5e3"), "-2.5e3");
  EXPECT_EQ(csv_of("say \"hi\", twice"), R"("say ""hi"", twice")");
}

TEST(Format, ScalesValuesByUnit) {
  EXPECT_EQ(format_value(12.34 * 0x1p20, "B"), "12.3 MiB");
  EXPECT_EQ(format_value(512, "B"), "512 B");
  EXPECT_EQ(format_value(1500, "ms"), "1.50 s");
  EXPECT_EQ(format_value(0.25, "ms"), "250 us");
  EXPECT_EQ(format_value(0, "ms"), "0 ms");
  EXPECT_EQ(format_value(1597.2, "tok/s"), "1597 tok/s");
  EXPECT_EQ(format_value(0.9821, "ratio"), "98.2%");
  EXPECT_EQ(format_value(18.2349, ""), "18.23");
  EXPECT_EQ(format_value(NAN, "B"), "NaN");
  EXPECT_EQ(format_change(0.052, 0.041, 11), "+5.2% [+4.1%, 12.0x]");
  EXPECT_EQ(format_change(-0.5, NAN, NAN), "-50.0%");
}

TEST(Timestamp, ReadsSecondsAndIso8601) {
  for (const char* text : {"1801368306", "1801368306.9", "2027-01-31T04:05:06Z", "2027-01-31 04:05:06",
                           "2027-01-31T05:05:06.789+01:00", "2027-01-30 23:05:06 -0500"}) {
    EXPECT_EQ(iso_time(parse_time(text)), "2027-01-31T04:05:06Z") << text;
  }
  EXPECT_EQ(format_time(parse_time("2027-01-31")), "2027-01-31 00:00");
  for (const char* text :
       {"", "01/02/2027", "31-01-27", "2027-02-30", "1801368306000", "nan", "2027-01-31 noon"}) {
    EXPECT_THAT(refusal([&] { parse_time(text); }), HasSubstr("is not a time")) << text;
  }
}

TEST(Metric, AChangeCountsPastBothFloors) {
  const Metric& kl = metric_named("kl");
  EXPECT_TRUE(kl.differs(0.1, 0.11));
  EXPECT_FALSE(kl.differs(0.1, 0.101));
  EXPECT_FALSE(kl.differs(1e-9, 1e-6));
  EXPECT_TRUE(kl.differs(0.1, NAN) && kl.worse(0.1, NAN));
  EXPECT_TRUE(metric_named("decode_tok_s").worse(100, 99));
  EXPECT_THAT(refusal([] { metric_named("kl_div"); }), HasSubstr("choose from perplexity, kl"));
}

TEST(Metric, OnlyConditionsThatCanMoveItMakeItUnlike) {
  const Conditions before{"host", "Linux", 2, "text", "vmhwm", "old"};
  const Conditions after{"host", "Linux", 4, "text", "vmhwm", "new"};
  EXPECT_EQ(unlike(metric_named("decode_tok_s"), before, after), "threads 2 vs 4");
  EXPECT_EQ(unlike(metric_named("kl"), before, after), "reference old vs new");
  EXPECT_EQ(unlike(metric_named("perplexity"), before, after), "");
}

}  // namespace
}  // namespace assay
