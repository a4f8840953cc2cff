#include "symbols/demangle.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace heapspy {
namespace {

TEST(Demangle, KnowsCppAndBothKindsOfRust) {
  EXPECT_EQ(demangle("_ZN4Pool4takeEm.cold"), "Pool::take(unsigned long)");
  EXPECT_EQ(demangle("_ZN6server5cache6insert17h0123456789abcdefE"), "server::cache::insert");
  EXPECT_EQ(demangle("_RNvNtCs1234_6server5cache6insert"), "server::cache::insert");
  EXPECT_EQ(demangle("parse.constprop.0"), "parse");
  EXPECT_EQ(demangle("_Zbroken"), "_Zbroken");
}

TEST(Demangle, GivesUpOnANameThatExplodes) {
  // Each type is a pair of the one before.
  std::string bomb = "_Z1f1AIiiE";
  for (const char previous : std::string_view("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")) {
    bomb += fmt::format("S_IS{0}_S{0}_E", previous);
  }
  EXPECT_EQ(demangle(bomb), bomb);
}

}  // namespace
}  // namespace heapspy
