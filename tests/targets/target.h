#pragma once

// What the programs that tests watch have in common. Each says "ready", and then answers every line
// of its input with one line. Nothing here allocates.

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string_view>

// A function that keeps its own frame and its plain name.
#define SITE extern "C" [[gnu::noinline, gnu::used]]

// Keeps the compiler from dropping an allocation, or making it a tail call.
template <typename Value>
[[gnu::always_inline]] inline Value used(Value value) {
  asm volatile("" : "+r"(value) : : "memory");
  return value;
}

inline void require(bool holds, const char* what) {
  if (holds) return;
  dprintf(STDERR_FILENO, "target: broken: %s (errno %d)\n", what, errno);
  _exit(99);
}

template <typename... Numbers>
void say(const char* word, Numbers... numbers) {
  std::array<char, 256> line{};
  int length = std::snprintf(line.data(), line.size(), "%s", word);
  ((length +=
    std::snprintf(&line[length], line.size() - length, " %ld", static_cast<long>(numbers))),
   ...);
  line[length++] = '\n';
  require(write(STDOUT_FILENO, line.data(), length) == length, "write");
}

struct Command {
  std::string_view word;
  long number;
};

// Calls `obey`, which has to `say` something, for each line until the input ends.
template <typename Obey>
void serve(const Obey& obey) {
  say("ready");
  std::array<char, 256> line{};
  for (std::size_t length = 0; length < line.size();) {
    const ssize_t count = read(STDIN_FILENO, &line[length], 1);
    if (count == 0) return;
    require(count == 1, "read");
    if (line[length] != '\n') {
      ++length;
      continue;
    }
    const std::string_view text(line.data(), length);
    const std::string_view word = text.substr(0, text.find(' '));
    line[length] = '\0';
    obey(Command{word, std::strtol(&line[word.size()], nullptr, 10)});
    length = 0;
  }
}

inline pthread_t start_thread(void* (*body)(void*), long argument = 0, std::size_t stack_size = 0) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (stack_size != 0) pthread_attr_setstacksize(&attributes, stack_size);
  pthread_t thread{};
  require(pthread_create(&thread, &attributes, body, reinterpret_cast<void*>(argument)) == 0,
          "pthread_create");
  return thread;
}

inline double now(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

// Calls `step` at a steady rate, for ever. This sets a pace; it synchronises nothing.
template <typename Step>
[[noreturn]] void at_rate(double per_second, const Step& step) {
  const double start = now();
  for (long done = 0;;) {
    for (const auto due = static_cast<long>((now() - start) * per_second); done < due; ++done)
      step(done);
    usleep(500);
  }
}

inline std::uint32_t next_random(std::uint64_t& state) {
  state = state * 6364136223846793005U + 1442695040888963407U;
  return static_cast<std::uint32_t>(state >> 33);
}
