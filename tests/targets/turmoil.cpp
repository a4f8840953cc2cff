// Does everything at once, and checks itself: threads allocate and checksum their blocks, start and
// end, block in system calls, send counted signals, and fork. "check" answers, once all of that has
// been seen to go on, with the number of EINTRs that epoll_wait and sigtimedwait have had.
// Its arguments name quirks to have as well. At "confine" a thread confines itself for a moment,
// and at "retire" the main thread exits; another then says "ready".

#include <poll.h>
#include <sys/epoll.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <cstring>

#include "quiet_fork.h"
#include "quirks.h"

namespace {

constexpr long allocating_threads = 6;
enum Activity : std::uint8_t {
  forking = allocating_threads,
  spawning,
  signalling,
  sleeping,
  piping,
  count
};
std::array<std::atomic<long>, Activity::count> progress;
std::atomic<long> interruptions;
std::atomic<long> signals_taken;
pthread_t signalled_thread;
std::array<int, 2> pipe_ends;

struct Block {
  unsigned char* bytes = nullptr;
  std::size_t size = 0;
};

void renew(Block& block, std::uint64_t& random) {
  for (std::size_t index = 0; index < block.size; index += 7) {
    require(block.bytes[index] == static_cast<unsigned char>(block.size), "checksum");
  }
  const std::size_t size = 1 + next_random(random) % 2000;
  const std::uint64_t way = next_random(random) % 4;
  if (way != 0) std::free(block.bytes);
  void* const bytes = way == 0   ? std::realloc(block.bytes, size)
                      : way == 1 ? std::calloc(1, size)
                      : way == 2 ? std::aligned_alloc(64, size)
                                 : std::malloc(size);
  block = {static_cast<unsigned char*>(std::memset(bytes, static_cast<int>(size), size)), size};
}

void allocate_for_a_while(std::uint64_t& random) {
  std::array<Block, 16> blocks{};
  for (int round = 0; round < 100; ++round) renew(blocks[round % blocks.size()], random);
  for (const Block& block : blocks) std::free(block.bytes);
}

void* allocate(void* index) {
  auto random = reinterpret_cast<std::uint64_t>(index);
  for (std::atomic<long>& done = progress[random];; ++done) {
    allocate_for_a_while(random);
    usleep(next_random(random) % 400);
  }
}

void* fork_children(void* /*argument*/) {
  for (std::uint64_t random = 1;; ++progress[forking], usleep(3000)) {
    const pid_t child = fork_quietly();
    if (child == 0) {
      allocate_for_a_while(random);
      _exit(0);
    }
    int status = 1;
    require(waitpid(child, &status, 0) == child && status == 0, "a child exits with 0");
  }
}

void* start_threads(void* /*argument*/) {
  const auto body = [](void*) {
    return std::free(used(std::malloc(10))), static_cast<void*>(nullptr);
  };
  for (;; ++progress[spawning], usleep(1000)) pthread_join(start_thread(body), nullptr);
}

// Real-time signals queue, so each must arrive once, and in order.
void* send_signals(void* /*argument*/) {
  for (int sent = 0;; ++progress[signalling], usleep(300)) {
    if (sent - signals_taken > 100) continue;
    require(pthread_sigqueue(signalled_thread, SIGRTMIN, {.sival_int = sent++}) == 0, "sigqueue");
  }
}

void* sleep_in_turn(void* /*argument*/) {
  for (;; ++progress[sleeping]) {
    const double start = now();
    require(usleep(2000) == 0 && poll(nullptr, 0, 2) == 0, "a sleep is not interrupted");
    require(now() - start >= 0.004, "a sleep is not cut short");
  }
}

void* wait_for_bytes(void* /*argument*/) {
  const int poller = epoll_create1(0);
  epoll_event event{.events = EPOLLIN, .data = {}};
  epoll_ctl(poller, EPOLL_CTL_ADD, pipe_ends[0], &event);
  for (unsigned char expected = 0;; ++expected, ++progress[piping]) {
    while (epoll_wait(poller, &event, 1, -1) < 0) ++interruptions;
    unsigned char byte = 0;
    require(read(pipe_ends[0], &byte, 1) == 1 && byte == expected, "no byte is lost");
  }
}

void* write_bytes(void* /*argument*/) {
  sigset_t never;
  sigemptyset(&never);
  sigaddset(&never, SIGUSR2);
  for (unsigned char byte = 0;; ++byte) {
    const timespec pause{0, 2'000'000};
    if (sigtimedwait(&never, nullptr, &pause) < 0 && errno == EINTR) ++interruptions;
    require(write(pipe_ends[1], &byte, 1) == 1, "write");
  }
}

void check() {
  std::array<long, Activity::count> before{};
  for (std::size_t index = 0; index < before.size(); ++index) before[index] = progress[index];
  const long signals_before = signals_taken;
  for (std::size_t index = 0; index < before.size(); ++index) {
    while (progress[index] == before[index] || signals_taken == signals_before) usleep(200);
  }
  quirks::check();
}

void* answer_commands(void* /*argument*/) {
  serve([](Command command) {
    if (command.word == "retire") {
      start_thread(answer_commands);
      pthread_exit(nullptr);
    }
    command.word == "confine" ? quirks::confine_a_thread(command.number != 0) : check();
    say("alive", interruptions.load());
  });
  _exit(0);
}

}  // namespace

int main(int argc, char** argv) {
  for (int index = 1; index < argc; ++index) quirks::start(argv[index]);
  // pthread_exit would load this later, and change the program's mappings.
  dlopen("libgcc_s.so.1", RTLD_NOW);
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  action.sa_sigaction = [](int, siginfo_t* info, void*) {
    require(info->si_value.sival_int == signals_taken++, "each signal arrives once");
  };
  sigaction(SIGRTMIN, &action, nullptr);
  require(pipe(pipe_ends.data()) == 0, "pipe");
  for (long index = 0; index < allocating_threads; ++index)
    signalled_thread = start_thread(allocate, index);
  for (auto* body :
       {fork_children, start_threads, send_signals, sleep_in_turn, wait_for_bytes, write_bytes}) {
    start_thread(body);
  }
  answer_commands(nullptr);
}
