#include "scan/heaps/tcmalloc/classes.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>
#include <functional>

namespace heapspy {
namespace {

constexpr std::size_t most_tcmalloc_classes = 128;

// A CentralFreeList, by offsets. Its two rings of spans each start with a span that is not one.
struct CentralList {
  static constexpr std::uint64_t size_class = 8;
  static constexpr std::array<std::uint64_t, 2> rings = {16, 64};
  static constexpr std::uint64_t next_in_ring = 16;
  static constexpr std::uint64_t batches = 128;  // The first and the last block of each.
  static constexpr std::uint64_t most_batches = 64;
  static constexpr std::uint64_t batch_count = 1152;
  static constexpr std::uint64_t size = 1216;
};

// A ThreadCache starts with one for each class.
struct ThreadList {
  std::uint64_t head;
  std::uint32_t length;
  std::array<std::uint32_t, 3> limits;
  std::uint32_t block_size;
  std::uint32_t padding;
};

// It starts with 0, and rises to the largest size that has a class.
std::vector<std::uint32_t> read_class_sizes(const ProcessImage& image, Address start) {
  constexpr std::uint32_t largest = 256 << 10;
  constexpr std::ptrdiff_t fewest = 32;
  const auto table = image.read<std::array<std::uint32_t, most_tcmalloc_classes>>(start);
  if (!table || table->front() != 0) return {};
  const auto* const last = std::ranges::adjacent_find(*table, std::greater_equal());
  if (last == table->end() || *last != largest || last - table->begin() < fewest) return {};
  std::vector<std::uint32_t> sizes(table->begin(), table->end());
  sizes.resize(last + 1 - table->begin());
  return sizes;
}

Address find_central_lists(const ProcessImage& image, const TcmallocClasses& classes) {
  Address found;
  for_each_word(image, classes.module, [&](Address place, std::uint64_t word) {
    // The rings of class 0 are empty, and so point to themselves.
    if (found || Address(word) != place - CentralList::next_in_ring) return;
    const Address lists = Address(word) - CentralList::rings.front();
    for (std::uint64_t index = classes.sizes.size(); index-- > 0;) {
      const Address field = lists + index * CentralList::size + CentralList::size_class;
      if (read_if_occupied<std::uint64_t>(image, field) != index) return;
    }
    found = lists;
  });
  return found;
}

void add_batches(SlabSurvey& survey, Address list) {
  const auto count = [&] {
    return survey.memory.read<std::uint32_t>(list + CentralList::batch_count).value_or(0);
  };
  for (std::uint64_t index = 0; index < CentralList::most_batches && index < count(); ++index) {
    const Address batch = list + CentralList::batches + index * 2 * word_size;
    survey.add_cached_list(batch, [&](const std::vector<Address>& blocks) {
      return index < count() && blocks.back() == survey.memory.read_pointer(batch + word_size);
    });
  }
}

bool is_thread_cache(const ProcessImage& image, const TcmallocClasses& classes, Address cache) {
  const auto has_size = [&](std::size_t index) {
    const auto list = read_if_occupied<ThreadList>(image, cache + index * sizeof(ThreadList));
    return list && list->block_size == classes.sizes[index];
  };
  return has_size(classes.sizes.size() - 1) && has_size(1) && has_size(classes.sizes.size() / 2);
}

// A global points to the first, and the links to its neighbours are among each one's last fields.
void add_thread_lists(SlabSurvey& survey, const TcmallocClasses& classes) {
  constexpr std::uint64_t last_fields = 64;
  absl::flat_hash_set<Address> seen;
  std::vector<Address> waiting;
  const auto offer = [&](Address /*place*/, std::uint64_t word) {
    const Address cache(word);
    if (word % word_size == 0 && survey.image.occupied.contains(cache) &&
        !survey.image.globals.contains(cache) && !survey.regions().contains(cache) &&
        seen.insert(cache).second && is_thread_cache(survey.image, classes, cache))
      waiting.push_back(cache);
  };
  for_each_word(survey.image, classes.module, offer);
  while (!waiting.empty()) {
    const Address cache = waiting.back();
    waiting.pop_back();
    const Address end = cache + most_tcmalloc_classes * sizeof(ThreadList);
    survey.heap.records.push_back({cache, end});
    survey.memory.forget();
    for (std::size_t index = 1; index < classes.sizes.size(); ++index) {
      const Address list = cache + index * sizeof(ThreadList);
      survey.add_cached_list(list, [&](const std::vector<Address>& blocks) {
        return survey.memory.read<std::uint32_t>(list + offsetof(ThreadList, length)) ==
               blocks.size();
      });
    }
    for_each_word(survey.image, {end, end + last_fields}, offer);
  }
}

}  // namespace

std::vector<Address> TcmallocClasses::some_spans(const MemoryReader& memory) const {
  std::vector<Address> spans;
  for (std::size_t index = 1; central_lists && index < sizes.size(); ++index) {
    for (const std::uint64_t offset : CentralList::rings) {
      const Address ring = central_lists + index * CentralList::size + offset;
      const Address span = memory.read_pointer(ring + CentralList::next_in_ring);
      if (span != ring) spans.push_back(span);
    }
  }
  return spans;
}

std::optional<TcmallocClasses> find_tcmalloc_classes(const ProcessImage& image) {
  // The table starts with 0, 8, 16, and is aligned to 4 bytes.
  constexpr std::uint64_t first_pair = 8ULL << 32;
  constexpr std::uint64_t second_pair = 8 | 16ULL << 32;
  std::optional<TcmallocClasses> found;
  for_each_global_word(image, [&](Address place, std::uint64_t word) {
    if ((word != first_pair && word != second_pair) || (found && found->central_lists)) return;
    auto sizes = read_class_sizes(image, place - (word == first_pair ? 0 : 4));
    if (sizes.empty()) return;
    found = {globals_around(image, place), std::move(sizes)};
    found->central_lists = find_central_lists(image, *found);
  });
  return found;
}

void add_tcmalloc_caches(SlabSurvey& survey, const TcmallocClasses& classes) {
  // Batches that have been handed out leave their addresses behind.
  const Address lists = classes.central_lists;
  survey.heap.records.push_back({lists, lists + classes.sizes.size() * CentralList::size});
  survey.memory.forget();
  for (std::size_t index = 1; index < classes.sizes.size(); ++index)
    add_batches(survey, lists + index * CentralList::size);
  add_thread_lists(survey, classes);
}

}  // namespace heapspy
