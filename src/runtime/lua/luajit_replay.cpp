#include "runtime/lua/luajit_replay.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <string_view>

namespace heapspy::lua {
namespace {

// The bytecode's operations that matter here. Those from `move` to `load_nils` give a result.
enum Operation : std::uint8_t {
  last_comparison = 11,
  copy_if_true = 12,
  copy_if_false = 13,
  if_true = 14,
  if_false = 15,
  check_type = 16,
  check_number = 17,
  move = 18,
  concatenate = 38,
  load_nils = 44,
  get_upvalue = 45,
  close_upvalues = 50,
  new_table = 52,
  copy_table = 53,
  get_global = 54,
  set_global = 55,
  get_by_string = 57,
  get_raw = 59,
  set_first = 60,
  set_last = 64,
  call_many = 65,
  call = 66,
  tail_call_many = 67,
  tail_call = 68,
  get_varargs = 71,
  return_many = 73,
  return_some = 74,
  return_none = 75,
  return_one = 76,
  for_start = 77,
  loop = 85,
  interpreted_loop = 86,
  jump = 88,
  varargs_header = 92,
};

struct Bytecode {
  std::uint8_t operation;
  std::uint8_t a;
  std::uint8_t c;
  std::uint8_t b;

  std::uint64_t d() const { return std::uint64_t{b} << 8 | c; }
};

bool never_allocates(std::string_view builtin) {
  constexpr std::array names = {
      "abs",    "assert",       "band",   "bor",          "bxor", "byte",     "ceil",
      "floor",  "getmetatable", "len",    "lshift",       "max",  "min",      "random",
      "rawget", "rshift",       "select", "setmetatable", "sqrt", "tonumber", "type"};
  return std::ranges::find(names, builtin) != names.end();
}

class Replay {
 public:
  Replay(const JitObjects& objects, Address goal)
      : objects_(objects), memory_(objects.memory()), frames_(objects), goal_(goal) {}

  std::vector<JitAllocation> run(const JitPlace& start) {
    constexpr int most_steps = 1000;
    paths_ = {{start, {}}};
    for (int steps = 0; !paths_.empty() && steps < most_steps;) {
      std::tie(place_, on_path_) = std::move(paths_.back());
      paths_.pop_back();
      for (bool goes_on = enter_function(); goes_on && place_.pc != goal_ && steps < most_steps;
           ++steps)
        goes_on = step();
      if (!goal_ || place_.pc == goal_) keep_path();
    }
    return std::move(found_);
  }

 private:
  using Kind = JitAllocation::Kind;

  Address slot(std::uint64_t number) const { return place_.base + number * JitObjects::slot_size; }
  Value get(std::uint64_t number) const { return frames_.value_at(place_, slot(number)); }
  void set(std::uint64_t number, Value value, Address name = {}) {
    place_.pending[slot(number)] = {value};
    names_[slot(number)] = name;
  }
  void set_to_field(std::uint64_t number, Value table, std::uint64_t constant) {
    const Address key = objects_.constant(prototype_, constant);
    set(number, objects_.field(table, key), key + string_text);
  }

  void note(Kind kind, std::uint64_t table_sizes = 0) {
    on_path_.push_back({kind, place_, table_sizes});
  }

  void keep_path() {
    for (const JitAllocation& made : on_path_) {
      const auto is_same = [&](const JitAllocation& other) {
        return other.place.pc == made.place.pc && other.place.base == made.place.base &&
               link_of(other.place) == link_of(made.place);
      };
      if (std::ranges::none_of(found_, is_same)) found_.push_back(made);
    }
  }

  // The jump that follows a test is taken on one path, and skipped on this one.
  bool go_both_ways() {
    paths_.emplace_back(place_, on_path_);
    place_.pc = place_.pc + instruction_size;
    return true;
  }

  static std::uint64_t link_of(const JitPlace& place) {
    const auto link = place.pending.find(place.link_slot());
    return link != place.pending.end() ? link->second.link : 0;
  }

  bool enter_function() {
    const auto prototype = objects_.prototype_before(place_.pc);
    if (!prototype) return false;
    prototype_ = *prototype;
    closure_ = frames_.closure_of(place_, prototype_);
    return true;
  }

  bool jump_by(const Bytecode& code) {
    place_.pc = place_.pc + (code.d() - 0x8000) * instruction_size;
    return true;
  }

  bool make_call(const Bytecode& code, bool is_tail_call) {
    const Value callee = get(code.a);
    const auto prototype = objects_.prototype_of(callee.address);
    if (!prototype || memory_.byte(prototype->code.start) >= varargs_header) {
      const bool is_builtin = callee.kind == Value::Kind::builtin;
      if (!never_allocates(name_in(code.a)) || callee.kind == Value::Kind::lua_function)
        note(is_builtin ? Kind::other : Kind::unknown_call);
      for (std::uint64_t result = 0; result + 1 < std::max<std::uint64_t>(code.b, 2); ++result)
        set(code.a + result, {});
      return !is_tail_call || go_back(get(code.a));
    }
    const std::uint64_t arguments = code.c;
    if (is_tail_call) {
      for (std::uint64_t number = 0; number < arguments; ++number)
        set(number, get(code.a + 2 + number));
    } else {
      place_.base = slot(code.a + 2);
      place_.pending[place_.link_slot()] = {.link = place_.pc.value()};
    }
    place_.pending[place_.function_slot()] = {callee};
    place_.pc = prototype->code.start + instruction_size;
    return enter_function();
  }

  std::string name_in(std::uint64_t number) { return memory_.text(names_[slot(number)], 16); }

  bool go_back(Value result) {
    const Address first_result = place_.function_slot();
    JitFrames::Step step = JitFrames::Step::to_same_function;
    for (int count = 0; count < 2 && step == JitFrames::Step::to_same_function; ++count)
      step = frames_.step_out(place_);
    place_.pending[first_result] = {result};
    place_.pending[first_result + JitObjects::slot_size] = {};
    return step == JitFrames::Step::to_caller && place_.pc && enter_function();
  }

  // False where the trace would have recorded its place again.
  bool step() {
    const auto code = memory_.get<Bytecode>(place_.pc);
    place_.pc = place_.pc + instruction_size;
    if (!prototype_.has_run(place_.pc)) return false;
    if (goal_ && code.operation <= last_comparison) return go_both_ways();
    if (goal_ && code.operation >= for_start && code.operation < loop && place_.pc != goal_)
      jump_by(code);
    switch (code.operation) {
      case copy_if_true:
      case copy_if_false:
        set(code.a, {});
        [[fallthrough]];
      case if_true:
      case if_false:
        // A value's type decides these, and the trace has checked that already.
        return go_both_ways();
      case close_upvalues:
      case jump:
        return jump_by(code);
      case call_many:
      case call:
      case tail_call_many:
      case tail_call:
        return make_call(code, code.operation >= tail_call_many);
      case return_many:
      case return_some:
      case return_none:
      case return_one:
        return go_back(code.operation == return_one ? get(code.a) : Value{});
      case check_type:
      case check_number:
      case loop:
      case interpreted_loop:
        return true;
      default:
        return load_or_store(code);
    }
  }

  bool load_or_store(const Bytecode& code) {
    constexpr std::uint64_t array_bits = 11;
    constexpr std::uint64_t largest_array = (1 << array_bits) - 1;
    const std::uint8_t operation = code.operation;
    if (operation == set_global || (operation >= set_first && operation <= set_last)) {
      note(Kind::new_key);
      return static_cast<bool>(goal_);
    }
    if (operation == concatenate) note(Kind::other);
    if (operation == copy_table) note(Kind::copied_table);
    if (operation == new_table) {
      const std::uint64_t array = code.d() & largest_array;
      note(Kind::new_table,
           (array == largest_array ? array + 2 : array) | code.d() >> array_bits << 24);
    }

    if (operation == move) {
      set(code.a, get(code.d()));
    } else if (operation == get_upvalue) {
      set(code.a, objects_.upvalue(closure_, code.d()));
    } else if (operation == get_global) {
      set_to_field(code.a, objects_.globals_of(closure_), code.d());
    } else if (operation == get_by_string) {
      set_to_field(code.a, get(code.b), code.c);
    } else if ((operation > move && operation <= load_nils) ||
               (operation >= new_table && operation <= get_raw) || operation == get_varargs) {
      set(code.a, {});
    } else {
      return false;
    }
    return true;
  }

  const JitObjects& objects_;
  const PagedMemory& memory_;
  JitFrames frames_;

  Address goal_;
  std::vector<std::pair<JitPlace, std::vector<JitAllocation>>> paths_;
  std::vector<JitAllocation> on_path_;
  JitPlace place_;
  Prototype prototype_;
  Address closure_;
  std::map<Address, Address> names_;  // Of the fields that slots were loaded from.
  std::vector<JitAllocation> found_;
};

}  // namespace

std::vector<JitAllocation> replay_bytecode(const JitPlace& start, const JitObjects& objects,
                                           Address goal) {
  return Replay(objects, goal).run(start);
}

}  // namespace heapspy::lua
