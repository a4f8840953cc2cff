#include "scan/python_objects.h"

#include <algorithm>

#include "python/frames.h"
#include "scan/heaps/slabs/record_reader.h"
#include "scan/memory_window.h"

namespace heapspy {

std::unique_ptr<PythonObjects> PythonObjects::find(const ProcessImage& image,
                                                   const BlockIndex& index,
                                                   const ScanProgress& progress,
                                                   std::string& cause) {
  if (image.python->why_unknown) {
    cause = *image.python->why_unknown;
    return nullptr;
  }
  auto objects = std::make_unique<PythonObjects>(image, python::object_layout(image.python->minor));
  if (objects->classes_.fit_layout() && objects->identify_all(index, progress)) {
    objects->read_code(index);
    return objects;
  }
  cause = "they are not laid out as in a usual build, with its usual allocator";
  return nullptr;
}

PythonObjects::PythonObjects(const ProcessImage& image, const python::ObjectLayout& layout)
    : image_(image),
      layout_(layout),
      vocabulary_(*image.python),
      classes_(image, *image.python, layout, vocabulary_) {}

// False if a live interpreter has no module: a debugging allocator, for one, puts its own header
// before each object.
bool PythonObjects::identify_all(const BlockIndex& index, const ScanProgress& progress) {
  objects_.resize(index.size());
  MemoryWindow window(image_);
  bool has_module = false;
  index.for_each([&](Cell cell, AddressRange contents) {
    if (cell % (1 << 14) == 0)
      progress("finding Python's objects", static_cast<double>(cell) / index.size());
    const std::uint64_t size = std::min(contents.size(), telling_bytes);
    if (!is_block(index.state(cell)) ||
        (!window.holds(contents.start, size) &&
         (!image_.occupied.contains(contents.start) || !window.try_view(contents.start, size))))
      return;
    const Object object = objects_[cell] =
        identify(index, window.view(contents.start, size), contents.size());
    has_module |= object && class_of(object).shape == python::Shape::module;
  });
  return has_module || python::has_ended(*image_.python, image_);
}

void PythonObjects::for_each(const BlockIndex& index, python::Shape shape,
                             const std::function<void(Address)>& visit) const {
  for (Cell cell = 0; cell < index.size(); ++cell) {
    const Object object = objects_[cell];
    if (object && class_of(object).shape == shape)
      visit(index.contents(cell).start + object.header_bytes());
  }
}

void PythonObjects::read_code(const BlockIndex& index) {
  const RecordReader memory(image_);
  extend_vocabulary([&](python::Vocabulary& vocabulary) {
    for_each(index, python::Shape::code, [&](Address code) { vocabulary.add_code(memory, code); });
  });
}

void PythonObjects::extend_vocabulary(const std::function<void(python::Vocabulary&)>& extend) {
  extend(vocabulary_);
  classes_.rename_all();
}

// In a program that is not a PIE, a pointer is no larger than a count can be.
bool PythonObjects::is_count(std::uint64_t word) const {
  constexpr unsigned flags_shift = 48;
  constexpr std::uint64_t known_flags = 7;
  constexpr std::uint64_t lowest_mapping = 1 << 16;
  if (layout_.has_flags_in_count) word &= ~(known_flags << flags_shift);
  return word != 0 && word <= UINT32_MAX &&
         (word < lowest_mapping || word % word_size != 0 ||
          find_mapping(image_.map, Address(word)) == nullptr);
}

// A class is a global, or starts a large block. Asking the index spares most reads.
const python::Class* PythonObjects::class_at(const BlockIndex& index, Address address) {
  constexpr std::uint64_t smallest_class = 400;
  if (last_class_ != nullptr && last_class_->address == address) return last_class_;
  if (address.value() % word_size != 0 || address.value() > address_bits || !address)
    return nullptr;
  if (const auto place = index.find(address)) {
    const AddressRange block = index.contents(place->cell, address);
    if (is_block(index.state(place->cell)) &&
        (block.size() < smallest_class || address - block.start > python::longest_header))
      return nullptr;
  }
  const python::Class* found = classes_.known_at(address);
  if (found == nullptr && image_.occupied.contains(address)) found = classes_.at(address);
  if (found != nullptr) last_class_ = found;
  return found;
}

// What is on a free list has a count of 0 or, from 3.14, a link in its place.
PythonObjects::Object PythonObjects::identify(const BlockIndex& index, ByteView start,
                                              std::uint64_t block_size) {
  constexpr std::uint8_t compact_ascii = 0x60;
  Object spare;
  for (std::uint32_t units = 0; units <= python::longest_header / python::gc_links_bytes; ++units) {
    const std::size_t header = units * python::gc_links_bytes;
    if (header + python::field::first > start.size()) break;
    const std::uint64_t count = MemoryWindow::word_at(start, header);
    const bool is_alive = is_count(count);
    const bool is_linked = units > 0 && MemoryWindow::word_at(start, header - 16) != 0;
    if (!is_alive && (is_linked || (count != 0 && !layout_.has_flags_in_count))) continue;
    const Address type(MemoryWindow::word_at(start, header + python::type_field));
    const python::Class* const found = is_alive ? class_at(index, type) : classes_.known_at(type);
    if (found == nullptr || found->header_bytes != header) continue;
    const bool is_text = found->shape == python::Shape::text;
    // A str is made smaller than its class says, and so is a tuple that has named fields.
    if (!is_text && found->item_size == 0 && header + found->size > block_size) continue;
    Object object{.class_id = found->id & 0x7ffffff, .header_units = units & 3};
    if (!is_alive) {
      spare = object;
      spare.is_spare = true;
      continue;
    }
    object.is_tracked = is_linked;
    object.is_ascii = is_text && header == 0 && start.size() > python::field::text_state &&
                      (start[python::field::text_state] & compact_ascii) == compact_ascii;
    return object;
  }
  return spare;
}

}  // namespace heapspy
