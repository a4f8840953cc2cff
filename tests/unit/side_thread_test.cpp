#include "control/side_thread.h"

#include <gtest/gtest.h>

#include <atomic>
#include <mutex>

namespace heapspy {
namespace {

TEST(SideThread, HoldsNoLockWhileItIsParked) {
  std::mutex lock;
  std::atomic<long> turns = 0;
  std::atomic<bool> is_over = false;
  SideThread thread;
  thread.start([&] {
    for (; !is_over; thread.park_if_asked()) {
      const std::scoped_lock held(lock);
      ++turns;
      nap(Seconds(0.002));
    }
  });
  for (int round = 0; round < 20; ++round) {
    for (const long before = turns; turns == before;) nap(Seconds(100e-6));
    while (!thread.park()) continue;
    EXPECT_TRUE(std::unique_lock(lock, std::try_to_lock).owns_lock());
    thread.resume();
  }
  is_over = true;
  while (!thread.has_ended(Seconds(0.01))) continue;
  EXPECT_TRUE(thread.park());
}

}  // namespace
}  // namespace heapspy
