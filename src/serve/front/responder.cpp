#include "responder.h"

#include <httplib.h>

#include <algorithm>
#include <cstring>

#include "base/text.h"

namespace heapspy {
namespace {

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

// Its own loop would give each client a thread, and read a line of any length. So the library
// parses and writes here, and sees no socket.
class Responder final : public httplib::Server {
 public:
  Responder(Seconds age, Pages& pages) : age_(age), pages_(pages) {
    set_default_headers({{"X-Content-Type-Options", "nosniff"}, {"Cache-Control", "no-store"}});
    // Everything is answered before routing, so no request's body is ever read.
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      answer(request, response);
      return HandlerResponse::Handled;
    });
  }

  std::variant<std::string, const Route*> respond(std::string_view head) {
    httplib::detail::BufferStream stream;
    stream.write(head.data(), head.size());
    process(*this, stream);
    if (awaited_ != nullptr) return awaited_;
    return stream.get_buffer().substr(head.size());
  }

 private:
  // Compression would keep the other clients waiting, and many ranges could multiply a page.
  static void simplify(httplib::Request& request) {
    request.headers.erase("Accept-Encoding");
    request.ranges.clear();
  }

  // Later releases of the library take the addresses too.
  static void process(auto& self, httplib::Stream& stream) {
    bool is_closed = false;
    if constexpr (requires { self.process_request(stream, true, is_closed, simplify); }) {
      self.process_request(stream, true, is_closed, simplify);
    } else {
      self.process_request(stream, "", 0, "", 0, true, is_closed, simplify);
    }
  }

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
    } else if (const Message* const page = pages_.find(*route, age_); page == nullptr) {
      awaited_ = route;
    } else if (page->kind == Message::Kind::answer) {
      response.set_content(page->text, route->content_type);
    } else {
      refuse(response, 503, page->text);
    }
  }

  Seconds age_;
  Pages& pages_;
  const Route* awaited_ = nullptr;
};

}  // namespace

std::variant<std::string, const Route*> respond(std::string_view head, Seconds age, Pages& pages) {
  return Responder(age, pages).respond(head);
}

}  // namespace heapspy
