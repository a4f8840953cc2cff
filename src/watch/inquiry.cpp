#include "watch/inquiry.h"

#include <fmt/format.h>

#include <algorithm>

#include "inspect/inspection.h"

namespace heapspy {

ModelReceiver Inquiry::receiver(const ProcessImage& image, const ScanProgress& progress,
                                bool trusts_losses) {
  if (!questions_.is_any_asked()) return {};
  return [this, &image, &progress, trusts_losses](std::unique_ptr<HeapModel> model,
                                                  const Holdings& holdings) {
    auto inspection = std::make_unique<Inspection>(
        std::move(model), holdings.holders, image,
        Inspection::Options{options_.show_contents, trusts_losses}, progress);
    if (questions_.browses) {
      inspection->stop_reading();
      inspector_ = std::move(inspection);
    } else {
      answer(*inspection);
    }
    has_model_ = true;
  };
}

void Inquiry::answer(const HeapInspector& inspector) {
  const auto ask = [&](Question question, const auto& subject, const auto& look) {
    try {
      if (subject) look(*subject);
    } catch (const NotInHeap& miss) {
      misses_[question] = miss.what();
    }
  };
  ask(Question::holder, questions_.holder, [&](const std::string& path) {
    for (const BranchId branch : inspector.find(path)) holders_.push_back(inspector.open(branch));
  });
  ask(Question::type, questions_.type,
      [&](const std::string& name) { type_ = inspector.inspect_type(name); });
  ask(Question::address, questions_.address,
      [&](Address address) { block_ = inspector.inspect_block(address); });
}

Inquiry::Misses Inquiry::conclude(Report& report, const Browse& browse) {
  if (!questions_.is_any_asked()) return {};
  Report::Process& process = report.processes.front();
  if (!has_model_ || !process.scan) {
    const auto notice = std::ranges::find(report.notices, NoticeKind::no_holders, &Notice::kind);
    throw TargetError(
        fmt::format("cannot look into the heap of process {}: {}", process.pid,
                    notice != report.notices.end() ? notice->cause : "it could not be walked"),
        notice != report.notices.end() ? "" : "a plain scan says why");
  }
  if (inspector_) {
    browse(*inspector_, report);
    return {};
  }
  if (questions_.holder) process.scan->holders = std::move(holders_);
  process.scan->inspected_type = std::move(type_);
  process.scan->inspected_block = std::move(block_);
  return std::move(misses_);
}

void require_answers(const Inquiry::Misses& misses) {
  if (!misses.empty()) throw NotInHeap(misses.begin()->second);
}

}  // namespace heapspy
