#include "inspect/inspection.h"

#include <algorithm>

#include "inspect/largest.h"
#include "inspect/lookup.h"

namespace heapspy {
namespace {

// A browser's list. Nobody scrolls further.
constexpr std::size_t most_rows = 1000;

// Counts blocks by the name of their type, as the scan's census does.
class TypeTally {
 public:
  TypeTally(const HeapGraph& graph, const HeldBlocks& blocks) : graph_(graph), blocks_(blocks) {}

  void count(Node cell, std::uint64_t size) {
    const std::size_t kind = raw(graph_[cell].kind);
    if (kind >= by_kind_.size()) by_kind_.resize(kind + 1);
    by_kind_[kind].blocks += graph_.kind_of(cell).is_part ? 0 : 1;
    by_kind_[kind].bytes += size;
    by_kind_[kind].inferred_bytes += graph_[cell].is_inferred ? size : 0;
  }

  std::vector<TypeCount> largest_first() const {
    std::map<std::string, Count> by_name;
    for (std::uint32_t kind = 0; kind < by_kind_.size(); ++kind) {
      if (by_kind_[kind].bytes == 0) continue;
      Count& sum = by_name[blocks_.type_name(BlockKind{kind})];
      sum.blocks += by_kind_[kind].blocks;
      sum.bytes += by_kind_[kind].bytes;
      sum.inferred_bytes += by_kind_[kind].inferred_bytes;
    }
    std::vector<TypeCount> types;
    types.reserve(by_name.size());
    for (const auto& [name, sum] : by_name)
      types.push_back({name, sum.blocks, sum.bytes, sum.inferred_bytes > sum.bytes / 50});
    std::ranges::stable_sort(types, std::greater(), &TypeCount::bytes);
    return types;
  }

  // By kind.
  std::vector<bool> kinds_named(const std::string& name) const {
    std::vector<bool> is_named(by_kind_.size());
    for (std::uint32_t kind = 0; kind < by_kind_.size(); ++kind)
      is_named[kind] = by_kind_[kind].bytes > 0 && blocks_.type_name(BlockKind{kind}) == name;
    return is_named;
  }

 private:
  struct Count {
    std::uint64_t blocks = 0;
    std::uint64_t bytes = 0;
    std::uint64_t inferred_bytes = 0;
  };

  const HeapGraph& graph_;
  const HeldBlocks& blocks_;
  std::vector<Count> by_kind_;
};

}  // namespace

Inspection::Inspection(std::unique_ptr<HeapModel> model, std::vector<Holder> holders,
                       const ProcessImage& image, Options options, const ScanProgress& progress)
    : model_(std::move(model)),
      holders_(std::move(holders)),
      image_(image),
      options_(options),
      progress_(progress),
      reader_(std::make_unique<ElementReader>(image, *model_, blocks_, progress)) {}

void Inspection::stop_reading() {
  remembered_ = read_elements(std::nullopt);
  reader_.reset();
}

std::vector<BranchId> Inspection::find(std::string_view path) const {
  std::vector<BranchId> branches;
  for (const Id id : look_up_path(tree_, path)) branches.push_back(BranchId{id});
  return branches;
}

std::vector<HolderPart> Inspection::holders() const {
  std::vector<Accumulation::Point> points = Accumulation(graph_, tree_).holders();
  points.resize(std::min(points.size(), most_rows));
  std::vector<HolderPart> parts;
  for (const Accumulation::Point& point : points) {
    HolderPart& part = parts.emplace_back(as_part(point.branch));
    part.bytes = point.bytes;
    for (const Id child : point.apart) part.blocks -= tree_[child].blocks;
  }
  return parts;
}

PathTree::Id Inspection::holder_of(Node node) const {
  const Id holder = model_->summary.holding_branch(tree_.branch_of(node));
  return holder != PathTree::top ? holder : tree_.branch_of(node);
}

HolderPart Inspection::as_part(Id id) const {
  Holder holder = model_->summary.describe(id);
  return {.path = std::move(holder.path),
          .type = std::move(holder.type),
          .blocks = tree_[id].blocks,
          .bytes = tree_[id].bytes,
          .certain = holder.certain,
          .id = BranchId{id}};
}

Holder Inspection::open(BranchId branch) const {
  const Id id = raw(branch);
  Holder holder =
      id != PathTree::top
          ? model_->summary.describe(id)
          : Holder{.blocks = tree_[id].blocks, .retained_bytes = tree_[id].bytes, .certain = true};
  // The report has measured how far a guess may reach, and has samples of text.
  const auto listed = std::ranges::find_if(holders_, [&](const Holder& each) {
    return each.path == holder.path && each.bytes() == holder.bytes();
  });
  if (listed != holders_.end()) holder = *listed;

  std::vector<bool> is_inside(tree_.size());
  is_inside[id] = true;
  for (Id each = 1; each < tree_.size(); ++each)
    is_inside[each] = is_inside[each] || is_inside[tree_[each].parent];
  add_parts(id, id != PathTree::top ? tree_[id].bytes / 100 : UINT64_MAX, 0,
            holder.parts.emplace());
  holder.types = count_types(is_inside);
  holder.largest =
      id != PathTree::top ? largest_of(id, holder, is_inside) : std::vector<HolderElement>();
  if (tree_[id].bytes == 0) open_as_sharer(holder);
  return holder;
}

// What two holders share is all counted for one of them, yet a report names both.
void Inspection::open_as_sharer(Holder& holder) const {
  const auto other = std::ranges::find(holders_, holder.path, &Holder::shared_with);
  if (other == holders_.end() || other->bytes() == 0) return;
  holder.shared_bytes = other->shared_bytes;
  holder.shared_with = other->path;
  holder.certain = other->certain;
  if (other->shared_bytes < other->retained_bytes) return;
  holder.entries = other->entries;
  holder.element_type = other->element_type;
  holder.largest = open(find(other->path).front()).largest;
}

// All its own parts, and of theirs those that are not too small. A step that only leads on, as
// "[]" does to an element's fields, is no part.
void Inspection::add_parts(Id id, std::uint64_t smallest, std::uint32_t depth,
                           std::vector<HolderPart>& parts) const {
  std::vector<Id> found;
  for (std::vector<Id> waiting = tree_[id].children; !waiting.empty();) {
    const PathTree::Branch& branch = tree_[waiting.back()];
    const bool leads_on =
        branch.own_bytes == 0 && branch.entries == 0 &&
        (branch.step.kind == RouteStep::Kind::element || branch.children.size() == 1);
    if (!leads_on && branch.bytes > (depth > 0 ? smallest : 0)) found.push_back(waiting.back());
    waiting.pop_back();
    if (leads_on) waiting.insert(waiting.end(), branch.children.begin(), branch.children.end());
  }
  std::ranges::stable_sort(found, std::greater(), [&](Id each) { return tree_[each].bytes; });
  found.resize(std::min(found.size(), most_rows));
  for (const Id each : found) {
    parts.emplace_back(as_part(each)).depth = depth;
    if (tree_[each].bytes > smallest) add_parts(each, smallest, depth + 1, parts);
  }
}

// The whole heap has its lost blocks too.
std::vector<TypeCount> Inspection::count_types(const std::vector<bool>& is_inside) const {
  TypeTally tally(graph_, blocks_);
  index_.for_each([&](Node cell, AddressRange contents) {
    const Id branch = tree_.branch_of(cell);
    if (is_block(index_.state(cell)) && is_inside[branch != absent ? branch : PathTree::top])
      tally.count(cell, contents.size());
  });
  std::vector<TypeCount> types = tally.largest_first();
  types.resize(std::min(types.size(), most_rows));
  return types;
}

// The first that it has of: the objects in a container that is not a standard one, the members of
// a linked list or tree, the entries of a container or an array, the members of lists that an array
// starts, and the outermost of its blocks.
std::vector<HolderElement> Inspection::largest_of(Id id, const Holder& holder,
                                                  const std::vector<bool>& is_inside) const {
  const auto largest_blocks = [&](const auto& is_wanted) {
    Largest<Sized> largest(most_listed);
    for (Node cell = 0; cell < index_.size(); ++cell) {
      const Id branch = tree_.branch_of(cell);
      if (branch != absent && is_inside[branch] && largest.wants(blocks_.element_bytes(cell)) &&
          is_wanted(cell, branch))
        largest.offer({cell, blocks_.element_bytes(cell)});
    }
    return describe(std::move(largest).sorted(), false);
  };
  const auto elements_of = [&](Id collection) {
    const LargestElements read = reader_ ? read_elements(collection) : LargestElements();
    const auto& largest = (reader_ ? read : remembered_).largest;
    const auto found = largest.find(collection);
    return found != largest.end() ? found->second : std::vector<HolderElement>();
  };
  const RouteStep& step = tree_[id].step;
  std::vector<HolderElement> found;
  if (holder.element_type && (tree_[id].entries == 0 || tree_[id].is_sealed)) {
    found = largest_blocks([&](Node cell, Id /*branch*/) {
      const KindFacts& facts = graph_.kind_of(cell);
      return facts.is_object && graph_.text(facts.name) == *holder.element_type;
    });
  }
  if (found.empty() && tree_[id].is_chain)
    found = largest_blocks(
        [&](Node cell, Id branch) { return branch == id && blocks_.is_member(cell); });
  if (found.empty()) found = elements_of(id);
  if (found.empty() && step.kind == RouteStep::Kind::element && !step.is_key)
    found = elements_of(tree_[id].parent);
  if (!found.empty()) return found;
  found = largest_blocks([&](Node cell, Id branch) {
    const RouteStep::Kind kind = tree_[branch].step.kind;
    return tree_[branch].parent == id && blocks_.is_member(cell) &&
           (kind == RouteStep::Kind::element || kind == RouteStep::Kind::unknown);
  });
  if (!found.empty()) return found;
  return largest_blocks([&](Node cell, Id /*branch*/) {
    const Node above = blocks_.block_above(cell);
    return above == absent || !is_inside[tree_.branch_of(above)] ||
           (blocks_.is_member(cell) && blocks_.is_member(above) &&
            tree_.branch_of(above) == tree_.branch_of(cell));
  });
}

Inspection::LargestElements Inspection::read_elements(std::optional<Id> only) const {
  struct Candidate : Element {
    std::vector<Node> nodes;
  };
  absl::flat_hash_map<Id, Largest<Candidate>> by_collection;
  const auto offer = [&](const Element& element, std::span<const Node> nodes) {
    if (element.collection != only.value_or(element.collection)) return;
    auto& largest = by_collection.try_emplace(element.collection, most_listed).first->second;
    if (largest.wants(element.bytes)) largest.offer({element, {nodes.begin(), nodes.end()}});
  };
  // An array may be a field of a block further up.
  std::vector<bool> may_have_them(tree_.size(), !only);
  for (Id id = only.value_or(PathTree::top); id != PathTree::top; id = tree_[id].parent)
    may_have_them[id] = true;
  for (Node node = 0; node < graph_.size(); ++node) {
    if (tree_.branch_of(node) != absent && may_have_them[tree_.branch_of(node)])
      reader_->for_each(node, offer);
  }
  std::vector<Candidate> found;
  for (auto& [collection, largest] : by_collection)
    std::ranges::move(std::move(largest).sorted(), std::back_inserter(found));
  // An element of a list that is a map's value has that entry's key.
  const auto lacks_key = [](const Candidate& each) {
    return !each.key.address && !each.nodes.empty();
  };
  std::vector<Sized> keyless;
  for (const Candidate& each : found) {
    if (lacks_key(each)) keyless.push_back({each.nodes.front(), 0});
  }
  const Keys keys = read_keys(keyless);
  LargestElements elements;
  for (Candidate& each : found) {
    HolderElement& element = elements.largest[each.collection].emplace_back(describe(each));
    if (lacks_key(each)) element.key = key_above(keys, each.nodes.front(), absent);
    if (each.slot.start)
      elements.slots[each.slot.end] = {each.slot, element, std::move(each.nodes)};
  }
  return elements;
}

HolderElement Inspection::describe(const Element& element) const {
  const Node block = reader_->block_of(element);
  return {
      .address = address_text(block != absent ? blocks_.address_of(block) : element.value.address),
      .type = block != absent                 ? blocks_.type_of(block)
              : element.value.type != nullptr ? element.value.type->name
                                              : "",
      .retained_bytes = element.bytes,
      .key = options_.wants_contents ? reader_->key_of(element) : std::nullopt,
      .shared_with =
          element.is_shared ? std::optional(tree_.path_of(holder_of(block))) : std::nullopt};
}

// Each has the key of the innermost entry that it hangs from, if that lies under `below`.
std::vector<HolderElement> Inspection::describe(std::span<const Sized> blocks, bool with_paths,
                                                Node below) const {
  const Keys keys = read_keys(blocks);
  std::vector<HolderElement> elements;
  for (const auto [cell, bytes] : blocks) {
    HolderElement& element =
        elements.emplace_back(address_text(blocks_.address_of(cell)), blocks_.type_of(cell), bytes);
    if (with_paths && tree_.branch_of(cell) != absent)
      element.path = tree_.path_of(tree_.branch_of(cell));
    element.key = key_above(keys, cell, below);
  }
  return elements;
}

std::optional<std::string> Inspection::key_above(const Keys& keys, Node node, Node below) const {
  constexpr int farthest = 1024;
  for (int steps = 0; steps < farthest && node != absent && node != below; ++steps) {
    if (const auto found = keys.find(node); found != keys.end()) return found->second;
    node = blocks_.holder_of(node);
  }
  return std::nullopt;
}

// Of the entries that these blocks hang from, by the nodes that those are made of.
Inspection::Keys Inspection::read_keys(std::span<const Sized> blocks) const {
  Keys keys;
  if (!reader_ || !options_.wants_contents) return keys;
  std::vector<bool> is_above(graph_.size());
  std::vector<Node> above;
  for (const Sized& block : blocks) {
    for (Node node = block.node; node != absent && !is_above[node];
         node = blocks_.holder_of(node)) {
      is_above[node] = true;
      if (graph_.is_cell(node) && tree_.branch_of(node) != absent) above.push_back(node);
    }
  }
  for (const Node node : above) {
    reader_->for_each(node, [&](const Element& element, std::span<const Node> nodes) {
      for (const Node each : nodes) {
        if (auto key = is_above[each] ? reader_->key_of(element) : std::nullopt)
          keys[each] = std::move(*key);
      }
    });
  }
  return keys;
}

InspectedType Inspection::inspect_type(std::string_view name) const {
  TypeTally tally(graph_, blocks_);
  index_.for_each([&](Node cell, AddressRange contents) {
    if (is_block(index_.state(cell))) tally.count(cell, contents.size());
  });
  const std::vector<TypeCount> types = tally.largest_first();
  std::vector<std::string> names;
  names.reserve(types.size());
  for (const TypeCount& type : types) names.push_back(type.name);
  const TypeCount& type = *std::ranges::find(types, look_up_type(names, name), &TypeCount::name);
  InspectedType result{type.name, type.blocks, type.bytes, type.inferred.value_or(false)};

  struct Share {
    std::uint64_t blocks = 0;
    std::uint64_t bytes = 0;
    Sized largest{absent, 0};

    void add(const Share& other) {
      blocks += other.blocks;
      bytes += other.bytes;
      if (other.largest.bytes > largest.bytes) largest = other.largest;
    }
  };
  std::vector<Share> by_branch(tree_.size());
  Largest<Sized> largest(most_listed);
  const std::vector<bool> is_wanted = tally.kinds_named(type.name);
  index_.for_each([&](Node cell, AddressRange contents) {
    if (!is_block(index_.state(cell)) || !is_wanted[raw(graph_[cell].kind)]) return;
    const bool is_part = graph_.kind_of(cell).is_part;
    const Share share{
        is_part ? 0U : 1U, contents.size(), {cell, is_part ? 0 : blocks_.element_bytes(cell)}};
    if (!is_part) largest.offer(share.largest);
    if (tree_.branch_of(cell) != absent) {
      by_branch[tree_.branch_of(cell)].add(share);
    } else if (options_.trusts_losses && is_lost(index_.state(cell))) {
      result.lost_blocks += share.blocks;
      result.lost_bytes += share.bytes;
    }
  });
  result.largest = describe(std::move(largest).sorted(), true);

  std::map<Id, Share> by_holder;
  for (Id id = 1; id < tree_.size(); ++id) {
    if (by_branch[id].bytes == 0) continue;
    const Id holder = model_->summary.holding_branch(id);
    by_holder[holder != PathTree::top ? holder : id].add(by_branch[id]);
  }
  std::vector<std::pair<Id, Share>> shares(by_holder.begin(), by_holder.end());
  std::ranges::stable_sort(shares, std::greater(),
                           [](const auto& each) { return each.second.bytes; });
  shares.resize(std::min(shares.size(), most_rows));
  for (const auto& [id, share] : shares) {
    HolderPart& part = result.holders.emplace_back(as_part(id));
    part.blocks = share.blocks;
    part.bytes = share.bytes;
    if (share.largest.node != absent)
      part.address = address_text(blocks_.address_of(share.largest.node));
  }
  return result;
}

}  // namespace heapspy
