#pragma once

#include <microhttpd.h>
#include <poll.h>

#include <string_view>

#include "pages.h"

namespace heapspy {

// One connection, with one request. libmicrohttpd limits only the pauses in a client's traffic, so
// this bounds its whole time, and lets the library have it once the request is all there.
class Client {
 public:
  // In the order in which they are dropped when there are too many.
  enum class Stage : std::uint8_t { closed, closing, reading, waiting, writing };

  Client(Descriptor socket, MHD_Daemon& server) : socket_(std::move(socket)), server_(server) {}
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  // Goes as far as it can without waiting.
  void advance(Pages& pages);
  pollfd interest() const;
  Stage stage() const { return stage_; }
  std::size_t bytes_held() const { return bytes_held_; }

  // These three are for the library's callbacks.
  bool is_served_as(MHD_Connection& connection) const;
  MHD_Result answer(MHD_Connection& connection, std::string_view method, std::string_view path,
                    Pages& pages);
  void start_closing();

 private:
  void await_head();
  void await_page(Pages& pages);
  void refuse(std::string_view status);
  void resume();
  void discard_input();

  Descriptor socket_;
  MHD_Daemon& server_;
  int servers_copy_ = -1;  // Of the socket, while the library has one.
  Stage stage_ = Stage::reading;
  bool has_begun_ = false;
  Deadline deadline_{Seconds(5)};
  Stopwatch age_;
  MHD_Connection* suspended_ = nullptr;
  const Route* awaited_ = nullptr;
  std::size_t bytes_held_ = 0;
};

}  // namespace heapspy
