#include "scan/scan.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <tuple>

#include "scan/confirmation.h"
#include "scan/hidden_pointers.h"
#include "scan/path_finder.h"
#include "scan/python_garbage.h"

namespace heapspy {
namespace {

using Cell = BlockIndex::Cell;
using Shape = std::pair<std::uint64_t, Address>;  // A block's usable size and vtable.

constexpr std::size_t paths_compared = 5;
constexpr std::size_t leaders_looked_up = 64;

// A few of many cells, chosen by a hash so that the order in which they come does not matter.
class Examples {
 public:
  void offer(Cell cell, std::size_t most) {
    const auto rank = [](Cell each) { return each * 0x9e3779b1U; };
    if (cells_.size() == most && rank(cell) > rank(cells_.back())) return;
    cells_.insert(std::ranges::upper_bound(cells_, rank(cell), {}, rank), cell);
    if (cells_.size() > most) cells_.pop_back();
  }
  std::span<const Cell> cells() const { return cells_; }

 private:
  std::vector<Cell> cells_;
};

// A running process may have moved a large block since its map was read. It may also be caught
// resizing its heap, and lose its processor just then.
Heap walk_with_patience(ProcessImage& image, std::span<const TrackedBlock> tracked,
                        const ScanProgress& progress) {
  constexpr int most_maps = 8;
  constexpr int most_walks = 3;
  for (int maps = 1, walks = 0;; ++maps) {
    if (image.is_running) image.refresh();
    Heap heap = find_heap(image);
    if (heap.is_map_stale() && maps < most_maps) continue;
    heap = walk_heap(std::move(heap), tracked, progress);
    if (heap.is_complete || heap.parts.empty() || !image.is_running || ++walks == most_walks)
      return heap;
  }
}

class Scan {
 public:
  Scan(ProcessImage& image, const ScanRequest& request, const ScanProgress& progress)
      : image_(image),
        request_(request),
        progress_(progress),
        sleep_mark_(image.is_running ? image.sleep_mark() : std::nullopt),
        heap_(with_python_objects(walk())),
        reachability_(image, heap_, progress),
        types_(image, heap_.python.get()),
        sites_(request.site_count) {}

  ScannedHeap run() && {
    for (const Heap::Part& part : heap_.parts) {
      if (part.walker->layout().is_refused) {
        result_.refused_allocator = part.kind.allocator;
      } else if (!part.kind.stands_before_malloc) {
        result_.walked_allocators.push_back(part.kind.allocator);
      }
    }
    result_.is_complete =
        heap_.is_complete && !heap_.is_map_stale() && result_.refused_allocator.empty();
    result_.was_stopped = !image_.is_running;
    result_.is_heap_low =
        word_size == 8 && heap_.walked.bytes_in({Address(), Address(UINT32_MAX)}) > 0;
    set_aside_abandoned();
    const auto sort_out = heap_.python ? [this] { sort_out_garbage(); } : std::function<void()>();
    std::uint64_t fewest_alike = 1;
    if (image_.is_running) {
      fewest_alike = confirm_losses(image_, heap_, reachability_, {sleep_mark_, request_.patience},
                                    progress_, sort_out);
      drop_freed_blocks();
    } else if (sort_out) {
      sort_out();
    }
    const std::uint64_t unread = follow_hidden_pointers(image_, heap_, reachability_, progress_);
    if (unread > 0 && !request_.has_inherited_blocks) doubt_older_blocks(unread);
    reachability_.mark_lost();
    if (fewest_alike > 1) doubt_rare_losses(fewest_alike);
    result_.sites.resize(request_.site_count);
    group_lost_blocks();
    count_shared_bytes();
    for (const TrackedBlock& block : request_.tracked) judge(block);
    for (const Address block : request_.asked_about) answer_about(block);
    correct_pinned_bytes();
    find_paths();
    link_lost_sites();
    find_older_losses();
    keep_largest_groups();
    return {std::move(result_), std::move(heap_)};
  }

 private:
  struct SiteDetails {
    Examples reached;
    Examples lost_directly;
    Examples lost_indirectly;
    double unchecked_bytes = 0;
    std::map<std::uint64_t, double> lost_blocks_by_size;
    double variance = 0;                             // Of its lost blocks.
    std::map<std::uint64_t, double> pinned_by_size;  // Of the blocks that pin.
  };

  // The holes before the blocks of one size.
  struct Pinning {
    double estimate = 0;
    double variance = 0;
    double count = 0;
  };

  Heap walk() {
    Heap heap = walk_with_patience(image_, request_.tracked, progress_);
    result_.walk_time = request_.age.elapsed();
    result_.census = take_census(image_, heap);
    request_.on_census(result_.census);
    return heap;
  }

  Heap with_python_objects(Heap heap) {
    if (!image_.python) return heap;
    Notice notice{NoticeKind::no_python_objects, image_.python->name};
    heap.python = PythonObjects::find(image_, heap.index, progress_, notice.cause);
    if (!heap.python) result_.notices.push_back(std::move(notice));
    return heap;
  }

  void set_aside_abandoned() {
    const auto [bytes, blocks] =
        request_.python_shutdown.mark_abandoned(image_, heap_, reachability_);
    if (blocks > 0)
      result_.notices.push_back(
          {.kind = NoticeKind::abandoned_by_python, .count = blocks, .bytes = bytes});
  }

  void sort_out_garbage() {
    const auto [bytes, objects] = mark_python_garbage(image_, heap_, progress_);
    if (objects > 0)
      result_.notices.push_back(
          {.kind = NoticeKind::uncollected_cycles, .count = objects, .bytes = bytes});
  }

  // Shared pages that the process has not mapped were written before the watch began, and so cannot
  // point to a block that it has sampled.
  void doubt_older_blocks(std::uint64_t unread_bytes) {
    std::vector<bool> is_sampled(heap_.index.size());
    for (const TrackedBlock& block : request_.tracked) {
      if (const auto place = heap_.index.find(block.address)) is_sampled[place->cell] = true;
    }
    std::vector<Cell> older;
    for (Cell cell = 0; cell < heap_.index.size(); ++cell) {
      if (heap_.index.state(cell) == CellState::unreached && !is_sampled[cell])
        older.push_back(cell);
    }
    if (older.empty()) return;
    reachability_.spread_state(older, CellState::unchecked);
    result_.notices.push_back({.kind = NoticeKind::unread_shared_memory, .bytes = unread_bytes});
  }

  // What a lost block leads to stands or falls with it, so only the leaders are counted.
  void doubt_rare_losses(std::uint64_t fewest_alike) {
    BlockIndex& index = heap_.index;
    absl::flat_hash_map<std::uint64_t, std::uint64_t> leaders;
    index.for_each([&](Cell cell, AddressRange contents) {
      if (index.state(cell) == CellState::lost_directly) ++leaders[contents.size()];
    });
    std::vector<Cell> rare;
    for (Cell cell = 0; cell < index.size(); ++cell) {
      if (is_lost(index.state(cell)) &&
          leaders[index.contents(reachability_.leader_of(cell)).size()] < fewest_alike)
        rare.push_back(cell);
    }
    for (const Cell cell : rare) index.set_state(cell, CellState::unchecked);
  }

  // Where no walker knows the heap, only the watch can tell that a block has been freed.
  void drop_freed_blocks() {
    freed_ = request_.freed_since();
    std::vector<Cell> cells;
    for (const Address address : freed_) {
      const auto cell = heap_.index.block_at(address);
      if (cell && !heap_.walked.contains(address)) cells.push_back(*cell);
    }
    reachability_.spread_state(cells, CellState::in_flux);
  }

  const BlockType& type_of(Cell cell, Address start) {
    return request_.python_shutdown.as_before(types_.of_block(cell, start));
  }

  Shape shape_of(Cell cell) {
    const AddressRange contents = heap_.index.contents(cell);
    return {contents.size(), type_of(cell, contents.start).vtable};
  }

  void group_lost_blocks() {
    constexpr std::uint64_t sample_size = 32;
    constexpr std::uint64_t blocks_between_reports = 1 << 14;
    heap_.index.for_each([&](Cell cell, AddressRange contents) {
      const CellState state = heap_.index.state(cell);
      if (state < CellState::unchecked || !heap_.walked.contains(contents.start)) return;
      if (state == CellState::unchecked) {
        result_.unchecked_bytes += contents.size();
        ++result_.unchecked_blocks;
        return;
      }
      const bool is_indirect = state == CellState::lost_indirectly;
      result_.lost_bytes += contents.size();
      result_.lost_by_class[size_class_of(contents.size())] += contents.size();
      result_.indirectly_lost_bytes += is_indirect ? contents.size() : 0;
      if (++result_.lost_blocks % blocks_between_reports == 0)
        progress_("sorting lost blocks", static_cast<double>(cell) / heap_.index.size());
      const bool is_touched = image_.occupied.contains(contents.start);
      const BlockType& type = type_of(cell, contents.start);
      LostGroup& group = groups_[{contents.size(), type.vtable}];
      group.indirect_blocks += is_indirect ? 1 : 0;
      if (group.blocks++ != 0) return;
      group.size = contents.size();
      group.type = type;
      if (request_.wants_contents && is_touched)
        group.sample = image_.read_bytes(contents.start, std::min(contents.size(), sample_size));
    });
  }

  void count_shared_bytes() {
    heap_.sharing = image_.read_fork_sharing();
    if (heap_.sharing.others_share == 0) return;
    heap_.index.for_each([&](Cell cell, AddressRange contents) {
      const CellState state = heap_.index.state(cell);
      if (!is_block(state) || !heap_.walked.contains(contents.start)) return;
      const double of_others = heap_.sharing.others_part(contents);
      result_.others_bytes += of_others;
      result_.others_lost_bytes += is_lost(state) ? of_others : 0;
    });
  }

  void answer_about(Address block) {
    const auto place = heap_.index.find(block);
    const CellState state = place ? heap_.index.state(place->cell) : CellState::outside;
    if (is_lost(state)) result_.lost_of_asked.push_back(block);
    if (state == CellState::reached) result_.reached_of_asked.push_back(block);
  }

  void judge(const TrackedBlock& block) {
    const auto place = heap_.index.find(block.address);
    const CellState state = place ? heap_.index.state(place->cell) : CellState::outside;
    const bool is_freed = std::ranges::binary_search(freed_, block.address);
    SiteFate& fate = result_.sites.at(block.site);
    SiteDetails& details = sites_[block.site];
    const double bytes = static_cast<double>(std::max<std::uint64_t>(block.size, 1)) * block.weight;
    if (state == CellState::unchecked) details.unchecked_bytes += bytes;
    if (!is_freed && (!is_block(state) || state == CellState::unchecked)) return;
    fate.checked_bytes += bytes;
    fate.freed_bytes += is_freed ? bytes : 0;
    if (is_freed) return;  // Another block may have its address by now.
    if (heap_.python && (*heap_.python)[place->cell].is_spare) {
      fate.spare_bytes += bytes;
      ++fate.spare_samples;
      return;
    }
    if (block.size >= 2 * page_size) {
      const std::uint64_t resident =
          image_.occupied.bytes_in({block.address, block.address + block.size});
      fate.untouched_bytes += static_cast<double>(block.size - resident) * block.weight;
    }
    if (const double pinned = place->is_start ? hole_before(place->cell) : 0; pinned > 0) {
      const std::uint64_t size = heap_.index.contents(place->cell).size();
      details.pinned_by_size[size] += pinned * block.weight;
      pinning_[size].estimate += pinned * block.weight;
      pinning_[size].variance += pinned * pinned * block.weight * (block.weight - 1);
    }
    if (state == CellState::reached &&
        !request_.is_slot(block, heap_.index.contents(place->cell).size()))
      details.reached.offer(place->cell, paths_compared);
    if (state == CellState::uncollected) fate.uncollected_bytes += bytes;
    if (!is_lost(state)) return;
    const bool is_indirect = state == CellState::lost_indirectly;
    fate.lost_bytes += bytes;
    fate.lost_blocks += block.weight;
    fate.indirectly_lost_bytes += is_indirect ? bytes : 0;
    details.variance += block.weight * (block.weight - 1);
    details.lost_blocks_by_size[heap_.index.contents(place->cell).size()] += block.weight;
    (is_indirect ? details.lost_indirectly : details.lost_directly)
        .offer(place->cell, leaders_looked_up);
  }

  // Its resident bytes.
  double hole_before(Cell cell) const {
    return cell > 0 && heap_.index.state(cell - 1) == CellState::free
               ? static_cast<double>(image_.occupied.bytes_in(heap_.index.contents(cell - 1)))
               : 0;
  }

  // The holes are counted exactly, and the samples say only whose blocks pin them. What goes beyond
  // their chance is the doing of older blocks.
  void correct_pinned_bytes() {
    if (pinning_.empty()) return;
    heap_.index.for_each([&](Cell cell, AddressRange contents) {
      const auto found = pinning_.find(contents.size());
      if (found != pinning_.end() && is_block(heap_.index.state(cell)))
        found->second.count += hole_before(cell);
    });
    for (std::size_t site = 0; site < sites_.size(); ++site) {
      for (const auto& [size, bytes] : sites_[site].pinned_by_size) {
        const auto [estimate, variance, count] = pinning_.at(size);
        const bool is_chance = count <= estimate + 4 * std::sqrt(variance);
        result_.sites[site].pinned_bytes += is_chance ? bytes * count / estimate : bytes;
      }
    }
  }

  void find_paths() {
    PathFinder paths(heap_.index, reachability_, types_);
    for (const std::uint32_t site : request_.sites_to_explain) {
      const std::span<const Cell> cells = sites_.at(site).reached.cells();
      // Where most of a site's blocks may be lost, what holds the others says nothing of them.
      if (!cells.empty() && sites_[site].unchecked_bytes <= result_.sites[site].checked_bytes)
        result_.sites[site].held_by = paths.typical_path(cells);
      progress_("finding what holds the blocks", 1);
    }
    const RangeSet records(heap_.records);
    for (const Address address : request_.places_to_explain) {
      Occupant& occupant = result_.occupants.emplace_back(Occupant{address});
      const auto place = heap_.index.find(address);
      const CellState state = place ? heap_.index.state(place->cell) : CellState::outside;
      // The allocator's records grow with its blocks, and are no leak of their own.
      occupant.is_free =
          !is_block(state) && (heap_.walked.contains(address) || records.contains(address));
      if (is_block(state)) occupant.block_size = heap_.index.contents(place->cell).size();
      if (state == CellState::reached) occupant.held_by = paths.typical_path({&place->cell, 1});
      if (image_.globals.contains(address))
        occupant.held_by = HoldingPath{.root = RootKind::global, .address = address};
    }
  }

  // The block that leads was probably not sampled. Then the site is told by its size, if only one
  // has lost blocks of that size directly.
  void link_lost_sites() {
    absl::flat_hash_map<Cell, std::optional<std::uint32_t>> site_of_leader;
    std::map<std::uint64_t, std::set<std::uint32_t>> sites_by_size;
    for (std::uint32_t site = 0; site < sites_.size(); ++site) {
      for (const Cell cell : sites_[site].lost_indirectly.cells())
        site_of_leader[reachability_.leader_of(cell)];
      for (const Cell cell : sites_[site].lost_directly.cells())
        sites_by_size[heap_.index.contents(cell).size()].insert(site);
    }
    if (site_of_leader.empty()) return;
    for (const TrackedBlock& block : request_.tracked) {
      const auto cell = heap_.index.block_at(block.address);
      if (cell && site_of_leader.contains(*cell)) site_of_leader[*cell] = block.site;
    }
    for (std::uint32_t site = 0; site < sites_.size(); ++site) {
      SiteFate& fate = result_.sites[site];
      // In a cycle of two, either may lead.
      if (fate.indirectly_lost_bytes <= fate.lost_bytes / 4) continue;
      for (const Cell cell : sites_[site].lost_indirectly.cells()) {
        const Cell leader = reachability_.leader_of(cell);
        const std::uint64_t size = heap_.index.contents(leader).size();
        const std::set<std::uint32_t>& alike = sites_by_size[size];
        if (site_of_leader[leader] == site) continue;
        if (!sites_[site].lost_blocks_by_size.contains(size)) fate.head_size = size;
        if (site_of_leader[leader]) {
          fate.lost_through = site_of_leader[leader];
        } else if (!fate.lost_through && alike.size() == 1 &&
                   !sites_[site].lost_blocks_by_size.contains(size)) {
          fate.lost_through = *alike.begin();
        }
      }
    }
  }

  // Each group goes to the site that has lost the most blocks like it.
  void find_older_losses() {
    struct Accounted {
      double blocks = 0;
      double variance = 0;
      std::pair<double, std::uint32_t> best_site;
    };
    std::map<Shape, Accounted> accounted;
    for (std::uint32_t site = 0; site < sites_.size(); ++site) {
      const SiteDetails& details = sites_[site];
      if (details.lost_blocks_by_size.empty()) continue;
      const Examples& examples =
          details.lost_directly.cells().empty() ? details.lost_indirectly : details.lost_directly;
      const Address vtable = shape_of(examples.cells().front()).second;
      for (const auto& [size, blocks] : details.lost_blocks_by_size) {
        Accounted& entry = accounted[{size, vtable}];
        entry.blocks += blocks;
        entry.variance += details.variance;
        entry.best_site = std::max(entry.best_site, {blocks, site});
      }
    }
    for (const auto& [shape, entry] : accounted) {
      const auto group = groups_.find(shape);
      const double older =
          group != groups_.end() ? static_cast<double>(group->second.blocks) - entry.blocks : 0;
      if (older < 1 + 3 * std::sqrt(entry.variance)) continue;
      SiteFate& fate = result_.sites[entry.best_site.second];
      fate.older_lost_blocks += older;
      fate.older_lost_bytes += older * static_cast<double>(shape.first);
    }
  }

  void keep_largest_groups() {
    constexpr std::size_t most_groups = 100;
    std::vector<LostGroup>& kept = result_.lost_groups;
    for (auto& [shape, group] : groups_) kept.push_back(std::move(group));
    std::ranges::sort(kept, std::greater(), [](const LostGroup& group) {
      return std::tuple(group.size * group.blocks, group.size, group.type.vtable);
    });
    kept.resize(std::min(kept.size(), most_groups));
  }

  ProcessImage& image_;
  const ScanRequest& request_;
  const ScanProgress& progress_;
  ScanResult result_;
  const std::optional<std::uint64_t> sleep_mark_;
  Heap heap_;
  Reachability reachability_;
  BlockTypes types_;
  std::vector<SiteDetails> sites_;
  std::vector<Address> freed_;
  absl::flat_hash_map<Shape, LostGroup> groups_;
  absl::flat_hash_map<std::uint64_t, Pinning> pinning_;
};

}  // namespace

ScannedHeap scan_heap(ProcessImage& image, const ScanRequest& request,
                      const ScanProgress& progress) {
  return Scan(image, request, progress).run();
}

std::optional<HeapCensus> count_heap(ProcessImage& image, const ScanProgress& progress) {
  const Heap heap = walk_with_patience(image, {}, progress);
  return heap.is_complete && !heap.is_map_stale() ? std::optional(take_census(image, heap))
                                                  : std::nullopt;
}

}  // namespace heapspy
