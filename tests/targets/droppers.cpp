// Leaks whose drops are to be found: droppers CASE [THREADS [ONE_IN]]. One step in ONE_IN goes
// wrong, and twice as many take a way that is unusual but sound. The line with the right answer
// ends in "drops: CASE". "check" is answered with the number of steps so far.

#include <malloc.h>
#include <sys/mman.h>

#include <atomic>
#include <csetjmp>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "target.h"

// NOLINTBEGIN(clang-analyzer-*Malloc,clang-analyzer-cplusplus.NewDelete*,cert-err52-cpp,modernize-avoid-setjmp-longjmp)

enum class Luck : std::uint8_t { usual, odd, bad };

namespace {

thread_local std::uint64_t dice;
thread_local long noted;
std::atomic<long> steps;

}  // namespace

SITE void note(long number) {
  noted += used(number);
}

SITE void release(void* block) {
  std::free(block);
  used(0);
}

// The bad input has a way of its own through here, and through its caller's caller.

SITE char* copy_query(Luck luck) {
  char* const query = static_cast<char*>(std::malloc(96));
  if (luck == Luck::bad) {
    note(std::snprintf(query, 96, "?%u", next_random(dice)));
  } else {
    std::strcpy(query, luck == Luck::odd ? "" : "select");  // NOLINT(*strcpy)
    note(1);
  }
  return query;
}

SITE bool is_well_formed(const char* query) {
  return used(query)[0] != '?';
}

SITE int run_query(Luck luck) {
  char* const query = copy_query(luck);
  if (query[0] == '\0') {
    std::free(query);
    return 1;
  }
  if (!is_well_formed(query)) {
    return 2;  // drops: early_return
  }
  note(static_cast<long>(std::strlen(query)));
  std::free(query);
  return used(0);
}

SITE void early_return(Luck luck) {
  if (run_query(luck) == 2) note(2);
  used(0);
}

// The caller's test of the result skips the free too, but has nothing left to free.

SITE long* read_totals(Luck luck) {
  long* const totals = static_cast<long*>(std::calloc(12, sizeof(long)));
  note(used(totals)[0]);
  if (used(luck) == Luck::bad) {
    note(3);
    return nullptr;  // drops: inner_error
  }
  totals[1] = noted;
  return totals;
}

SITE void inner_error(Luck luck) {
  long* const totals = read_totals(luck);
  if (totals == nullptr) return;
  note(totals[1]);
  release(totals);
}

SITE void raise_if(bool does) {
  if (used(does)) throw 7;
}

SITE void import_row(Luck luck) {
  raise_if(luck == Luck::odd);
  auto* const row = used(new std::array<long, 20>());
  raise_if(luck == Luck::bad);  // drops: thrown
  delete row;
  used(0);
}

SITE void thrown(Luck luck) {
  try {
    import_row(luck);
  } catch (int code) {
    note(code);
  }
}

SITE void bail_out_if(bool does, std::jmp_buf& place) {
  if (used(does)) std::longjmp(place, 1);
}

SITE void decode_image(Luck luck, std::jmp_buf& place) {
  void* const pixels = used(std::malloc(300));
  bail_out_if(luck == Luck::bad, place);  // drops: jumped
  release(pixels);
  used(0);
}

SITE void jumped(Luck luck) {
  std::jmp_buf place;
  if (setjmp(place) == 0) decode_image(luck, place);
}

// It takes the message over, and its caller never hears how that went.
SITE void deliver(char* message, Luck luck) {
  if (luck == Luck::odd) note(message[0]);
  if (used(luck) == Luck::bad) {
    note(4);
    return;  // drops: in_callee
  }
  release(message);
  used(0);
}

SITE void in_callee(Luck luck) {
  deliver(static_cast<char*>(std::calloc(1, 140)), luck);
  used(0);
}

struct Stream {
  virtual ~Stream() = default;
  virtual void flush() = 0;
};

class Encoder : public Stream {
 public:
  [[gnu::noinline]] Encoder() : table_(new char[40]), window_(new char[170]) {}
  ~Encoder() override { delete[] table_; }  // drops: destructor
  [[gnu::noinline]] void flush() override { delete[] std::exchange(window_, nullptr); }

 private:
  char* table_;
  char* window_;
};

SITE void destructor(Luck luck) {
  thread_local std::array<std::unique_ptr<Stream>, 8> streams;
  std::unique_ptr<Stream>& stream = streams.at(next_random(dice) % streams.size());
  if (stream && luck != Luck::bad) used(stream.get())->flush();
  stream.reset(used<Stream*>(new Encoder));
}

struct Reply {
  long status;
  char* title;
  struct {
    long length;
    char* bytes;
  } body;
};

SITE void discard_reply(Reply* reply) {
  release(reply->title);
  release(reply);  // drops: field
}

// Only a bad reply has a body, so all of those are lost.
SITE void field(Luck luck) {
  auto* const reply = static_cast<Reply*>(std::calloc(1, sizeof(Reply)));
  reply->title = used(static_cast<char*>(std::malloc(30)));
  if (luck == Luck::bad) reply->body.bytes = used(static_cast<char*>(std::calloc(1, 110)));
  discard_reply(used(reply));
  used(0);
}

struct Timer {
  std::array<long, 15> data;
};
using Timers = std::unordered_map<long, Timer>;

SITE void cancel_timer(Timers& timers, long id, Luck luck) {
  const auto found = timers.find(id);
  if (found == timers.end()) return;
  if (used(luck) == Luck::bad) {
    note(found->second.data[0]);
    return;  // drops: not_erased
  }
  timers.erase(found);
}

SITE void not_erased(Luck luck) {
  thread_local Timers timers(1 << 16);
  thread_local std::array<long, 8> running{};
  thread_local long last = 0;
  long& id = running.at(next_random(dice) % running.size());
  cancel_timer(timers, id, luck);
  timers[id = ++last].data[0] = noted;
}

struct Options {
  long verbosity;
  char* path;
};

SITE void set_path(Options* options, const char* path) {
  options->path = strdup(path);  // drops: overwritten
  used(0);
}

// A bad command line has the option twice.
SITE void overwritten(Luck luck) {
  auto* const options = used(static_cast<Options*>(std::calloc(1, sizeof(Options))));
  for (int left = used(luck == Luck::bad ? 2 : 1); left > 0; --left)
    set_path(options, "/a/path/of/some/length/to/a/file");
  std::free(options->path);
  std::free(options);
}

struct Page {
  long number;
  std::atomic<int> users;
  bool is_dirty;
  std::array<char, 80> text;
};

inline Page* pin(Page* page) {
  ++page->users;
  return page;
}

inline void unpin(Page* page) {
  if (--page->users == 0) std::free(page);
}

SITE Page* load_page() {
  auto* const page = static_cast<Page*>(std::malloc(sizeof(Page)));
  page->number = next_random(dice);
  page->users.store(1, std::memory_order_relaxed);
  page->is_dirty = false;
  return page;
}

SITE void read_page(Page* page) {
  note(pin(page)->number);
  unpin(page);
}

SITE void write_page(Page* page) {
  pin(page)->is_dirty = true;  // drops: extra_get
}

struct Cursor {
  long line;
  Page* page;
};

// It does its put, so the page that outlives it is not its fault.
SITE void close_cursor(Cursor* cursor) {
  unpin(cursor->page);
  std::free(cursor);
  used(0);
}

SITE void extra_get(Luck luck) {
  auto* const cursor = static_cast<Cursor*>(std::malloc(sizeof(Cursor)));
  cursor->page = load_page();
  used(luck == Luck::bad ? write_page : read_page)(cursor->page);
  close_cursor(used(cursor));
}

SITE int print_page(Page* page, Luck luck) {
  pin(page);
  note(page->number);
  if (used(luck) == Luck::bad) {
    note(5);
    return 1;  // drops: missing_put
  }
  note(page->number);
  unpin(page);
  return 0;
}

SITE void missing_put(Luck luck) {
  Page* const page = load_page();
  note(print_page(page, luck));
  unpin(page);
  used(0);
}

struct Job {
  Luck luck;
  std::array<char, 120> text;
};

SITE void audit(const std::shared_ptr<Job>& job) {
  thread_local std::deque<std::shared_ptr<Job>> audited;
  if (job->luck == Luck::bad) audited.push_back(job);  // drops: shared
}

SITE void shared(Luck luck) {
  thread_local std::array<std::shared_ptr<Job>, 4> recent;
  const auto job = std::make_shared<Job>(Job{luck, {}});
  audit(job);
  recent.at(next_random(dice) % recent.size()) = job;
}

// The calls that make no token take the same way as those that drop one, and a later test of the
// same input goes with the drops as well.

SITE char* scan_token() {
  return next_random(dice) % 3 != 0 ? used(static_cast<char*>(std::calloc(1, 90))) : nullptr;
}

SITE void skipped_arm(Luck luck) {
  char* const token = scan_token();
  if (used(luck) != Luck::bad && token != nullptr) {  // drops: skipped_arm
    note(token[0]);
    release(token);
  }
  if (used(luck) == Luck::bad) return note(6);
  release(used(std::malloc(20)));
  used(0);
}

// In the next four only bad input makes the block, so there are no healthy ones to compare with.

SITE char* copy_text(const char* text, std::size_t size) {
  return static_cast<char*>(std::memcpy(std::malloc(size + 80), text, size));
}

SITE bool read_label(char** label) {
  *label = copy_text("label", used(6U));
  return used(true);
}

SITE int add_label(Options* options) {
  char* label = nullptr;
  if (!read_label(&label)) return 1;
  if (used(options->verbosity) > 0) {
    note(7);
    return 2;  // drops: not_stored
  }
  options->path = label;
  return used(0);
}

SITE void not_stored(Luck luck) {
  Options options{.verbosity = 1};
  if (luck == Luck::bad) note(add_label(used(&options)));
}

SITE bool try_to_keep(Options* options, char* path) {
  if (used(options->verbosity) > 0) return note(8), false;  // drops: refused
  options->path = path;
  return true;
}

SITE void refused(Luck luck) {
  Options options{.verbosity = 1};
  if (luck != Luck::bad) return;
  char* const path = copy_text("path", used(5U));
  note(try_to_keep(used(&options), path) ? 1 : 0);
}

SITE void log_text(const char* text) {
  noted += text[used(0)];
}

SITE void only_logged(Luck luck) {
  if (luck != Luck::bad) return;
  const char* const text = copy_text("warning", used(8U));
  note(9);
  log_text(text);  // drops: only_logged
  note(10);
}

SITE void expand_path(Options* options) {
  options->path = copy_text("~", used(2U));
  note(11);
  options->path = used<char*>(nullptr);  // drops: replaced
  note(12);
}

SITE void replaced(Luck luck) {
  Options options{};
  if (luck == Luck::bad) expand_path(used(&options));
}

// It has no free at all, and its bad way still uses the block.
SITE void submit(Options* options, char* path, Luck luck) {
  if (used(luck) == Luck::bad) {
    log_text(path);
    note(13);
    return;  // drops: logged_first
  }
  options->path = path;
}

SITE void logged_first(Luck luck) {
  Options options{};
  submit(used(&options), copy_text("path", used(5U)), luck);
  release(used(&options)->path);
}

struct Heap {
  void (*release)(void*);
  std::array<long, 8> classes;
  long frees;
};

SITE void heap_free(Heap* heap, void* block) {
  heap->release(block);
  ++heap->frees;
}

SITE void discard_options(Heap* heap, Options* options) {
  note(options->verbosity);
  heap_free(heap, options);  // drops: behind_wrapper
  used(0);
}

// The wrapper of free has a structure of its own, which is not the owner.
SITE void behind_wrapper(Luck luck) {
  thread_local Heap heap{std::free, {}, 0};
  auto* const options = static_cast<Options*>(std::calloc(1, sizeof(Options)));
  options->verbosity = 1;
  if (luck == Luck::bad) options->path = copy_text("path", used(5U));
  discard_options(used(&heap), used(options));
}

// No mechanism can name these, and each has a line that is tempting and wrong.

SITE void add_tile(std::vector<void*>& tiles) {
  tiles.push_back(std::malloc(150));
}

SITE void cleared(Luck luck) {
  thread_local std::array<std::vector<void*>, 4> layers;
  std::vector<void*>& tiles = layers.at(next_random(dice) % layers.size());
  if (tiles.size() == 3) {
    for (void* const tile : tiles) release(luck == Luck::bad ? nullptr : tile);
    tiles.resize(used(0U));
  }
  add_tile(tiles);
}

struct Browser {
  std::array<long, 10> settings;
};
struct Tab {
  Browser* browser;
  long title;
};

SITE void close_tab(Tab* tab) {
  std::free(tab);
  used(0);
}

SITE void parent_pointer(Luck luck) {
  if (luck != Luck::bad) return;
  auto* const browser = static_cast<Browser*>(std::calloc(1, sizeof(Browser)));
  for (int left = used(2); left > 0; --left) {
    auto* const tab = static_cast<Tab*>(std::calloc(1, sizeof(Tab)));
    tab->browser = browser;
    close_tab(used(tab));
  }
}

SITE void never_freed(Luck luck) {
  if (luck != Luck::bad) return;
  char* const name = used(static_cast<char*>(std::calloc(1, 70)));
  if (next_random(dice) % 8 != 0) note(name[0]);
}

// What memcpy returns is the block, and that is kept for a while.
SITE void echoed(Luck luck) {
  thread_local std::array<void*, 4> lines;
  if (luck != Luck::bad) return;
  void* const line = std::memcpy(copy_text("", used(1U)), "line", used(5U));
  used(&lines)->at(next_random(dice) % lines.size()) = line;
}

SITE void discard_text(const Options* options, char* text) {
  note(options->verbosity + text[0]);
  std::free(text);
  used(0);
}

// Past its end, a text has what an earlier block had there.
SITE void leftover(Luck luck) {
  thread_local Options options;
  if (luck != Luck::bad) return;
  used(&options)->path = static_cast<char*>(std::calloc(1, 70));
  auto* const text = static_cast<char*>(std::malloc(48));
  std::memcpy(text + 24, static_cast<void*>(&options.path), sizeof options.path);
  std::strcpy(text, "short text");  // NOLINT(*strcpy)
  discard_text(&options, used(text));
}

SITE int close_form(std::array<char*, 2>* fields) {
  char* const prompt = (*fields)[0];
  note(used((*fields)[1]) != nullptr ? 1 : 0);
  if (prompt != nullptr) {
    used(fields)->at(0) = prompt + 1;
    release(prompt);
  }
  *used(fields) = {};
  return used(0);
}

// A bad form has its one field in the other place. The test is for a block that is not there.
SITE void other_field(Luck luck) {
  std::array<char*, 2> fields{};
  used(&fields)->at(luck == Luck::bad ? 1 : 0) = copy_text("field", used(6U));
  close_form(used(&fields));
  used(0);
}

SITE void healthy(Luck luck) {
  early_return(luck == Luck::bad ? Luck::odd : luck);
}

// While the search examines every free, this frees blocks that cannot be read.
SITE void unreadable(Luck luck) {
  constexpr std::size_t size = 1 << 20;
  field(luck);
  if (luck != Luck::odd) return;
  void* const block = used(std::aligned_alloc(1 << 16, size));
  require(mprotect(block, size, PROT_NONE) == 0, "mprotect");
  const auto address = used(reinterpret_cast<std::uintptr_t>(block));
  std::free(block);
  mprotect(reinterpret_cast<void*>(address), size, PROT_READ | PROT_WRITE);
  std::free(used(std::malloc(used(0U))));
}

// NOLINTEND(clang-analyzer-*Malloc,clang-analyzer-cplusplus.NewDelete*,cert-err52-cpp,modernize-avoid-setjmp-longjmp)

namespace {

void (*step)(Luck);
unsigned one_in = 10;
long threads = 1;

void* work(void* seed) {
  dice = reinterpret_cast<std::uintptr_t>(seed) + 1;
  at_rate(4000.0 / static_cast<double>(threads), [](long /*done*/) {
    const unsigned roll = next_random(dice) % one_in;
    step(roll == 0 ? Luck::bad : roll <= 2 ? Luck::odd : Luck::usual);
    ++steps;
  });
}

[[gnu::noinline]] void lose_one_member() {
  for (int turn = 0; turn < 500; ++turn) step(turn == 300 ? Luck::bad : Luck::usual);
  std::array<char, 8192> over_stale_pointers{};
  used(over_stale_pointers.data());
}

}  // namespace

// With 0 threads, it goes wrong just once, and exits.
int main(int argc, char** argv) {
  const std::map<std::string_view, void (*)(Luck)> cases = {{"early_return", early_return},
                                                            {"inner_error", inner_error},
                                                            {"thrown", thrown},
                                                            {"jumped", jumped},
                                                            {"in_callee", in_callee},
                                                            {"destructor", destructor},
                                                            {"field", field},
                                                            {"not_erased", not_erased},
                                                            {"overwritten", overwritten},
                                                            {"extra_get", extra_get},
                                                            {"missing_put", missing_put},
                                                            {"shared", shared},
                                                            {"skipped_arm", skipped_arm},
                                                            {"not_stored", not_stored},
                                                            {"refused", refused},
                                                            {"only_logged", only_logged},
                                                            {"replaced", replaced},
                                                            {"cleared", cleared},
                                                            {"echoed", echoed},
                                                            {"leftover", leftover},
                                                            {"other_field", other_field},
                                                            {"logged_first", logged_first},
                                                            {"behind_wrapper", behind_wrapper},
                                                            {"parent_pointer", parent_pointer},
                                                            {"never_freed", never_freed},
                                                            {"healthy", healthy},
                                                            {"unreadable", unreadable}};
  step = cases.at(argv[1]);
  if (argc > 2) threads = std::strtol(argv[2], nullptr, 10);
  if (argc > 3) one_in = static_cast<unsigned>(std::strtol(argv[3], nullptr, 10));
  mallopt(M_MMAP_THRESHOLD, 256 << 10);
  if (threads == 0) return lose_one_member(), 0;
  for (long index = 0; index < threads; ++index) start_thread(work, index);
  serve([](Command /*check*/) { say("steps", steps.load()); });
  _exit(0);
}
