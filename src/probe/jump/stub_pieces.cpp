#include "probe/jump/stub_pieces.h"

#include <algorithm>

#include "attach/remote_calls.h"
#include "base_arch/registers.h"
#include "probe/stub/layout.h"
#include "probe_arch/displaced_code.h"

namespace heapspy {
namespace {

using stub::Header;

bool is_ours(const Mapping& mapping) {
  return mapping.path == RemoteCalls::memory_file_path;
}

// Whatever the header says, nothing of the target's own may be unmapped.
bool covers_only_ours(AddressRange range, const MemoryMap& map) {
  const Address private_page = range.start + offsetof(stub::Region, own);
  Address next = range.start;
  while (next < range.end) {
    const Mapping* const mapping = find_mapping(map, next);
    if (mapping == nullptr) return false;
    if (!is_ours(*mapping) &&
        mapping->range != AddressRange{private_page, private_page + stub::largest_page}) {
      return false;
    }
    next = mapping->range.end;
  }
  return range.start < range.end && range.size() % page_size == 0;
}

std::optional<StubPiece> read_piece(const MemoryReader& memory, Address start) {
  const auto header = memory.read<Header>(start);
  if (!header) return std::nullopt;
  StubPiece piece;
  if (header->magic == Header::swap_island_magic) {
    piece.swaps = memory.read<stub::Swaps>(start + sizeof(Header));
    if (!piece.swaps || piece.swaps->count > piece.swaps->swaps.size()) return std::nullopt;
  } else if (header->magic != Header::region_magic && header->magic != Header::island_magic) {
    return std::nullopt;
  }
  piece.range = {start, start + header->size};
  piece.kind =
      header->magic == Header::region_magic ? StubPiece::Kind::region : StubPiece::Kind::island;
  if (piece.is_region()) {
    const auto own = memory.read<stub::Private>(start + offsetof(stub::Region, own));
    const auto owner = static_cast<int>(header->owner & stub::owner_id_mask);
    if (owner != 0 && own && own->claimed != 0) piece.watcher = owner;
    piece.is_inherited_from_live_watch = owner != 0 && !piece.watcher;
    return piece;
  }
  const std::size_t count = std::min<std::size_t>(header->patch_count, header->patches.size());
  for (const Header::Patch& patch : std::span(header->patches).first(count)) {
    if (patch.length > patch.original.size()) continue;
    piece.patches.push_back(
        {Address(patch.address), {patch.original.begin(), patch.original.begin() + patch.length}});
  }
  return piece;
}

}  // namespace

bool StubPiece::is_applied(const MemoryReader& memory, const Patch& patch) const {
  const auto target = target_of_jump(memory.read_bytes(patch.address, jump_length), patch.address);
  return target && range.contains(*target);
}

std::vector<StubPiece> find_stub_pieces(const MemoryReader& memory, const MemoryMap& map) {
  std::vector<StubPiece> pieces;
  Address next;
  for (const Mapping& mapping : map) {
    if (!is_ours(mapping)) continue;
    // The kernel merges neighbouring islands into one mapping, and a region is several.
    for (next = std::max(next, mapping.range.start); next < mapping.range.end;) {
      auto piece = read_piece(memory, next);
      if (!piece || !covers_only_ours(piece->range, map))
        piece.emplace().range = {next, mapping.range.end};
      piece->inode = mapping.inode;
      next = piece->range.end;
      // A heapspy that is watching some process has its region mapped too, with no private page.
      const bool is_a_watchers =
          piece->is_inherited_from_live_watch &&
          mapping.range.contains(piece->range.start + offsetof(stub::Region, own));
      if (!is_a_watchers) pieces.push_back(std::move(*piece));
    }
  }
  std::ranges::stable_sort(pieces, {}, &StubPiece::kind);
  return pieces;
}

}  // namespace heapspy
