#include <gtest/gtest.h>

#include "base/text.h"
#include "base/units.h"

namespace heapspy {
namespace {

TEST(Units, ParsesDurations) {
  EXPECT_EQ(parse_duration("90"), Seconds(90));
  EXPECT_EQ(parse_duration("1.5s"), Seconds(1.5));
  EXPECT_EQ(parse_duration("500ms"), Seconds(0.5));
  EXPECT_EQ(parse_duration(" 10 m "), Seconds(600));
  EXPECT_EQ(parse_duration("2H"), Seconds(7200));
  for (const char* bad : {"", "s", "-1", "1x", "inf", "nan", "1e3", "1,5"}) {
    EXPECT_FALSE(parse_duration(bad)) << bad;
  }
}

TEST(Units, ParsesSizesAndShares) {
  EXPECT_EQ(parse_size("4096"), 4096U);
  EXPECT_EQ(parse_size("64k"), 65536U);
  EXPECT_EQ(parse_size("1MiB"), 1U << 20);
  EXPECT_FALSE(parse_size("99999999999999999999G"));
  EXPECT_EQ(parse_percent("1"), 0.01);
  EXPECT_EQ(parse_percent("0.5%"), 0.005);
}

TEST(Units, Formats) {
  EXPECT_EQ(format_bytes(76), "76 B");
  EXPECT_EQ(format_bytes(1023.9), "1.0 KiB");
  EXPECT_EQ(format_bytes(280000), "273 KiB");
  EXPECT_EQ(format_count(1, "block"), "1 block");
  EXPECT_EQ(format_count(1234567, "block"), "1,234,567 blocks");
}

TEST(Text, KeepsTextAndEscapesTheRest) {
  EXPECT_EQ(printable("naïve 名前"), "naïve 名前");
  EXPECT_EQ(printable("\x1b[2J\n\x7f"), "\\x1b[2J\\x0a\\x7f");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b");           // A control character too.
  EXPECT_EQ(printable("\xc0\x9b"), "\\xc0\\x9b");           // An overlong escape.
  EXPECT_EQ(printable("\xe2\x80\xa8"), "\\xe2\\x80\\xa8");  // A line separator.
  EXPECT_EQ(printable("\xe5\x90"), "\\xe5\\x90");
}

}  // namespace
}  // namespace heapspy
