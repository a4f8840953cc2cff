#include "python/debug_offsets.h"

#include <fmt/format.h>

#include <array>
#include <cstring>

#include "python/code.h"
#include "python/frames.h"
#include "python/object_layout.h"

namespace heapspy::python {

std::optional<std::string> find_misplaced_field(const Interpreter& interpreter) {
  constexpr int first_minor = 13;
  using Table = std::array<std::uint64_t, 96>;
  const Module& module = *interpreter.module;
  const ByteView bytes =
      module.image->initial_bytes_at(module.file_address(interpreter.address_of("_PyRuntime")));
  if (interpreter.minor < first_minor || bytes.size() < sizeof(Table)) return std::nullopt;
  Table table{};
  std::memcpy(table.data(), bytes.data(), sizeof table);

  struct Field {
    std::string_view name;
    std::array<std::uint8_t, newest_minor - first_minor + 1> words;  // Of the table, by version.
    std::uint64_t expected;
  };
  const FrameLayout& frames = frame_layout(interpreter.minor);
  const CodeLayout& code = code_layout(interpreter.minor);
  const auto fields = std::to_array<Field>({
      {"runtime_state.finalizing", {4, 4, 4}, frames.finalising_thread},
      {"runtime_state.interpreters_head", {5, 5, 5}, frames.first_interpreter},
      {"interpreter_state.next", {8, 8, 8}, frames.next_interpreter},
      {"interpreter_state.threads_head", {9, 9, 9}, frames.first_thread},
      {"thread_state.next", {21, 24, 24}, FrameLayout::next_thread},
      {"thread_state.interp", {22, 25, 25}, FrameLayout::threads_interpreter},
      {"thread_state.current_frame", {23, 26, 26}, frames.top_frame},
      {"thread_state.thread_id", {24, 27, 30}, frames.thread_id},
      {"interpreter_frame.previous", {29, 32, 40}, frames.previous},
      {"interpreter_frame.executable", {30, 33, 41}, frames.code},
      {"interpreter_frame.instr_ptr", {31, 34, 42}, frames.position},
      {"interpreter_frame.localsplus", {32, 35, 43}, frames.variables},
      {"interpreter_frame.owner", {33, 36, 44}, frames.entry_mark},
      {"code_object.filename", {35, 40, 48}, code.file},
      {"code_object.qualname", {37, 42, 50}, code.name},
      {"code_object.linetable", {38, 43, 51}, code.line_table},
      {"code_object.firstlineno", {39, 44, 52}, code.first_line},
      {"code_object.localsplusnames", {41, 46, 54}, code.variable_names.front()},
      {"code_object.co_code_adaptive", {43, 48, 56}, code.bytecode},
      {"pyobject.ob_type", {45, 51, 59}, type_field},
      {"list_object.ob_item", {54, 60, 72}, field::list_items},
      {"dict_object.ma_keys", {57, 67, 79}, field::dict_keys},
      {"dict_object.ma_values", {58, 68, 80}, field::dict_values},
      {"unicode_object.state", {68, 78, 90}, field::text_state},
      {"unicode_object.asciiobject_size",
       {70, 80, 92},
       object_layout(interpreter.minor).ascii_text},
  });
  for (const auto& [name, words, expected] : fields) {
    if (const std::uint64_t stated = table.at(words.at(interpreter.minor - first_minor));
        stated != expected)
      return fmt::format("its _Py_DebugOffsets has {} at {}, where heapspy knows it at {}", name,
                         stated, expected);
  }
  return std::nullopt;
}

}  // namespace heapspy::python
