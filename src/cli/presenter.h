#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/suppression_file.h"
#include "commands.h"
#include "default_save_file.h"

namespace heapspy {

enum class ExitStatus : std::uint8_t { done = 0, leak = 1, usage = 2, cannot_inspect = 3 };

// Does with a report what the user asked. Whatever is wrong with the files that this needs is
// found on construction, before any process is touched.
class Presenter {
 public:
  explicit Presenter(const Presentation& presentation);

  // Where `present` writes.
  std::vector<OutputFile> outputs() const;

  // Every report goes through this before anyone sees it: suppressions, and the masking of secrets.
  void prepare(Report& report) const;
  // For a report so far. Returns the name of the file.
  std::string save_json(const Report& report) const;
  // The status is the gate's. `program_status` is that of the program under `run`.
  ExitStatus present(const Report& report, int program_status = 0) const;
  // A CI service reads its file whatever has happened, and must not find an earlier run's there.
  void present_nothing(std::string_view why, int program_status) const;

 private:
  Gate gate() const;
  void write_output(const Report& report, const GateOutcome& outcome) const;
  void explain_status(const Report& report, const GateOutcome& outcome) const;

  const Presentation& presentation_;
  std::vector<SuppressionRule> rules_;

  std::optional<OutputFile> json_;
  std::optional<OutputFile> output_;  // Empty if the JSON takes its place.
  DefaultSaveFile default_save_;
};

}  // namespace heapspy
