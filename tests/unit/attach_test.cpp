#include <gtest/gtest.h>

#include <cerrno>

#include "attach/memory_map.h"
#include "attach/procfs.h"
#include "attach/refusal.h"
#include "attach/stopped_thread.h"
#include "attach_arch/machine_state.h"

namespace heapspy {
namespace {

TEST(MemoryMap, ParsesPathsWithSpacesAndFindsAddresses) {
  const MemoryMap map = parse_memory_map(
      "1000-3000 r-xp 00026000 fe:00 42     /opt/my app/lib a.so (deleted)\n"
      "3000-4000 rw-p 00000000 00:00 0 \n");
  ASSERT_EQ(map.size(), 2U);
  EXPECT_EQ(map[0].path, "/opt/my app/lib a.so (deleted)");
  EXPECT_TRUE(map[0].executable && !map[0].writable);
  EXPECT_EQ(map[0].file_offset, 0x26000U);
  EXPECT_EQ(find_mapping(map, Address(0x3000)), &map[1]);
  EXPECT_EQ(find_mapping(map, Address(0x4000)), nullptr);
}

TEST(TaskStat, IsNotFooledByTheCommandName) {
  const auto stat = TaskStat::parse("7 (a) S 1 (b) R 5 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 999 0");
  EXPECT_EQ(stat.value_or(TaskStat{}).parent, Pid{5});
  EXPECT_EQ(stat.value_or(TaskStat{}).start_time, 999U);
}

bool explains(const AccessFacts& facts, std::string_view words) {
  return std::string_view(explain_refusal(facts).what()).find(words) != std::string_view::npos;
}

// No test may change this system setting, so the kernel's side of it is stood in for.
TEST(Obstacle, BlamesYamaOnlyWhenNothingElseIsWrong) {
  AccessFacts facts;
  facts.error = EPERM;
  facts.yama_scope = 1;
  EXPECT_TRUE(explains(facts, "ptrace_scope is 1); run heapspy with sudo"));
  facts.in_container = true;
  EXPECT_TRUE(explains(facts, "securityContext.capabilities"));
  facts.same_user = false;
  EXPECT_TRUE(explains(facts, "another user"));
  facts.may_trace_anything = true;
  EXPECT_TRUE(explains(facts, "SELinux"));
  facts.yama_scope = 3;
  EXPECT_TRUE(explains(facts, "only a reboot"));
}

TEST(Wait, TracingLosesNoExitOfAChild) {
  for (const bool is_traced : {false, true}) {
    const Pid child{fork()};
    while (child == Pid{}) pause();
    keep_exit_of(child);
    listen_for_thread_changes();
    EXPECT_TRUE(!is_traced || seize(leader_of(child)) == 0);
    EXPECT_FALSE(take_exit(child));
    kill(raw(child), SIGKILL);
    const Deadline deadline(Seconds(30));
    while (!TaskStatus::read(leader_of(child)).value_or(TaskStatus("")).has_exited() &&
           !deadline.passed())
      await_thread_change(Seconds(0.01));
    EXPECT_EQ(next_trace_report().tid, is_traced ? leader_of(child) : Tid{});
    EXPECT_EQ(take_exit(child).value_or(Exit{}).signal, SIGKILL);
  }
}

#ifdef __x86_64__
TEST(MachineState, ACallThatHasBeenSetBackHasNoResult) {
  MachineState state;
  state.enter_call({SYS_write, {1, 0x5000, 100'000}}, Address(0x1002), Address(0x9000));
  state.end_call(65536);
  EXPECT_EQ(state.ended_call(Tid{})->arguments[2], 100'000U);
  // As the kernel leaves it for a restart.
  state.set_pc(Address(0x1000));
  state.end_call(SYS_write);
  EXPECT_FALSE(state.ended_call(Tid{}));
}
#endif

}  // namespace
}  // namespace heapspy
