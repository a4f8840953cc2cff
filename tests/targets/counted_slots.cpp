// Reference counts whose put takes the place of the pointer, and clears it.

#include <sys/mman.h>

#include "target.h"

struct Message {
  long references;
};
// The address of its field is also its own.
struct Entry {
  Message* message;
};
using Slot = Message**;

SITE void message_ref(Message* message) {
  ++message->references;
}
SITE void message_unref(Message** slot) {
  if (slot == nullptr || *slot == nullptr) return;
  if (--(*slot)->references == 0) std::free(*slot);
  *slot = nullptr;
}
SITE void message_drop_if(long is_wanted, Message*& message) {
  if (used(is_wanted) == 0) return;
  if (--message->references == 0) std::free(message);
  message = nullptr;
}
// For these two, the slot is the object.
SITE void slot_ref(Slot slot) {
  used(slot);
}
SITE void slot_unref(Slot slot) {
  used(used(slot) + 1);
}

SITE void enqueue(Entry* entry, Message* message) {
  message_ref(entry->message = message);
  used(0);
}
SITE void remember(Message* message) {
  message_ref(message);  // The get with no put.
  used(0);
}
SITE void handle(bool forgets, bool takes_reference) {
  auto* message = static_cast<Message*>(used(std::calloc(1, sizeof(Message))));
  auto* const entry = static_cast<Entry*>(used(std::malloc(sizeof(Entry))));
  message_ref(message);
  enqueue(entry, message);
  if (forgets) remember(message);
  for (Message** const slot : {&entry->message, &message})
    takes_reference ? message_drop_if(used(1), *used(slot)) : message_unref(used(slot));
  std::free(entry);
}

// The latest twenty are rightly held.
SITE void keep(long index, bool forgets) {
  static std::array<Entry, 20> latest;
  Entry& entry = latest.at(index % latest.size());
  auto* message = static_cast<Message*>(used(std::calloc(1, sizeof(Message))));
  message_ref(message);
  if (!forgets) message_unref(used(&entry.message));
  enqueue(&entry, message);
  message_unref(used(&message));
}

int main() {
  void* const unreadable = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  serve([&](Command command) {
    for (long index = 0; index < command.number; ++index) {
      if (command.word == "healthy") handle(false, false);
      if (command.word.starts_with("keep"))
        keep(index, command.word == "keep-and-overwrite" && index % 100 == 50);
      if (command.word == "leaky") handle(index % 10 == 0, false);
      if (command.word == "leaky-references") handle(index % 10 == 0, true);
      if (command.word == "bad-pointers") {
        message_unref(used<Slot>(nullptr));
        message_drop_if(used(0), *static_cast<Slot>(unreadable));
      }
      if (command.word == "slots") {
        static std::array<Message*, 100> slots;
        Message** const slot = &slots.at(index);
        slot_ref(slot);
        if (index % 10 != 0) slot_unref(slot);
      }
    }
    say("done");
  });
}
