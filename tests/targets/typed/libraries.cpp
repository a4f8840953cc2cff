// Other people's containers, for which heapspy has no rule. `recent` points into two of them.

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>
#include <glib.h>

#include <array>
#include <boost/circular_buffer.hpp>
#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <boost/multi_index/hashed_index.hpp>
#include <boost/multi_index/member.hpp>
#include <boost/multi_index/ordered_index.hpp>
#include <boost/multi_index_container.hpp>
#include <boost/unordered_map.hpp>
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

namespace index_by = boost::multi_index;

struct Parcel {
  long id = 0;
  std::string label = std::string(300, 'p');
  boost::intrusive::list_member_hook<> hook;
};
struct Alarm : boost::intrusive::set_base_hook<> {
  long due = 0;
  std::vector<int> history = std::vector<int>(80);
  bool operator<(const Alarm& other) const { return due < other.due; }
};
struct Driver {
  long id = 0;
  std::vector<char> photo = std::vector<char>(300, 1);
};
struct Route {
  std::string from = std::string(150, 'f');
  std::string to = std::string(150, 't');
};
struct Invoice {
  long number = 0;
  long customer = 0;
  std::string text = std::string(300, 'i');
};
struct Visitor {
  long id;
  char* name;
  GDestroyNotify forget;
};
struct Receipt {
  std::array<unsigned char, 400> signature;
};
struct Voucher {
  std::array<unsigned char, 400> code;
};

// One that is kept in the program's own tree.
template <typename Item>
class Bag {
 public:
  void add(Item item) { first_ = new Slot{first_, std::move(item)}; }

 private:
  struct Slot {
    Slot* next;
    Item item;
  };
  Slot* first_ = nullptr;
};

struct Depot {
  std::array<Parcel*, 8> recent{};
  Alarm* next_alarm = nullptr;
  boost::intrusive::list<Parcel, boost::intrusive::member_hook<
                                     Parcel, boost::intrusive::list_member_hook<>, &Parcel::hook>>
      parcels;
  boost::intrusive::set<Alarm> alarms;
  absl::flat_hash_map<long, std::unique_ptr<Driver>> drivers;
  absl::flat_hash_map<long, Route> routes;
  absl::node_hash_map<long, Route> detours;
  absl::btree_map<long, std::unique_ptr<Driver>> reserves;
  boost::unordered_map<long, Route> shortcuts;
  boost::circular_buffer<Invoice> drafts{1200};
  boost::multi_index_container<
      Invoice,
      index_by::indexed_by<
          index_by::ordered_unique<index_by::member<Invoice, long, &Invoice::number>>,
          index_by::hashed_non_unique<index_by::member<Invoice, long, &Invoice::customer>>>>
      invoices;
  Bag<Route> spares;
  GHashTable* visitors = g_hash_table_new(g_direct_hash, g_direct_equal);
  GQueue receipts = G_QUEUE_INIT;
};

std::unique_ptr<Depot> depot;
Voucher g_voucher;

int main() {
  depot = std::make_unique<Depot>();
  for (long id = 0; id < 3000; ++id) {
    auto* const parcel = new Parcel;
    depot->parcels.push_back(*parcel);
    depot->recent.at(id * 7 % 8) = id % 300 < 8 ? parcel : depot->recent.at(id * 7 % 8);
  }
  for (long id = 0; id < 2800; ++id) {
    depot->next_alarm = new Alarm;
    depot->next_alarm->due = id * 1009 % 2801;
    depot->alarms.insert(*depot->next_alarm);
  }
  for (long id = 0; id < 2600; ++id) depot->drivers[id] = std::make_unique<Driver>();
  for (long id = 0; id < 2400; ++id) depot->routes[id];
  for (long id = 0; id < 2200; ++id) depot->detours[id];
  for (long id = 0; id < 2000; ++id) depot->reserves[id * 1009 % 2003] = std::make_unique<Driver>();
  for (long id = 0; id < 1800; ++id) depot->shortcuts[id];
  for (long id = 0; id < 1600; ++id) depot->invoices.insert({id, id % 100});
  for (long id = 0; id < 1400; ++id) depot->spares.add({});
  for (long id = 0; id < 1200; ++id) depot->drafts.push_back({id, id});
  for (long id = 1; id <= 1000; ++id) {
    auto* const visitor = new Visitor{id, g_strnfill(300, 'v'), g_free};
    g_hash_table_insert(depot->visitors, GSIZE_TO_POINTER(id), visitor);
  }
  for (long id = 0; id < 1500; ++id) {
    auto* const receipt = new Receipt{};
    g_queue_push_tail(&depot->receipts, receipt);
  }
  std::puts("ready");
  return std::fflush(stdout) != 0 || std::getchar() != EOF ? 1 : 0;
}
