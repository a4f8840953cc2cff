#include "scan/heaps/tcmalloc/walker.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>
#include <utility>

#include "scan/block_types.h"
#include "scan/heaps/slabs/walker.h"
#include "scan/heaps/tcmalloc/classes.h"
#include "scan_arch/layouts.h"

namespace heapspy {
namespace {

// The page map has a root among the globals, and leaves that point to the span of each page.
constexpr std::uint64_t tcmalloc_page = 8 << 10;
constexpr std::uint64_t pages_in_tcmalloc_leaf = 1 << 18;
constexpr std::uint64_t tcmalloc_leaf_count = 1 << 17;

// Span: a slab, a large block, or free pages.
struct SpanRecord {
  std::uint64_t first_page;
  std::uint64_t pages;
  std::array<std::uint64_t, 2> links;
  std::uint64_t free;
  std::uint16_t used;
  std::uint8_t size_class;
  std::uint8_t flags;

  bool is_free() const { return flags % 4 != 0; }
};

// The root has the leaf that has one of the spans, in the place of its first page. Null if not.
Address find_page_map(const ProcessImage& image, const TcmallocClasses& classes) {
  constexpr std::size_t most_tried = 4;
  const std::vector<Address> spans = classes.some_spans(image);
  Address root;
  for (const Address span : std::span(spans).first(std::min(most_tried, spans.size()))) {
    const std::uint64_t page = image.read_pointer(span).value();
    for_each_word(image, classes.module, [&](Address place, std::uint64_t leaf) {
      const Address entry = Address(leaf) + page % pages_in_tcmalloc_leaf * word_size;
      const Address guess = place - page / pages_in_tcmalloc_leaf * word_size;
      if (!root && classes.module.contains(guess) &&
          classes.module.contains(guess + (tcmalloc_leaf_count - 1) * word_size) &&
          read_if_occupied<MachineWord>(image, entry) == span.value())
        root = guess;
    });
    if (root) break;
  }
  return root;
}

class TcmallocSpans {
 public:
  TcmallocSpans(SlabSurvey& survey, const TcmallocClasses& classes, Address root)
      : survey_(survey), classes_(classes), root_(root) {}

  void add_all() {
    absl::flat_hash_set<std::uint64_t> leaves;
    const AddressRange root{root_, root_ + tcmalloc_leaf_count * word_size};
    for_each_word(survey_.image, root, [&](Address place, std::uint64_t leaf) {
      if (leaves.insert(leaf).second)
        add_leaf(Address(leaf), (place - root_) / word_size * pages_in_tcmalloc_leaf);
    });
    // A span that is free, or has been deleted, still points to the block that was last freed.
    for (const Address record : records_)
      survey_.heap.records.push_back({record, record + sizeof(SpanRecord)});
  }

 private:
  // Only the entries of a span's first and last page are sure to be up to date.
  void add_leaf(Address leaf, std::uint64_t first_page) {
    std::uint64_t previous = 0;
    std::uint64_t its_start = 0;
    const AddressRange entries{leaf, leaf + pages_in_tcmalloc_leaf * word_size};
    for_each_word(survey_.image, entries, [&](Address place, std::uint64_t word) {
      const Address record(word);
      if (std::exchange(previous, word) != word) {
        its_start = survey_.memory.read_pointer(record).value();
        records_.insert(record);
      }
      const std::uint64_t page = first_page + (place - leaf) / word_size;
      if (page != its_start) return;
      AddressRange range;
      if (!survey_.examine({record, record + sizeof(SpanRecord)},
                           [&] { return add_span(page, range); }))
        survey_.heap.left_out.push_back(range);
    });
  }

  Address span_of_page(std::uint64_t page) const {
    const Address leaf = survey_.memory.read_pointer(root_ + page / pages_in_tcmalloc_leaf %
                                                                 tcmalloc_leaf_count * word_size);
    return leaf ? survey_.memory.read_pointer(leaf + page % pages_in_tcmalloc_leaf * word_size)
                : Address();
  }

  bool add_span(std::uint64_t page, AddressRange& range) {
    constexpr std::uint64_t most_slots = 1 << 16;
    const Address record = span_of_page(page);
    const auto span = survey_.memory.read<SpanRecord>(record);
    if (!span || span->first_page != page) return true;  // It has just been joined with another.
    if (span->pages - 1 > UINT32_MAX || span_of_page(page + span->pages - 1) != record)
      return false;
    range = {Address(page * tcmalloc_page), Address((page + span->pages) * tcmalloc_page)};
    if (!span->is_free()) {
      if (span->size_class >= classes_.sizes.size()) return false;
      const std::uint64_t size =
          span->size_class != 0 ? classes_.sizes[span->size_class] : range.size();
      if (range.size() / size > most_slots) return false;
      Slots slots(range.start, size, range.size() / size);
      const bool adds_up =
          span->size_class == 0 ||
          slots.free_list(survey_.memory, Address(span->free)) == slots.is_free.size() - span->used;
      if (!adds_up || !survey_.add_slab(record, slots)) return false;
    }
    survey_.add_region(range);
    return true;
  }

  SlabSurvey& survey_;
  const TcmallocClasses& classes_;
  Address root_;
  absl::flat_hash_set<Address> records_;
};

// As they start, releases such as 2.9 and 2.10 make a MallocExtension with new, and then drop it
// for a TCMallocImplementation, which a global holds. That class is derived from it, and so is no
// smaller. Both lie in the heap of whichever allocator has the process's new, and no other object
// is of the base class itself.
std::vector<Address> find_dropped_extension(const ProcessImage& image, AddressRange module,
                                            const BlockIndex& index) {
  BlockTypes types(image);
  std::optional<std::uint64_t> size;
  for_each_word(image, module, [&](Address /*place*/, std::uint64_t word) {
    const auto cell = size ? std::nullopt : index.block_at(Address(word));
    if (cell && types.of_block(*cell, Address(word)).mangled == "22TCMallocImplementation")
      size = index.contents(*cell).size();
  });
  std::vector<Address> found;
  if (!size) return found;
  index.for_each([&](BlockIndex::Cell cell, AddressRange contents) {
    if (found.empty() && contents.size() <= *size && is_block(index.state(cell)) &&
        types.of_block(cell, contents.start).mangled == "15MallocExtension")
      found.push_back(contents.start);
  });
  return found;
}

std::unique_ptr<HeapWalker> find_tcmalloc_heap(const ProcessImage& image,
                                               const RangeSet& /*taken*/) {
  const auto classes = slab_layouts_are_known ? find_tcmalloc_classes(image) : std::nullopt;
  if (!classes) return nullptr;
  SlabSurvey survey(image);
  if (const Address root = find_page_map(image, *classes)) {
    TcmallocSpans(survey, *classes, root).add_all();
    add_tcmalloc_caches(survey, *classes);
  } else {
    survey.heap.is_unknown = true;
  }
  return make_slab_walker(std::move(survey),
                          [&image, module = classes->module](const BlockIndex& index) {
                            return find_dropped_extension(image, module, index);
                          });
}

}  // namespace

const HeapKind tcmalloc_heap{"tcmalloc", find_tcmalloc_heap};

}  // namespace heapspy
