#include "snapshot/shared_pages.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "attach/procfs.h"
#include "attach/relatives.h"
#include "attach/residency.h"

namespace heapspy {
namespace {

class UnmappedPages {
 public:
  UnmappedPages(const Mapping& mapping, const RangeSet& occupied,
                const std::function<void(Address, ByteView)>& visit)
      : mapping_(mapping), unread_(RangeSet({mapping.range}).without(occupied)), visit_(visit) {}

  std::uint64_t unread_bytes() const { return unread_.bytes_in(everywhere); }

  // The file's holes are the pages that nobody has touched.
  void read_from_file(const Descriptor& file) {
    const Address file_start = mapping_.range.start - mapping_.file_offset;
    std::vector<AddressRange> data;
    for (auto end = static_cast<off_t>(mapping_.file_offset);
         file_start + end < mapping_.range.end;) {
      const off_t start = lseek(file.get(), end, SEEK_DATA);
      if (start < 0) break;
      end = lseek(file.get(), start, SEEK_HOLE);
      if (end <= start) break;
      data.push_back({file_start + start, file_start + end});
    }
    read(file, file_start, RangeSet(std::move(data)));
  }

  // False if it cannot be told what the process has inherited, as when its parent has exited.
  bool read_from_ancestors(Pid pid) {
    std::optional<TaskStat> child;
    for (const Pid each : lineage_of(pid)) {
      const Tid tid = find_live_thread(each).value_or(leader_of(each));
      const auto stat = TaskStat::read(tid);
      // A fork keeps the place of the stack, and whoever adopts an orphan has another.
      if (!stat || (child && stat->stack_start != child->stack_start)) return false;
      if (child) {
        const Descriptor memory = Descriptor::open(proc_path(tid, "mem"), O_RDONLY);
        if (!memory) return false;
        read(memory, Address(), pages_mapped_by(each));
      }
      if (stat->has_called_exec) return true;
      child = stat;
    }
    return false;
  }

 private:
  RangeSet pages_mapped_by(Pid pid) const {
    const Residency residency(pid);
    std::vector<AddressRange> pages;
    for (const MappingUsage& entry : residency.read_usage()) {
      if (entry.is_shared_memory && entry.mapping.inode == mapping_.inode &&
          entry.mapping.range.overlaps(mapping_.range))
        residency.find_occupied(entry, pages, {});
    }
    return RangeSet(std::move(pages));
  }

  // `file_start` is the address that the file's first byte stands for.
  void read(const Descriptor& file, Address file_start, const RangeSet& present) {
    constexpr std::uint64_t piece = 256 << 10;
    Bytes bytes;
    const auto read_part = [&](AddressRange part) {
      for (Address from = part.start; from < part.end; from = from + piece) {
        bytes.resize(std::min(piece, part.end - from));
        const ssize_t count =
            pread(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(from - file_start));
        if (count > 0) visit_(from, ByteView(bytes).first(count));
      }
    };
    for (const AddressRange range : present.ranges()) unread_.for_each_part_of(range, read_part);
    unread_ = unread_.without(present);
  }

  const Mapping& mapping_;
  RangeSet unread_;
  const std::function<void(Address, ByteView)>& visit_;
};

}  // namespace

std::uint64_t read_unmapped_pages(const Process& process, const MappingUsage& mapping,
                                  const RangeSet& occupied,
                                  const std::function<void(Address, ByteView)>& visit) {
  UnmappedPages pages(mapping.mapping, occupied, visit);
  const auto stat = TaskStat::read(leader_of(process.pid()));
  if (pages.unread_bytes() == 0 || !stat || (stat->has_called_exec && mapping.swapped == 0))
    return 0;
  if (const Descriptor file = process.open_mapped_file(mapping.mapping)) {
    pages.read_from_file(file);
    return 0;
  }
  return pages.read_from_ancestors(process.pid()) ? mapping.swapped : pages.unread_bytes();
}

}  // namespace heapspy
