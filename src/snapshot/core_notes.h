#pragma once

#include <libelf.h>

#include <string>
#include <vector>

#include "base/ids.h"
#include "base/mapping.h"
#include "base/memory_reader.h"
#include "base_arch/registers.h"

namespace heapspy {

struct CoreThread {
  Tid tid{};
  Registers registers;
  Bytes vector_registers;
  Address thread_pointer;  // Null if the core does not have it.
  bool may_be_allocating = true;
};

// What a core says about its process, beyond the memory.
struct CoreNotes {
  // Adds those of one segment. Any that is malformed is passed over.
  void read(Elf_Data& segment);

  // An entry of the auxiliary vector. Null if there is none.
  Address auxiliary(MachineWord type) const;

  Pid pid{};
  std::string command_line;  // Its first 80 bytes.
  std::vector<CoreThread> threads;
  MemoryMap files;  // Without permissions. Each path has an inode number of its own.
  Bytes auxiliary_vector;
};

// Each processor has its own, for the registers in NT_PRSTATUS.
CoreThread thread_from_registers(ByteView general);

}  // namespace heapspy
