#include "watch/collector.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <cerrno>
#include <list>
#include <string>
#include <utility>
#include <vector>

#include "analysis/recording_report.h"
#include "base/error.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/units.h"
#include "control/signals.h"

namespace heapspy {
namespace {

constexpr std::size_t most_connections = 512;
constexpr Seconds silence_before_gone{30};

class Collector final : public WatchSource {
 public:
  Collector(const CollectOptions& options, EventLoop& loop)
      : options_(options),
        loop_(loop),
        debug_files_(options.debug_search,
                     [](const std::string& /*message*/) { return !finish_is_requested(); }) {
    Endpoint address = options.address;
    listener_ = address.listen(silence_before_gone);
    console_.say("listening on " + address.text());
  }

  Report report_so_far(Detail detail) override {
    return report_on(recording_, debug_files_, detail,
                     detail == Detail::largest_sites ? &known_frames_ : nullptr);
  }

  void remember_names(const Report& report) override { remember_frames(report, known_frames_); }
  void scan() override { console_.say("a device scans when its watch ends"); }
  bool can_report() const override { return !recording_.is_empty(); }

  bool step() override {
    const bool was_empty = recording_.is_empty();
    receive();
    if (was_empty && !recording_.is_empty()) announce();
    return !end_.passed() && !all_have_ended();
  }

  Report run() {
    loop_.run(*this);
    loop_.end();
    listener_ = {};
    connections_.clear();
    clear_finish_request();
    if (recording_.is_empty())
      throw TargetError("no recording was received",
                        "on the device, run heapspy with --record tcp://HOST:PORT");
    return report_on(recording_, debug_files_);
  }

 private:
  struct Connection {
    Descriptor socket;
    ChunkFinder finder;
    std::optional<StreamId> stream;
    bool is_over = false;
  };

  void announce() {
    const WatchConfig& config = recording_.processes().front()->config;
    const std::vector<std::string> command = mask_command(config.command);
    console_.say(fmt::format("receiving {} (pid {})",
                             command.empty() ? "?" : base_name(command.front()), raw(config.pid)));
  }

  bool all_have_ended() const {
    return recording_.is_full() ||
           (recording_.has_ended() &&
            std::ranges::none_of(connections_, [](const Connection& connection) {
              return connection.stream.has_value();
            }));
  }

  void receive() {
    constexpr int milliseconds = 20;
    std::vector<pollfd> sockets;
    sockets.reserve(connections_.size() + 1);
    for (const Connection& connection : connections_)
      sockets.push_back({connection.socket.get(), POLLIN, 0});
    sockets.push_back({listener_.get(), POLLIN, 0});
    if (poll(sockets.data(), sockets.size(), milliseconds) <= 0) return;

    auto socket = sockets.begin();
    for (Connection& connection : connections_) {
      if ((socket++)->revents != 0 && !connection.is_over) read_from(connection);
    }
    connections_.remove_if([](const Connection& connection) { return connection.is_over; });
    if (sockets.back().revents != 0) accept_connection();
  }

  void accept_connection() {
    Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket) return;
    connections_.push_back({std::move(socket)});
    // The oldest that has sent nothing makes way, which may be this one.
    if (connections_.size() > most_connections)
      connections_.erase(
          std::ranges::find(connections_, std::optional<StreamId>(), &Connection::stream));
  }

  void read_from(Connection& connection) {
    std::array<char, 65536> buffer{};
    const ssize_t count = read(connection.socket.get(), buffer.data(), buffer.size());
    if (count <= 0) {
      connection.is_over = count == 0 || (errno != EAGAIN && errno != EINTR);
      if (connection.is_over && connection.stream && !recording_.has_ended(*connection.stream))
        console_.say("a device has gone before the end of its watch; waiting for it, until Ctrl-C");
      return;
    }
    try {
      connection.finder.feed({buffer.data(), static_cast<std::size_t>(count)},
                             [&](const Chunk& chunk) { take(connection, chunk); });
      if (!connection.stream && connection.finder.bytes_since_chunk() > 0)
        throw BadEntry("it is not a recording");
    } catch (const BadEntry& error) {
      console_.say(fmt::format("a connection was turned away: {}", error.what()));
      connection.is_over = true;
    }
  }

  void take(Connection& connection, const Chunk& chunk) {
    recording_.add(chunk);
    if (!connection.stream) {
      // The device has given up on the connection that it had before.
      for (Connection& other : connections_) other.is_over |= other.stream == chunk.stream;
      connection.stream = chunk.stream;
    }
    if (!options_.copy || has_copy_failed_) return;
    if (!copy_) copy_ = options_.copy->use();
    has_copy_failed_ = !copy_.write_all(chunk.bytes());
    if (has_copy_failed_)
      console_.say(fmt::format("cannot write any more to '{}': {}", options_.copy->name(),
                               errno_text(errno)));
  }

  const CollectOptions& options_;
  EventLoop& loop_;
  Console& console_ = loop_.console();
  Deadline end_{options_.duration.value_or(Seconds::max())};
  DebugFiles debug_files_;
  KnownFrames known_frames_;
  Recording recording_;
  Descriptor listener_;
  std::list<Connection> connections_;
  Descriptor copy_;
  bool has_copy_failed_ = false;
};

}  // namespace

Report collect(const CollectOptions& options, EventLoop& loop) {
  return Collector(options, loop).run();
}

}  // namespace heapspy
