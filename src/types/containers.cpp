#include "types/containers.h"

#include <algorithm>
#include <array>
#include <deque>
#include <span>

#include "base/text.h"

namespace heapspy {

// A rule's members are paths, such as "_M_start._M_cur". Each name is looked for at any depth, the
// outermost first. A "*" stands for any pointer to data, and "name*" for a pointer of that name.
class Members {
 public:
  struct Missing {};
  struct Member {
    std::uint64_t offset;
    const Type* type;
  };

  Members(const Type& its_type, std::span<const std::string_view> paths, TypeStore& its_store)
      : type(its_type), store(its_store), paths_(paths) {}

  static std::optional<Member> find(const Type& within, std::string_view path) {
    std::optional<Member> found = Member{0, &within};
    while (found && !path.empty()) found = search(*found, take_until(path, '.'));
    return found;
  }
  static Member require(const Type& within, std::string_view path) {
    if (const auto found = find(within, path)) return *found;
    throw Missing{};
  }

  std::string_view path(std::size_t index) const { return paths_[index]; }
  Member member(std::size_t index) const { return require(type, paths_[index]); }
  std::uint64_t operator[](std::size_t index) const { return member(index).offset; }

  static const Type& argument_of(const Type& owner, std::size_t index) {
    if (index >= (*owner.arguments).size()) throw Missing{};
    return *(*owner.arguments)[index];
  }
  const Type& argument(std::size_t index) const { return argument_of(type, index); }
  const Type& element(bool is_map) const {
    return is_map ? store.pair_of(argument(0), argument(1)) : argument(0);
  }

  const Type& type;
  TypeStore& store;

 private:
  static std::optional<Member> search(Member start, std::string_view name) {
    constexpr std::size_t most_searched = 512;
    const bool wants_pointer = name.ends_with('*');
    if (wants_pointer) name.remove_suffix(1);
    if (name.empty() && start.type->kind == Type::Kind::pointer) return start;
    std::deque queue = {start};
    for (std::size_t index = 0; index < std::min(queue.size(), most_searched); ++index) {
      for (const Field& field : queue[index].type->fields) {
        const Member member{queue[index].offset + field.offset, field.type};
        if ((name.empty() || field.name == name) &&
            (!wants_pointer || field.type->kind == Type::Kind::pointer))
          return member;
        queue.push_back(member);
      }
    }
    return std::nullopt;
  }

  std::span<const std::string_view> paths_;
};

namespace {

const Type& target_of(Members::Member pointer) {
  if (*pointer.type->target == nullptr) throw Members::Missing{};
  return **pointer.type->target;
}

std::uint64_t aligned_for(const Type& type, std::uint64_t offset) {
  return Address(offset).align_up(type.alignment).value();
}

// A derived class may use its base's padding.
std::uint64_t data_size(const Type& type) {
  std::uint64_t end = 0;
  for (const Field& field : type.fields) end = std::max(end, field.offset + field.type->size);
  return end;
}

Form as_text(const Members& it) {
  return form::Text{it[0]};
}

// libc++ keeps a short string in place of the pointer.
Form as_flagged_text(const Members& it) {
  return form::Text{it[0], it[0] != 0};
}

Form as_vector(const Members& it) {
  const bool is_counted = it.member(1).type->kind == Type::Kind::number;
  // A vector<bool> counts bits.
  if (it.argument(0).name == "bool" && !it.type.is_rust) return form::Text{it[0]};
  return form::Span{it[0], it[1], is_counted, &it.argument(0)};
}

Form as_ring(const Members& it) {
  return form::Span{it[0], it[1], true, &it.argument(0), Hold::sole, 0, {{it[2], it[3]}}};
}

// Members: the first node, its links, and the buckets. The links' own structure starts a node.
template <bool IsMap, unsigned HashWords = 0>
Form as_nodes(const Members& it) {
  const Type& links = target_of(it.member(0));
  form::Nodes nodes{.first = it[0], .element = &it.element(IsMap)};
  for (const std::size_t index : {1, 2}) {
    if (!it.path(index).empty())
      nodes.links.push_back(Members::require(links, it.path(index)).offset);
  }
  const auto payload = Members::find(links, it.type.is_rust ? "element" : "__value_");
  nodes.payload = payload ? payload->offset
                          : aligned_for(*nodes.element, data_size(links) + HashWords * word_size);
  if (!it.path(3).empty()) nodes.buckets = it[3];
  return nodes;
}

Form as_gnu_deque(const Members& it) {
  constexpr std::uint64_t block_bytes = 512;
  const Type& element = it.argument(0);
  const std::uint64_t count = block_bytes / std::clamp<std::uint64_t>(element.size, 1, block_bytes);
  return form::Deque{it[0], it[1], it[2], it[3], it[4], false, count, &element};
}

Form as_llvm_deque(const Members& it) {
  const Type& element = it.argument(0);
  const std::uint64_t count = 4096 / std::clamp<std::uint64_t>(element.size, 1, 256);
  // The map has a size of its own in some releases, so the deque's is taken to follow its start.
  return form::Deque{it[0], it[1], it[2], it[3], it[3] + word_size, true, count, &element};
}

Form as_table(const Members& it) {
  return form::Table{it[1], it[2], it[3], &Members::argument_of(*it.member(0).type, 0)};
}

Form as_btree(const Members& it) {
  const Type& leaf = target_of(it.member(0));
  const Type& inner = target_of(Members::require(leaf, "parent.*"));
  const Members::Member children = Members::require(inner, "edges");
  form::BTree tree{.root = it[0],
                   .height = it[1],
                   .count = it[2],
                   .used = Members::require(leaf, "len").offset,
                   .children = children.offset,
                   .most_used = children.type->size / word_size - 1};
  tree.columns = {{"keys", Members::require(leaf, "keys").offset, &it.argument(0), "0"},
                  {"vals", Members::require(leaf, "vals").offset, &it.argument(1), "1"}};
  return tree;
}

Form as_unique(const Members& it) {
  const Type& target = it.argument(0);
  const bool is_to_array = target.kind == Type::Kind::array;
  return form::Pointer{it[0], is_to_array ? *target.target : &target, Hold::sole, is_to_array};
}

Form as_shared(const Members& it) {
  return form::SharedPointer{it[1], {it[0], &target_of(it.member(0)), Hold::shared}};
}

Form as_weak(const Members& it) {
  return form::Pointer{it[0], &it.store.unknown(), Hold::interior};
}

// The count of owners follows the vtable. Clang leaves the base class that has it undescribed.
Form while_owned(std::uint64_t offset, const Type& content, std::uint64_t count_when_dead,
                 const TypeStore& store) {
  return form::Choice{
      word_size,
      sizeof(int),
      {{.offset = offset, .type = &content}, {.type = &store.unknown(), .tag = count_when_dead}}};
}

template <std::uint32_t CountWhenDead>
Form as_control_with_object(const Members& it) {
  return while_owned(it[0], it.argument(0), CountWhenDead, it.store);
}

template <std::uint32_t CountWhenDead>
Form as_control_with_pointer(const Members& it) {
  const Type& pointer = it.store.pointer_to(target_of(it.member(0)), Hold::sole);
  return while_owned(it[0], pointer, CountWhenDead, it.store);
}

Form as_optional(const Members& it) {
  return form::Choice{it[0], 1, {{.type = &it.argument(0), .tag = 1}}};
}

// Members: the index, the union, and in that its first alternative and the union of the rest.
Form as_variant(const Members& it) {
  constexpr std::size_t most_alternatives = 256;
  form::Choice choice{it[0], it.member(0).type->size};
  for (auto rest = std::optional(it.member(1)); rest && choice.fields.size() < most_alternatives;
       rest = Members::find(*rest->type, it.path(3))) {
    const auto first = Members::find(*rest->type, it.path(2));
    if (!first) break;
    choice.fields.push_back({.offset = it[1],
                             .type = &Members::argument_of(*first->type, 0),
                             .tag = choice.fields.size()});
  }
  return choice;
}

Form as_managed_function(const Members& it) {
  return form::ManagedFunction{it[0], it[1]};
}

Form as_small_object(const Members& it) {
  return form::SmallObject{it[0]};
}

// Until it is set, a static is all zeros, or has a pointer to a function there.
Form as_set_once(const Members& it) {
  return form::Record{{{.offset = it[0], .type = &it.argument(0)}}};
}

// Box, Rc and Arc. One to a slice or a trait object has a second word.
template <Hold How>
Form as_rust_pointer(const Members& it) {
  const Members::Member pointer = it.member(0);
  const std::uint64_t counts = How == Hold::shared ? 2 * word_size : 0;
  if (pointer.type->kind == Type::Kind::pointer)
    return form::Pointer{pointer.offset, *pointer.type->target, How};
  const auto offset_of = [&](std::string_view name) {
    return pointer.offset + Members::require(*pointer.type, name).offset;
  };
  if (Members::find(*pointer.type, "vtable"))
    return form::TraitObject{offset_of("pointer"), offset_of("vtable"), How, counts};
  const Type* element = &target_of(Members::require(*pointer.type, "data_ptr"));
  if (How == Hold::shared && !element->fields.empty()) element = element->fields.back().type;
  if (element->kind == Type::Kind::array) element = *element->target;
  return form::Span{offset_of("data_ptr"),        offset_of("length"), true, element, How,
                    aligned_for(*element, counts)};
}

}  // namespace

struct ContainerRule {
  std::string_view names;  // Between spaces.
  Form (*describe)(const Members&);
  std::array<std::string_view, 5> members;
  bool wraps = false;
};

namespace {

// Of the rules for one name, the first that fits is taken.
// clang-format off
constexpr auto cpp_rules = std::to_array<ContainerRule>({
    {"std::basic_string", as_text, {"_M_p"}},
    {"std::basic_string", as_flagged_text, {"__data_*"}},
    {"std::vector", as_vector, {"_M_start.*", "_M_finish.*"}},
    {"std::vector", as_vector, {"__begin_", "__end_"}},
    {"std::vector", as_vector, {"__begin_", "__size_"}},
    {"std::deque", as_gnu_deque,
     {"_M_map", "_M_start._M_node", "_M_finish._M_node", "_M_start._M_cur", "_M_finish._M_cur"}},
    {"std::deque", as_llvm_deque,
     {"__map_.__first_", "__map_.__begin_", "__map_.__end_", "__start_"}},
    {"std::deque", as_llvm_deque,
     {"__map_.__front_cap_", "__map_.__begin_", "__map_.__end_", "__start_"}},
    {"std::list std::forward_list", as_nodes<false>, {"_M_next", "_M_next"}},
    {"std::list std::forward_list", as_nodes<false>, {"__next_", "__next_"}},
    {"std::set std::multiset", as_nodes<false>, {"_M_parent", "_M_left", "_M_right"}},
    {"std::set std::multiset", as_nodes<false>, {"__left_", "__left_", "__right_"}},
    {"std::map std::multimap", as_nodes<true>, {"_M_parent", "_M_left", "_M_right"}},
    {"std::map std::multimap", as_nodes<true>, {"__left_", "__left_", "__right_"}},
    {"std::unordered_set std::unordered_multiset", as_nodes<false>,
     {"_M_before_begin._M_nxt", "_M_nxt", "", "_M_buckets"}},
    {"std::unordered_set std::unordered_multiset", as_nodes<false, 1>,
     {"__next_", "__next_", "", "__bucket_list_.*"}},
    {"std::unordered_map std::unordered_multimap", as_nodes<true>,
     {"_M_before_begin._M_nxt", "_M_nxt", "", "_M_buckets"}},
    {"std::unordered_map std::unordered_multimap", as_nodes<true, 1>,
     {"__next_", "__next_", "", "__bucket_list_.*"}},
    {"std::unique_ptr", as_unique, {"*"}},
    {"std::shared_ptr", as_shared, {"_M_ptr", "_M_pi"}},
    {"std::shared_ptr", as_shared, {"__ptr_", "__cntrl_"}},
    {"std::weak_ptr", as_weak, {"_M_pi"}},
    {"std::weak_ptr", as_weak, {"__cntrl_"}},
    {"std::_Sp_counted_ptr_inplace", as_control_with_object<0>, {"_M_storage"}, true},
    {"std::_Sp_counted_ptr std::_Sp_counted_deleter", as_control_with_pointer<0>, {"_M_ptr*"}},
    {"std::__shared_ptr_emplace", as_control_with_object<~0U>, {"__storage_"}, true},
    {"std::__shared_ptr_pointer", as_control_with_pointer<~0U>, {"*"}},
    {"std::optional", as_optional, {"_M_engaged"}},
    {"std::optional", as_optional, {"__engaged_"}},
    {"std::variant", as_variant, {"_M_index", "_M_u", "_M_first", "_M_rest"}},
    {"std::variant", as_variant, {"__index", "__data", "__head", "__tail"}},
    {"std::function", as_managed_function, {"_M_functor", "_M_manager"}},
    {"std::function", as_small_object, {"__f_*"}},
    {"std::__function::__func", nullptr, {}, true},
});

constexpr auto rust_rules = std::to_array<ContainerRule>({
    {"alloc::string::String", as_text, {"*"}},
    {"alloc::vec::Vec", as_vector, {"buf.*", "len"}},
    {"alloc::collections::vec_deque::VecDeque", as_ring, {"buf.*", "len", "head", "buf.cap"}},
    {"alloc::collections::linked_list::LinkedList", as_nodes<false>, {"head.*", "next"}},
    {"std::collections::hash::map::HashMap std::collections::hash::set::HashSet "
     "hashbrown::map::HashMap hashbrown::set::HashSet", as_table,
     {"table", "ctrl", "bucket_mask", "items"}},
    {"alloc::collections::btree::map::BTreeMap", as_btree, {"root.node.*", "height", "length"}},
    {"alloc::boxed::Box", as_rust_pointer<Hold::sole>, {""}},
    {"alloc::rc::Rc alloc::sync::Arc", as_rust_pointer<Hold::shared>, {"ptr.pointer"}},
    {"alloc::rc::Weak alloc::sync::Weak", as_weak, {"*"}},
    {"alloc::rc::RcInner alloc::rc::RcBox alloc::sync::ArcInner", nullptr, {}, true},
    {"std::sync::once_lock::OnceLock std::sync::lazy_lock::LazyLock "
     "std::sys::thread_local::native::lazy::Storage", as_set_once, {"value"}},
});
// clang-format on

bool is_for(const ContainerRule& rule, std::string_view name) {
  for (std::string_view rest = rule.names; !rest.empty();) {
    if (take_until(rest, ' ') == name) return true;
  }
  return false;
}

std::span<const ContainerRule> rules_of(bool is_rust) {
  return is_rust ? std::span<const ContainerRule>(rust_rules) : cpp_rules;
}

}  // namespace

const ContainerRule* find_container_rule(std::string_view name, bool is_rust) {
  const std::span rules = rules_of(is_rust);
  const auto found =
      std::ranges::find_if(rules, [&](const ContainerRule& rule) { return is_for(rule, name); });
  return found != rules.end() ? &*found : nullptr;
}

std::optional<Form> describe_container(const ContainerRule& rule, const Type& type,
                                       TypeStore& store) {
  for (const ContainerRule& each : rules_of(type.is_rust)) {
    if (each.names != rule.names || each.describe == nullptr) continue;
    try {
      return each.describe(Members(type, each.members, store));
    } catch (const Members::Missing&) {
      continue;
    }
  }
  return std::nullopt;
}

const Type* find_wrapped(const ContainerRule& rule, const Type& type) {
  return rule.wraps && !(*type.arguments).empty() ? (*type.arguments).front() : nullptr;
}

}  // namespace heapspy
