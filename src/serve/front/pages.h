#pragma once

#include <map>

#include "base/channel.h"
#include "protocol.h"

namespace heapspy {

// The latest copy of each content. heapspy is asked for another only when someone waits for it.
class Pages {
 public:
  explicit Pages(Channel& channel) : channel_(channel) {}

  // The answer for a request of that age. Null if it has to wait.
  const Message* find(const Route& route, Seconds age);
  // Takes what heapspy has sent.
  void receive();
  bool are_final() const { return are_final_; }
  // The watch is over, and no open page is about to ask for its end.
  bool are_done_with() const { return are_final_ && follower_due_.passed(); }

 private:
  struct Kept {
    std::optional<Message> answer;
    std::optional<Stopwatch> asking;
    Stopwatch age;
    Seconds took{};
  };

  Channel& channel_;
  std::map<Content, Kept> kept_;
  bool are_final_ = false;
  Deadline follower_due_{Seconds::zero()};
};

}  // namespace heapspy
