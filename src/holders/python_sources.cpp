#include "holders/python_sources.h"

#include <algorithm>
#include <set>
#include <string>

#include "scan/heaps/slabs/record_reader.h"

namespace heapspy {
namespace {

std::set<std::string> find_module_files(const ProcessImage& image, const Heap& heap) {
  const PythonObjects& objects = *heap.python;
  const python::Strings strings(*image.python);
  const python::Dicts dicts(*image.python, objects.layout());
  const RecordReader memory(image);
  std::set<std::string> paths;
  objects.for_each(heap.index, python::Shape::module, [&](Address module) {
    const Address dict = memory.read_pointer(module + python::field::module_dict);
    if (auto path = strings.text(memory, dicts.find(memory, dict, "__file__")))
      paths.insert(std::move(*path));
  });
  return paths;
}

void add_words_of(ByteView bytes, python::Vocabulary& vocabulary) {
  constexpr std::size_t largest = 16 << 20;
  vocabulary.add_text(
      {reinterpret_cast<const char*>(bytes.data()), std::min(bytes.size(), largest)});
}

// Native code spells its names as strings.
void add_words_of(const ElfImage& native, python::Vocabulary& vocabulary) {
  if (const auto constants = native.section(".rodata"))
    add_words_of(constants->bytes(), vocabulary);
}

void add_files(const ProcessImage& image, const Heap& heap, const ProgramFiles& program,
               const ScanProgress& progress, python::Vocabulary& vocabulary) {
  for (const Module* const module : program.modules) {
    if (module->image &&
        (module->image->is_program() || module->range == image.python->module->range))
      add_words_of(*module->image, vocabulary);
  }
  const std::set<std::string> paths = find_module_files(image, heap);
  for (double done = 0; const std::string& path : paths) {
    progress("reading Python's modules", done++ / static_cast<double>(paths.size()));
    vocabulary.add_path(path);
    const Descriptor file = program.debug_files.open_programs_file(path);
    if (const auto native = ElfImage::open(file)) {
      add_words_of(*native, vocabulary);
    } else if (const auto source = MappedFile::map(file)) {
      add_words_of(source->bytes(), vocabulary);
    }
  }
}

}  // namespace

void learn_python_names(const ProcessImage& image, const Heap& heap, const ProgramFiles& program,
                        bool wants_contents, const ScanProgress& progress) {
  heap.python->extend_vocabulary([&](python::Vocabulary& vocabulary) {
    if (wants_contents) return vocabulary.add_everything();
    add_files(image, heap, program, progress, vocabulary);
  });
}

}  // namespace heapspy
