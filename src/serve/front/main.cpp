// The part of --serve that faces the network. As a program of its own it needs no privileges, and
// its libraries take none of heapspy's memory.

#include <fcntl.h>
#include <grp.h>
#include <httplib.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "base/channel.h"
#include "base/clock.h"
#include "base/text.h"
#include "protocol.h"

namespace heapspy {
namespace {

// Returns false if heapspy has gone.
bool confine_self() {
  const pid_t parent = getppid();
  constexpr uid_t nobody = 65534;
  // It may lack the right to change user, and still have that to trace.
  if (geteuid() == 0 && setgroups(0, nullptr) == 0 && setgid(nobody) == 0) [[maybe_unused]]
    const int result = setuid(nobody);
  __user_cap_header_struct self{_LINUX_CAPABILITY_VERSION_3, 0};
  const std::array<__user_cap_data_struct, 2> none{};
  syscall(SYS_capset, &self, none.data());
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);

  // The target may share its control group.
  constexpr rlim_t most_memory = 1 << 30;
  const rlimit memory{most_memory, most_memory};
  setrlimit(RLIMIT_DATA, &memory);
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // A change of user would clear it.
  return getppid() == parent;
}

Message ask_heapspy(Channel& channel, Content content) {
  std::optional<Message> answer;
  if (channel.send(Message::Kind::request, {}, static_cast<std::uint8_t>(content))) {
    while (!answer && !channel.is_closed()) answer = channel.receive(Seconds(60));
  }
  return answer.value_or(Message{.kind = Message::Kind::no_answer, .text = "The watch has ended."});
}

bool is_on_loopback() {
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  getsockname(front_listener, reinterpret_cast<sockaddr*>(&address), &size);
  if (address.sin6_family == AF_INET6) return IN6_IS_ADDR_LOOPBACK(&address.sin6_addr);
  sockaddr_in older{};
  std::memcpy(&older, &address, sizeof older);
  return ntohl(older.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool is_numeric_or_local(std::string_view host) {
  if (host.starts_with('[')) return true;
  const std::string_view name = take_until(host, ':');
  return name == "localhost" || name.find_first_not_of("0123456789.") == std::string_view::npos;
}

void refuse(httplib::Response& response, int status, const std::string& why) {
  response.status = status;
  response.set_content(why + "\n", "text/plain; charset=utf-8");
}

class Front final : public httplib::Server {
 public:
  explicit Front(Channel& channel) : channel_(channel) {
    fcntl(front_listener, F_SETFL, 0);
    svr_sock_ = front_listener;
    // The library would start one for each processor, and their stacks count against the limit.
    new_task_queue = [] { return new httplib::ThreadPool(8); };
    set_keep_alive_max_count(1);
    set_default_headers({{"X-Content-Type-Options", "nosniff"}, {"Cache-Control", "no-store"}});
    // Everything is answered before routing, so no request's body is ever read.
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      answer(request, response);
      return HandlerResponse::Handled;
    });
  }

 private:
  void answer(const httplib::Request& request, httplib::Response& response) {
    const auto* const route = std::ranges::find(routes, request.path, &Route::path);
    if (request.method != "GET" && request.method != "HEAD") {
      response.set_header("Allow", "GET, HEAD");
      refuse(response, 405, "heapspy is read-only.");
    } else if (is_on_loopback() && !is_numeric_or_local(request.get_header_value("Host"))) {
      // A web page could otherwise point its own name at loopback, and read the report.
      refuse(response, 403, "On loopback, ask for localhost or for the address itself.");
    } else if (route == routes.end()) {
      refuse(response, 404, "There are /, /metrics, /debug/pprof/heap and /report.json.");
    } else if (const Message page = recent(route->content); page.kind == Message::Kind::answer) {
      response.set_content(page.text, route->content_type);
    } else {
      refuse(response, 503, page.text);
    }
  }

  Message recent(Content content) {
    constexpr Seconds freshness{1};
    const std::scoped_lock lock(one_at_a_time_);
    Kept& kept = kept_[content];
    if (kept.stale.passed()) kept = {ask_heapspy(channel_, content), Deadline(freshness)};
    return kept.answer;
  }

  struct Kept {
    Message answer;
    Deadline stale{Seconds::zero()};
  };
  Channel& channel_;
  std::mutex one_at_a_time_;
  std::map<Content, Kept> kept_;
};

}  // namespace

}  // namespace heapspy

int main() {
  heapspy::Channel channel{heapspy::Descriptor(heapspy::front_channel)};
  if (!heapspy::confine_self() || !channel.send(heapspy::Message::Kind::ready)) {
    static_cast<void>(std::fputs("heapspy-http is started by heapspy --serve\n", stderr));
    return 2;
  }
  return heapspy::Front(channel).listen_after_bind() ? 0 : 1;
}
