#pragma once

#include <functional>
#include <map>
#include <memory>

#include "holders/holdings.h"
#include "report/report.h"
#include "watch/options.h"

namespace heapspy {

// Lets the user walk through a heap. It returns when they have done.
using Browse = std::function<void(const HeapInspector&, const Report&)>;

// The user's questions to one scan, and then their answers.
class Inquiry {
 public:
  enum class Question : std::uint8_t { holder, type, address };
  // Why a question has no answer: the heap does not have what it names.
  using Misses = std::map<Question, std::string>;

  explicit Inquiry(const ScanOptions& options) : options_(options) {}

  // For find_holdings. Empty if nothing is asked. For the browser it keeps the model, so all that
  // was given to either has to outlive this.
  ModelReceiver receiver(const ProcessImage& image, const ScanProgress& progress,
                         bool trusts_losses);
  // Adds the answers to the scan's report, or has the user browse. Throws a TargetError if the scan
  // did not get as far as the holders.
  Misses conclude(Report& report, const Browse& browse);

 private:
  void answer(const HeapInspector& inspector);

  const ScanOptions& options_;
  const HeapQuestions& questions_ = options_.questions;
  bool has_model_ = false;
  std::vector<Holder> holders_;
  std::optional<InspectedType> type_;
  std::optional<InspectedBlock> block_;
  Misses misses_;
  std::unique_ptr<HeapInspector> inspector_;
};

// Throws the first as NotInHeap.
void require_answers(const Inquiry::Misses& misses);

}  // namespace heapspy
