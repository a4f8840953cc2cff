// A make-believe web service with one bug: it forgets to free a header when it rejects a request.
// It also has a cache, which fills up and is not a leak. It runs until its input is closed.

#include <poll.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

namespace {

char* copy_header(const std::string& request) {
  return strdup(request.c_str());
}

[[gnu::noinline]] void remember(std::map<unsigned, std::string>& cache, unsigned id) {
  constexpr unsigned capacity = 5000;
  cache[id] = std::string(200, 'r');
  if (cache.size() > capacity) cache.erase(cache.begin());
}

[[gnu::noinline]] bool authorise(const std::string& request) {
  char* const header = copy_header(request);
  if (std::strstr(header, "token=expired") != nullptr) {
    return false;  // This is the bug.
  }
  std::free(header);
  return true;
}

[[gnu::noinline]] void serve(std::map<unsigned, std::string>& cache, unsigned id) {
  const std::string request = "GET /orders/" + std::to_string(id) + std::string(300, ' ') +
                              (id % 50 == 0 ? "token=expired" : "token=good");
  if (authorise(request)) remember(cache, id);
}

}  // namespace

int main() {
  std::map<unsigned, std::string> cache;
  std::puts("ready");
  static_cast<void>(std::fflush(stdout));
  pollfd input{.fd = STDIN_FILENO, .events = 0, .revents = 0};
  for (unsigned id = 0; poll(&input, 1, 1) <= 0;) {
    for (int batch = 0; batch < 40; ++batch) serve(cache, ++id);
  }
}
