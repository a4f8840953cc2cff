#include "watch/copy_meter.h"

#include <algorithm>
#include <utility>

#include "attach/procfs.h"
#include "base_arch/registers.h"

namespace heapspy {
namespace {

void thin_evenly(std::vector<Address>& pages, std::uint64_t wanted) {
  if (pages.size() <= wanted) return;
  for (std::size_t index = 0; index < wanted; ++index)
    pages[index] = pages[static_cast<std::size_t>(std::uint64_t{index} * pages.size() / wanted)];
  pages.resize(static_cast<std::size_t>(wanted));
}

}  // namespace

// A page also stops being shared when the other process copies it, and then its frame stays the
// same. Where the kernel hides frames, each copy has at least taken a page fault.
bool CopyMeter::read_pages(std::span<const MappingUsage> usage) {
  const Pid pid = observed_.config.pid;
  const std::uint64_t faults_before = std::exchange(faults_, read_minor_faults(pid));
  std::vector<Page> shared;
  std::vector<Address> still_copied;
  std::vector<Address> fresh;
  auto was_shared = shared_.begin();
  auto was_copied = copied_.begin();
  bool are_frames_hidden = false;
  const Residency residency(pid);
  for (const MappingUsage& entry : usage) {
    if (entry.mapping.shared || entry.anonymous == 0) continue;
    const auto add = [&](const Page& page) {
      was_shared = std::find_if(was_shared, shared_.end(),
                                [&](const Page& each) { return each.address >= page.address; });
      was_copied = std::find_if(was_copied, copied_.end(),
                                [&](Address each) { return each >= page.address; });
      if (page.is_shared) {
        // Elsewhere it is the kernel's page of zeros.
        if (entry.shared_since_fork() > 0) shared.push_back(page);
      } else if (was_copied != copied_.end() && *was_copied == page.address) {
        still_copied.push_back(page.address);
      } else if (was_shared != shared_.end() && was_shared->address == page.address) {
        are_frames_hidden = page.frame == 0;
        if (are_frames_hidden || page.frame != was_shared->frame) fresh.push_back(page.address);
      }
    };
    if (!residency.for_each_anonymous(entry.mapping.range, add)) return false;
  }
  if (are_frames_hidden)
    thin_evenly(fresh, std::max(read_minor_faults(pid), faults_) - faults_before);
  shared_ = std::move(shared);
  copied_.clear();
  std::ranges::merge(still_copied, fresh, std::back_inserter(copied_));
  return true;
}

void CopyMeter::measure(Seconds now, std::span<const MappingUsage> usage) {
  // Once its relatives have gone, so have the originals, and its copies cost nothing.
  if (std::ranges::none_of(usage, &MappingUsage::shared_since_fork)) {
    shared_.clear();
    copied_.clear();
  } else if (!read_pages(usage)) {
    return;
  }
  const std::uint64_t bytes = copied_.size() * page_size;
  history_.record(now, static_cast<double>(bytes), 0);
  observed_.copies = {bytes, shared_.size() * page_size, history_.state()};
}

RangeSet CopyMeter::copied_pages() const {
  std::vector<AddressRange> pages;
  pages.reserve(copied_.size());
  for (const Address page : copied_) pages.push_back({page, page + page_size});
  return RangeSet(std::move(pages));
}

}  // namespace heapspy
