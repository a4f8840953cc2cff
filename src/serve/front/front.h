#pragma once

#include <list>
#include <memory>

#include "client.h"

namespace heapspy {

// Runs libmicrohttpd on one thread, and never blocks on a client.
class Front {
 public:
  explicit Front(Channel& channel);

  // Until heapspy has gone, or nobody is owed its last report.
  void serve();

 private:
  static MHD_Result on_request(void* self, MHD_Connection* connection, const char* path,
                               const char* method, const char* version, const char* body,
                               std::size_t* body_size, void** state);
  static void on_connection(void* self, MHD_Connection* connection, void** state,
                            MHD_ConnectionNotificationCode change);
  // Null if it has been dropped.
  Client* client_of(MHD_Connection& connection);
  void await_anything();
  void shed();

  Channel& channel_;
  Pages pages_;
  std::list<Client> clients_;
  struct Stop {
    Front& front;
    void operator()(MHD_Daemon* server) const;
  };
  std::unique_ptr<MHD_Daemon, Stop> server_;
};

}  // namespace heapspy
