#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "python/classes.h"
#include "scan/block_index.h"
#include "scan/process_image.h"

namespace heapspy {

// Which blocks of a heap are CPython's objects. An object is a count and a pointer to its class,
// after as long a header as that class says.
class PythonObjects {
 public:
  using Cell = BlockIndex::Cell;

  struct Object {
    std::uint32_t class_id : 27 = 0;  // 0 if the block is no object.
    std::uint32_t header_units : 2 = 0;
    bool is_tracked : 1 = false;  // It is on one of the garbage collector's lists.
    bool is_spare : 1 = false;    // It has been destroyed, and is kept on a free list.
    bool is_ascii : 1 = false;    // A str with its text in its own block.

    explicit operator bool() const { return class_id != 0 && !is_spare; }
    std::uint64_t header_bytes() const { return header_units * python::gc_links_bytes; }
  };
  // So many of a block's bytes say what it is.
  static constexpr std::uint64_t telling_bytes = python::longest_header + 40;

  // Null, with the cause, if the interpreter's objects are not laid out in a known way.
  static std::unique_ptr<PythonObjects> find(const ProcessImage& image, const BlockIndex& index,
                                             const ScanProgress& progress, std::string& cause);
  PythonObjects(const ProcessImage& image, const python::ObjectLayout& layout);

  // As it was just after the heap was walked.
  Object operator[](Cell cell) const { return objects_[cell]; }
  // As it is now, from the start of its block.
  Object identify(const BlockIndex& index, ByteView start, std::uint64_t block_size);
  // Null unless one is at this address. It may lie outside the heap.
  const python::Class* class_at(const BlockIndex& index, Address address);
  const python::Class& class_of(Object object) const { return classes_[object.class_id]; }
  const python::ObjectLayout& layout() const { return layout_; }
  // Calls visit(address) for each object of that shape.
  void for_each(const BlockIndex& index, python::Shape shape,
                const std::function<void(Address)>& visit) const;

  // At first it is that of the code in the heap: a process may be stopped, and files are slow.
  const python::Vocabulary& vocabulary() const { return vocabulary_; }
  void extend_vocabulary(const std::function<void(python::Vocabulary&)>& extend);

  // References point to an object itself. The collector's lists point to its header, and hold
  // nothing.
  bool is_list_link(const BlockIndex& index, Cell cell, Address target) const {
    const Object object = objects_[cell];
    return object.is_tracked && index.offset_within_page(cell, target) < object.header_bytes();
  }

 private:
  bool is_count(std::uint64_t word) const;
  bool identify_all(const BlockIndex& index, const ScanProgress& progress);
  void read_code(const BlockIndex& index);

  const ProcessImage& image_;
  const python::ObjectLayout& layout_;
  python::Vocabulary vocabulary_;
  python::Classes classes_;
  LargeArray<Object> objects_;
  const python::Class* last_class_ = nullptr;
};

}  // namespace heapspy
