#pragma once

#include <new>
#include <string>

namespace heapspy {

// While this lives, running out of memory ends heapspy with an error that names the file. An
// exception would not do: the JSON library allocates even in its destructors.
class BlameForMemory {
 public:
  explicit BlameForMemory(const std::string& path);
  BlameForMemory(const BlameForMemory&) = delete;
  BlameForMemory& operator=(const BlameForMemory&) = delete;
  ~BlameForMemory();

 private:
  static void give_up();

  static inline const BlameForMemory* current = nullptr;
  const BlameForMemory* outer_;
  std::string message_;
  std::new_handler previous_;
};

}  // namespace heapspy
