#include "base/endpoint.h"

#include <fmt/format.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <cerrno>
#include <functional>
#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace heapspy {
namespace {

void set_socket_option(const Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

// Tries each address of the host until `use` takes one.
Descriptor open_socket(const Endpoint& where, std::string_view verb, int flags, Seconds patience,
                       const std::function<bool(const Descriptor&, const addrinfo&)>& use) {
  const auto failure = [&](std::string_view why) {
    return UsageError(fmt::format("cannot {} {}: {}", verb, where.text(), why));
  };
  const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int code =
          getaddrinfo(where.host.c_str(), std::to_string(where.port).c_str(), &wanted, &first))
    throw failure(gai_strerror(code));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);

  const auto seconds = static_cast<int>(patience.count());
  int cause = 0;
  for (const addrinfo* address = first; address != nullptr; address = address->ai_next) {
    Descriptor opened(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
    set_socket_option(opened, IPPROTO_TCP, TCP_USER_TIMEOUT, seconds * 1000);
    set_socket_option(opened, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_socket_option(opened, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
    set_socket_option(opened, IPPROTO_TCP, TCP_KEEPINTVL, 1);
    if (opened && use(opened, *address)) return opened;
    cause = errno;
  }
  throw failure(errno_text(cause));
}

}  // namespace

std::optional<Endpoint> Endpoint::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  const auto port = parse_integer<std::uint16_t>(text.substr(colon + 1));
  std::string_view host = colon == std::string_view::npos ? "" : text.substr(0, colon);
  const bool has_brackets = host.size() > 2 && host.starts_with('[') && host.ends_with(']');
  if (has_brackets) host = host.substr(1, host.size() - 2);
  if (!port || host.find_first_of(has_brackets ? "/[] " : "/[] :") != std::string_view::npos)
    return std::nullopt;
  return Endpoint{std::string(host.empty() ? "127.0.0.1" : host), *port};
}

std::string Endpoint::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

Descriptor Endpoint::connect(Seconds patience) const {
  return open_socket(*this, "connect to", 0, patience,
                     [](const Descriptor& socket, const addrinfo& address) {
                       return ::connect(socket.get(), address.ai_addr, address.ai_addrlen) == 0;
                     });
}

Descriptor Endpoint::listen(Seconds patience) {
  Descriptor listener =
      open_socket(*this, "listen on", SOCK_NONBLOCK, patience,
                  [](const Descriptor& socket, const addrinfo& address) {
                    set_socket_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
                    if (address.ai_family == AF_INET6)
                      set_socket_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 1);
                    return bind(socket.get(), address.ai_addr, address.ai_addrlen) == 0 &&
                           ::listen(socket.get(), SOMAXCONN) == 0;
                  });
  sockaddr_in6 bound{};  // The port is in the same place for IPv4.
  socklen_t size = sizeof bound;
  if (getsockname(listener.get(), reinterpret_cast<sockaddr*>(&bound), &size) == 0)
    port = ntohs(bound.sin6_port);
  return listener;
}

}  // namespace heapspy
