// Fills a table and forks twice. The first child answers: "write N" changes N more of its rows.
// With an argument, the second half of the rows is lost before the forks.

#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <vector>

#include "target.h"

struct Account {
  long visits = 0;
  std::array<char, 1000> details{1};
};

std::vector<Account*> accounts;

int main(int argc, char** /*argv*/) {
  for (int count = 0; count < 40'000; ++count) accounts.push_back(new Account);
  if (argc > 1) {
    std::fill(accounts.begin() + 20'000, accounts.end(), nullptr);
    used(accounts.data());
  }
  std::array<int, 2> lifeline{};
  require(pipe(lifeline.data()) == 0, "pipe");
  if (fork() == 0) {
    close(lifeline[1]);
    char nothing = 0;
    return static_cast<int>(read(lifeline[0], &nothing, 1));
  }
  if (fork() != 0) return wait(nullptr) < 0 ? 1 : 0;
  std::size_t next = 0;
  serve([&](Command command) {
    for (long done = 0; done < command.number; ++done) ++accounts.at(next++)->visits;
    say("done", getpid());
  });
}
