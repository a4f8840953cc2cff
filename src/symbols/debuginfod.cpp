#include "symbols/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>

#include <sys/auxv.h>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <future>
#include <memory>
#include <thread>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/signal_block.h"

namespace heapspy {
namespace {

// The library brings an HTTP and a TLS stack with it, so it is loaded only when it is asked for.
template <typename Function>
Function* load(const char* name) {
  static void* const library = dlopen(DEBUGINFOD_SONAME, RTLD_NOW | RTLD_LOCAL);
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr)
    throw UsageError("--debuginfod needs " DEBUGINFOD_SONAME " (Debian: libdebuginfod1)");
  return reinterpret_cast<Function*>(function);
}

#define CLIENT(name) load<decltype(name)>(#name)

int should_stop(debuginfod_client* client, long /*done*/, long /*total*/) {
  return *static_cast<std::atomic_bool*>(CLIENT(debuginfod_get_user_data)(client)) ? 1 : 0;
}

FetchedFile fetch(const std::string& build_id, std::atomic_bool& given_up) {
  const std::unique_ptr<debuginfod_client, void (*)(debuginfod_client*)> client(
      CLIENT(debuginfod_begin)(), CLIENT(debuginfod_end));
  if (!client) return {.error = ENOMEM};
  CLIENT(debuginfod_set_user_data)(client.get(), &given_up);
  CLIENT(debuginfod_set_progressfn)(client.get(), should_stop);
  char* path = nullptr;
  const auto* const id = reinterpret_cast<const unsigned char*>(build_id.c_str());
  const int result = CLIENT(debuginfod_find_debuginfo)(client.get(), id, 0, &path);
  if (result < 0) return {.error = -result};
  const Descriptor file(result);
  const std::unique_ptr<char, void (*)(void*)> owned(path, std::free);
  return {path};
}

}  // namespace

void require_debuginfod() {
  if (getauxval(AT_BASE) == 0) throw UsageError("a statically linked heapspy has no --debuginfod");
  CLIENT(debuginfod_begin);
  const char* const servers = std::getenv("DEBUGINFOD_URLS");
  if (servers == nullptr || *servers == '\0')
    throw UsageError("--debuginfod needs a server in DEBUGINFOD_URLS");
}

// From elfutils 0.192, the library does not ask whether to go on until a server has answered. So it
// runs on a thread that can be left behind.
FetchedFile fetch_from_debuginfod(const std::string& build_id,
                                  const std::function<bool()>& keep_waiting) {
  if (!keep_waiting()) return {.error = ECANCELED};
  const auto given_up = std::make_shared<std::atomic_bool>();
  std::packaged_task task([build_id, given_up] { return fetch(build_id, *given_up); });
  std::future<FetchedFile> result = task.get_future();
  {
    const SignalBlock blocked;
    std::thread(std::move(task)).detach();
  }
  while (result.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
    *given_up = !keep_waiting();
    if (*given_up) return {.error = ECANCELED};
  }
  return result.get();
}

}  // namespace heapspy
