#include <gtest/gtest.h>

#include <random>

#include "base/type_hint.h"
#include "holders/dominators.h"
#include "types/spelling.h"

namespace heapspy {
namespace {

std::vector<bool> reached_without(std::uint32_t count, const std::vector<Arc>& arcs,
                                  std::uint32_t removed) {
  std::vector<bool> reached(count);
  reached[0] = removed != 0;
  for (std::uint32_t round = 0; round < count; ++round) {
    for (const auto& [start, end] : arcs)
      reached[end] = reached[end] || (reached[start] && end != removed);
  }
  return reached;
}

// By the definition: of the nodes without which it is not reached, the one that cuts off the least.
std::vector<std::uint32_t> dominators_by_removal(std::uint32_t count,
                                                 const std::vector<Arc>& arcs) {
  std::vector<std::uint32_t> nearest(count);
  std::vector<std::ptrdiff_t> most_left(count, -1);
  for (std::uint32_t removed = 0; removed < count; ++removed) {
    const std::vector<bool> reached = reached_without(count, arcs, removed);
    const std::ptrdiff_t left = std::ranges::count(reached, true);
    for (std::uint32_t node = 1; node < count; ++node) {
      if (node == removed || reached[node] || left <= most_left[node]) continue;
      nearest[node] = removed;
      most_left[node] = left;
    }
  }
  return nearest;
}

TEST(Dominators, AreThoseOfTheDefinition) {
  std::mt19937 dice(1);
  for (int round = 0; round < 500; ++round) {
    const auto below = [&](std::uint32_t end) { return static_cast<std::uint32_t>(dice() % end); };
    const std::uint32_t count = 2 + below(20);
    std::vector<Arc> arcs;
    for (std::uint32_t node = 1; node < count; ++node)
      arcs.emplace_back(node - 1 - below(std::min(node, 3U)), node);
    for (std::uint32_t left = below(count); left > 0; --left)
      arcs.emplace_back(below(count), below(count));
    std::ranges::shuffle(arcs, dice);
    ASSERT_EQ(find_dominators(count, arcs, [] {}), dominators_by_removal(count, arcs)) << round;
  }
}

TEST(Dominators, ALongListNeedsNoDeepStack) {
  constexpr std::uint32_t count = 300'000;
  std::vector<Arc> arcs = {{count - 1, 1}};
  for (std::uint32_t node = 1; node < count; ++node) arcs.emplace_back(node - 1, node);
  EXPECT_EQ(find_dominators(count, arcs, [] {}).back(), count - 2);
}

TEST(Spelling, IsAsPeopleWriteIt) {
  EXPECT_EQ(spell_type("std::vector<std::__cxx11::basic_string<char, std::char_traits<char>, "
                       "std::allocator<char> > const, std::allocator<int> >"),
            "std::vector<const std::string>");
  EXPECT_EQ(spell_type("std::__1::function<long unsigned int (char *, int)>"),
            "std::function<unsigned long (char*, int)>");
  EXPECT_EQ(spell_type("Pool<std::less<int> >"), "Pool<std::less<int>>");
  EXPECT_EQ(spell_type("alloc::vec::Vec<fn(u8) -> app::Job, alloc::alloc::Global>", true),
            "Vec<fn(u8) -> app::Job>");
  EXPECT_EQ(spell_class("std::_Sp_counted_ptr_inplace<Session, std::allocator<void>, "
                        "(__gnu_cxx::_Lock_policy)2>"),
            "Session");
  EXPECT_LE(spell_type(std::string(100'000, '<')).size(), 10'000U);
}

TEST(Spelling, LeavesOutTheLastArguments) {
  EXPECT_EQ(with_first_arguments("Map<Pair<int, long>, void (*)(int, int), Hash<int>>", 2),
            "Map<Pair<int, long>, void (*)(int, int)>");
  EXPECT_EQ(with_first_arguments("Outer<int, long>::Inner<char, bool>", 1),
            "Outer<int, long>::Inner<char>");
  EXPECT_EQ(with_first_arguments("Map<int, long>", SIZE_MAX), "Map<int, long>");
}

TEST(TypeHint, TakesAContainersElements) {
  const auto variable = parse_type_hint("main: outbox[] = struct mail");
  ASSERT_TRUE(variable);
  EXPECT_TRUE(variable->record.empty() && variable->is_for_elements);
  EXPECT_EQ(variable->text(), "main: outbox[]=mail");
  EXPECT_EQ(parse_type_hint("Depot.outbox[]=mail")->field, "outbox");
  for (const char* const text : {"[]=mail", "outbox[]=", ".outbox[]=mail"})
    EXPECT_FALSE(parse_type_hint(text)) << text;
}

TEST(TypeHint, TakesCAndCppNames) {
  EXPECT_EQ(parse_type_hint(" struct job.payload = const struct request * ")->text(),
            "job.payload=request*");
  EXPECT_EQ(parse_type_hint("app::Job.data=Box<char*>")->text(), "app::Job.data=Box<char*>");
  for (const char* const text : {"", "job=x", "job.payload", ".a=b", "a.b=*"})
    EXPECT_FALSE(parse_type_hint(text)) << text;
}

}  // namespace
}  // namespace heapspy
