#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/notice.h"
#include "base/scan_result.h"

namespace heapspy {

// What is in a heap and who holds it, by name. Sizes are usable sizes. docs/report.schema.json
// explains the fields that reports have.

struct TypeCount {
  std::string name;
  std::uint64_t blocks = 0;
  std::uint64_t bytes = 0;
  std::optional<bool> inferred;
};

struct UntypedCount {
  std::uint64_t size = 0;  // Their mean.
  bool text = false;
  std::uint64_t blocks = 0;
  std::uint64_t bytes = 0;
  std::optional<std::string> likely_site;
  std::optional<std::uint32_t> site;  // The same in the ledger. Reports do not have it.
  std::optional<std::uint64_t> stride;
};

// A field that points to some of a collection's elements, and does not hold them.
struct HolderUser {
  std::string path;
  std::uint64_t entries = 0;
};

// A place in one scan's whole tree of paths. Reports do not have it.
enum class BranchId : std::uint32_t { whole_heap };

// An element of a collection, or a block, with all that hangs from it.
struct HolderElement {
  std::string address;  // In hexadecimal.
  std::string type;
  std::uint64_t retained_bytes = 0;
  std::optional<std::string> key;
  std::optional<std::string> path;  // In a list whose items may differ in it.
  std::optional<std::string> shared_with;
};

// A path, with all that lies below it.
struct HolderPart {
  std::string path;
  std::string type;
  std::uint64_t blocks = 0;
  std::uint64_t bytes = 0;
  bool certain = false;
  std::uint32_t depth = 0;  // How many of the parts before it in its list it lies within.
  std::optional<std::string> address;
  BranchId id{};
};

struct Holder {
  std::string path;
  std::string type;
  std::uint64_t blocks = 0;
  std::uint64_t retained_bytes = 0;
  bool certain = false;
  std::optional<std::uint64_t> reachable_bytes;
  std::optional<std::uint64_t> entries;
  std::optional<std::uint64_t> shared_bytes;
  std::optional<std::string> shared_with;
  std::vector<std::string> contents;
  bool named = false;
  std::optional<std::string> element_type;
  std::vector<HolderUser> used_by;
  std::optional<std::uint32_t> branch;
  // These three are for a holder that has been opened.
  std::optional<std::vector<HolderElement>> largest;
  std::optional<std::vector<HolderPart>> parts;
  std::optional<std::vector<TypeCount>> types;
  std::optional<std::uint64_t> proportional_bytes;

  // With what it shares, each byte being counted for one holder only.
  std::uint64_t bytes() const { return retained_bytes + shared_bytes.value_or(0); }
};

// A place in the tree of paths. Its parent comes before it.
struct HolderBranch {
  std::optional<std::uint32_t> parent;
  std::string name;
  std::string type;
  std::uint64_t blocks = 0;  // These two leave out what its children have.
  std::uint64_t bytes = 0;
  std::optional<std::string> path;
  std::optional<std::string> id;
  // These three are for a global that has no symbol.
  std::optional<std::string> module;
  std::optional<std::string> build_id;
  std::optional<std::uint64_t> address;
  std::optional<std::uint64_t> proportional_bytes;
};

// A field beyond which types are not known.
struct OpaqueField {
  std::string field;
  std::string type;
  std::uint64_t bytes = 0;
};

struct LostCycle {
  std::vector<std::string> fields;
};

// The same in every scan of one process: a hash of the root and the fields that lead to a holder.
enum class HolderId : std::uint64_t { none };

// How a holder has changed since the first count of a watch.
struct HolderGrowth {
  std::int64_t bytes = 0;
  std::uint64_t block_size = 0;  // Of the blocks that make up most of that.
  bool is_certain = false;       // Declared pointers lead to nearly all of it.
};

// Who holds a site's blocks, or one block.
struct SiteHolder {
  std::string path;  // Empty if no variable with a name does.
  std::string type;
  bool is_typed = false;    // Types lead all the way there.
  std::uint32_t depth = 0;  // Of the blocks below it. 0 for a container's own.
  RootKind root = RootKind::other;
  std::string variable;
  std::vector<std::string> cycle;  // Instead, for lost blocks.
  bool is_python = false;          // The path is one of Python's names.
  // Most of its bytes are of a kind that Python keeps a free list of, so another line may keep
  // them.
  bool is_recycled = false;
  bool is_dict_keys = false;     // Of those kinds, mostly that.
  bool is_internal = false;      // The interpreter keeps them, for a function, class or module.
  std::uint32_t pool_calls = 0;  // See Report::Site.
  HolderId id = HolderId::none;
  bool is_garbage = false;  // They are in cycles that await Python's collector.
  std::string block_type;   // Of the blocks themselves.
  std::optional<HolderGrowth> growth;
};

// What is on the pages that a process has copied. Bytes are those that lie on such pages.
struct CopiedContents {
  std::vector<TypeCount> holders;  // The largest first, as are the types.
  std::vector<TypeCount> types;
  // What has written to Python's objects.
  bool by_reference_counts = false;
  bool by_collector = false;
};

struct Holdings {
  std::uint64_t typed_bytes = 0;
  std::vector<TypeCount> types;
  std::vector<UntypedCount> untyped;
  std::vector<TypeCount> labels;
  std::vector<Holder> holders;
  std::vector<HolderBranch> tree;
  std::vector<OpaqueField> opaque_fields;
  std::vector<LostCycle> cycles;
  std::map<std::uint32_t, SiteHolder> sites;
  std::vector<SiteHolder> places;  // As ScanResult::occupants.
  std::vector<SiteHolder> grown;   // Those that have grown the most, with samples or without.
  // The module whose debug file would give the most.
  std::string untyped_module;
  std::string untyped_build_id;
  std::vector<Notice> notices;
  bool has_holders = false;  // Or there is only a census.
  std::optional<CopiedContents> copied;
  std::uint64_t others_bytes = 0;  // Where older recordings have ScanResult::others_bytes.
};

// The proportional bytes, of some that lie on shared pages. Empty if they are all the process's
// own.
inline std::optional<std::uint64_t> own_part(std::uint64_t bytes, double of_others) {
  if (!(of_others >= 1)) return std::nullopt;
  return static_cast<std::uint64_t>(std::max(static_cast<double>(bytes) - of_others, 0.0));
}

}  // namespace heapspy
