#pragma once

#include <memory>
#include <string>

#include "base/output_file.h"

namespace heapspy {

// heapspy-PID.json, which a save goes to without --json. The user has not named it, so whatever
// has that name and is not this heapspy's last save is renamed, never overwritten or followed.
class DefaultSaveFile {
 public:
  DefaultSaveFile();

  // Returns the file's name, and that of anything that made way for it.
  std::string write(int pid, const OutputFile::Producer& produce) const;

 private:
  // In shared memory, since each save is made by another fork.
  std::shared_ptr<FileId> last_save_;
};

}  // namespace heapspy
