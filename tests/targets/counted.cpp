// Objects with reference counts, and blocks that are freed in several ways, some of them wrong.

#include "processor.h"
#include "target.h"

struct Object {
  long references;
};

SITE void object_get(Object* object) {
  __atomic_add_fetch(&object->references, 1, __ATOMIC_RELAXED);
}
SITE void object_put(Object* object) {
  if (__atomic_sub_fetch(&object->references, 1, __ATOMIC_ACQ_REL) == 0) std::free(object);
}
SITE Object* object_lookup(long key, Object* object) {
  object->references += used(key) * 0 + 1;
  return used(object);
}
SITE void object_release(long key, Object* object) {
  object->references -= used(key) * 0 + 1;
}

SITE Object* make_object() {
  auto* const object = static_cast<Object*>(used(std::malloc(sizeof(Object))));
  object->references = 1;
  return object;
}
SITE void borrow(Object* object) {
  object_get(object);
  object_put(object);
  used(0);
}
SITE void subscribe(Object* object) {
  object_get(object);
  used(0);
}
SITE void unsubscribe(Object* object) {
  object_put(object);
  used(0);
}
SITE void remember(Object* object) {
  object_get(object);  // The get with no put.
  used(0);
}
SITE void handle(bool forgets, bool creator_lets_go) {
  Object* const object = make_object();
  subscribe(object);
  if (forgets) remember(object);
  borrow(object);
  unsubscribe(object);
  if (creator_lets_go) object_put(object);
  used(0);
}
SITE void look_up_twice() {
  Object* const object = make_object();
  object_release(1, object_lookup(1, object));
  object_lookup(2, object);
  used(0);
}

SITE void* make_block() {
  return used(std::malloc(64));
}
SITE void free_here(void* block) {
  std::free(block);
  used(0);
}
SITE void free_there(void* block) {
  std::free(block);
  used(0);
}
SITE void free_at_thread_exit(void* block) {
  std::free(block);
  used(0);
}
SITE void resize(void* block) {
  used(std::realloc(block, 5000));
}

namespace {

Object* old_object;
pthread_key_t key;

void* work_in_thread(void* /*argument*/) {
  // At its exit, glibc frees the blocks in the thread's cache once more.
  free_here(make_block());
  free_here(used(std::realloc(make_block(), 3000)));
  pthread_setspecific(key, make_block());
  return nullptr;
}

void make_tally() {
  for (int round = 0; round < 100; ++round) {
    void* const zeroed = used(std::calloc(3, 10));
    std::free(used(std::malloc(30)));
    if (round % 4 != 0) std::free(used(std::realloc(zeroed, 500)));
  }
  used(std::malloc(used(impossible_size(40))));
  used(std::malloc(used(~0UL)));
  used(std::calloc(used(impossible_size(40)), used(impossible_size(40))));
  used(std::realloc(used(std::malloc(7)), used(impossible_size(40))));
}

void obey(Command command, long index) {
  if (command.word == "objects") handle(index % 10 == 0, index % 10 != 0);
  if (command.word == "handed-on") handle(index % 10 == 0, index % 10 != 5);
  if (command.word == "healthy") handle(false, true);
  if (command.word == "busy") borrow(old_object);
  if (command.word == "old") remember(old_object);
  if (command.word == "lookup") look_up_twice();
  if (command.word == "frees") (index % 4 == 0 ? free_here : free_there)(make_block());
  if (command.word == "threads") pthread_join(start_thread(work_in_thread), nullptr);
  if (command.word == "tally") make_tally();
  if (command.word == "grow") {
    static void* buffer;
    buffer = used(std::realloc(buffer, index + 1));
  }
  if (command.word == "twice" || command.word == "resize-freed") {
    void* const block = make_block();
    free_here(block);
    (command.word == "twice" ? free_there : resize)(block);
  }
}

}  // namespace

int main() {
  old_object = make_object();
  pthread_key_create(&key, free_at_thread_exit);
  serve([](Command command) {
    for (long index = 0; index < command.number; ++index) obey(command, index);
    say("done");
  });
}
