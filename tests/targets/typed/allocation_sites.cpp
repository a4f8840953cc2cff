// A library in which each exported function allocates one block, in a way of its own.

#include <cstdlib>
#include <cstring>

#define SITE extern "C" __attribute__((noinline)) void
#define STEP __attribute__((noinline))

struct Order {
  Order* next;
  long amount;
};
struct Invoice {
  long lines[5];
};
struct Customer {
  char* name;
};

extern "C" {
void* (*allocate)(std::size_t);
// Calls of it keep a variable alive, and keep the call before from becoming a jump.
void (*use)(const void*);
volatile int choice;
}

Customer customer;

STEP void* checked(std::size_t size) {
  void* block = allocate(size);
  if (block == nullptr) std::abort();
  return block;
}

STEP void* zeroed(std::size_t size) {
  void* block = checked(size);
  return block != nullptr ? std::memset(block, 0, size) : nullptr;
}

template <int depth>
STEP void* wrapped(std::size_t size) {
  void* block = wrapped<depth - 1>(size);
  use(nullptr);
  return block;
}
template <>
STEP void* wrapped<1>(std::size_t size) {
  void* block = allocate(size);
  use(nullptr);
  return block;
}

STEP char* raw_bytes(std::size_t size) {
  char* bytes = static_cast<char*>(allocate(size));
  use(bytes);
  use(bytes);
  return bytes;
}

// On failure it returns the very register that the allocator's result came in.
STEP void* named_customer() {
  void* name = allocate(32);
  if (name == nullptr) return name;
  customer.name = static_cast<char*>(name);
  return &customer;
}

// It is used twice, so that it outlives a call.
#define RECEIVE(Type, block)                    \
  {                                             \
    Type* received = static_cast<Type*>(block); \
    use(received);                              \
    use(received);                              \
  }

SITE directly() RECEIVE(Order, allocate(sizeof(Order)));
SITE through_a_wrapper() RECEIVE(Invoice, checked(sizeof(Invoice)));
SITE through_memset() RECEIVE(Order, zeroed(sizeof(Order) + choice));
SITE in_the_fifth_frame() RECEIVE(Order, wrapped<4>(sizeof(Order)));
SITE in_the_sixth_frame() RECEIVE(Order, wrapped<5>(sizeof(Order)));
SITE as_text() RECEIVE(char, checked(40));
SITE as_void() RECEIVE(void, checked(40));
SITE as_pointers() RECEIVE(Order*, checked(64));
SITE as_bytes_first() RECEIVE(Invoice, static_cast<void*>(raw_bytes(sizeof(Invoice))));
SITE for_a_field() RECEIVE(Customer, named_customer());

SITE beside_another(Invoice* invoice) {
  customer.name = static_cast<char*>(checked(8));
  use(invoice);
  use(invoice);
}

SITE as_either() {
  void* block = checked(64);
  if (choice != 0) {
    RECEIVE(Order, block);
    choice = 1;
  } else {
    choice = 0;
    RECEIVE(Invoice, block);
  }
}

struct Session {
  static void* operator new(std::size_t size) { return checked(size); }
  static void operator delete(void* /*block*/) {}
  Order first{};
  long id = choice;
};

SITE with_new() RECEIVE(Session, new Session);
