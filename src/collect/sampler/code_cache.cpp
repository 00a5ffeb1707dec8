#include "sampler/code_cache.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "sampler/line_table.hpp"

namespace trainprof::sampler {
namespace {

constexpr std::uint64_t max_characters = 200;
constexpr std::uint64_t max_table_bytes = 256 << 10;
constexpr std::size_t max_held_bytes = 4 << 20;
constexpr std::int64_t trusted_ns = 120 * base::ns_per_second;

void append_utf8(std::string& text, std::uint32_t code) {
  if (code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) code = 0xFFFD;
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr std::array<std::uint32_t, 4> marks{0, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(marks[more] | code >> (6 * more));
  for (int index = more; index-- > 0;) text += static_cast<char>(0x80 | (code >> (6 * index) & 63));
}

// A module's body is freed once it has run, and so is most of what exec() is given.
bool is_short_lived(const model::Function& function) {
  return function.name == "<module>" || function.file == "<string>";
}

}  // namespace

// Of a long one the end, which for a path tells most.
std::optional<std::string> CodeCache::read_string(Address string) {
  const PythonLayout& layout = *runtime_.layout;
  const auto header = memory_.read<std::array<char, string_state + 1>>(string, 0);
  const auto state = load<std::uint8_t>(header.data(), string_state);
  const std::size_t width = state >> 2 & 7;
  const bool is_compact = (state & 32) != 0;
  const bool is_ascii = (state & 64) != 0;
  if (load(header.data(), 0) == 0 || (width != 1 && width != 2 && width != 4)) return std::nullopt;
  const std::uint64_t length = load(header.data(), object_size);
  const std::uint64_t kept = std::min(length, max_characters);
  const Address start = !is_compact ? memory_.read(string, layout.compact_text)
                                    : string + (is_ascii ? layout.ascii_text : layout.compact_text);
  const std::string bytes = memory_.read_bytes(start + (length - kept) * width, kept * width);
  if (bytes.size() < kept * width) return std::nullopt;
  std::string text = kept < length ? "..." : "";
  for (std::size_t index = 0; index < bytes.size(); index += width) {
    std::uint32_t code = 0;
    std::memcpy(&code, &bytes[index], width);
    append_utf8(text, code);
  }
  return text;
}

std::optional<CodeCache::Code> CodeCache::read_code(Address address) {
  using Header = std::array<char, 144>;
  const PythonLayout& layout = *runtime_.layout;
  const auto header = memory_.read<Header>(address, 0);
  if (load(header.data(), object_type) != runtime_.code_type) return std::nullopt;
  auto file = read_string(load(header.data(), layout.code_file));
  auto name = read_string(load(header.data(), layout.code_file + sizeof(Address)));
  const Address table = load(header.data(), layout.code_lines);
  std::string line_table = memory_.read_bytes(
      table + bytes_data, std::min(memory_.read(table, object_size), max_table_bytes));
  // If the object has been freed meanwhile, those addresses may have held anything, such as the
  // job's data. Freeing it overwrites its count of references with 0 or a pointer.
  const auto again = memory_.read<Header>(address, 0);
  const auto references = load(again.data(), 0);
  const bool is_immortal = layout.minor >= 12 && load<std::int32_t>(again.data(), 0) < 0 &&
                           load<std::uint16_t>(again.data(), 4) == 0;
  const auto is_unchanged = [&](int offset) {
    return load(again.data(), offset) == load(header.data(), offset);
  };
  if (!file || !name || references == 0 || (references >> 32 != 0 && !is_immortal) ||
      !std::ranges::all_of(std::array{object_type, layout.code_file, layout.code_lines},
                           is_unchanged))
    return std::nullopt;

  const model::Function function{std::move(*file), std::move(*name)};
  Code code{.first_line = load<int>(header.data(), layout.code_first_line),
            .bytes = layout.minor < 11 ? INT32_MAX
                                       : 2 * std::int64_t{load<int>(header.data(), object_size)},
            .is_short_lived = is_short_lived(function),
            .line_table = std::move(line_table)};
  // Neither our hooks, nor the frame that CPython puts under an inlined __init__.
  if (function.file.find("<trainprof hook") != std::string::npos || function.file == "__init__") {
    code.kind = Kind::hidden;
  } else if (function.name == "_bootstrap" &&
             function.file.ends_with("/multiprocessing/process.py")) {
    code.kind = Kind::starts_process;
  } else {
    code.function = stacks_.add(function);
  }
  if (function.name == "_worker_loop" && function.file.ends_with("/worker.py"))
    has_seen_loader_loop_ = true;
  return code;
}

std::uint32_t CodeCache::line_at(Code& code, std::int64_t offset) const {
  const auto known = std::ranges::lower_bound(code.lines, std::pair(offset, std::uint32_t{0}));
  if (known != code.lines.end() && known->first == offset) return known->second;
  const auto line = python_line(runtime_.layout->minor, code.line_table, code.first_line, offset);
  return code.lines.emplace(known, offset, line.value_or(0))->second;
}

CodeCache::Code* CodeCache::find_code(const Key& key, std::int64_t now_ns) {
  const auto known = codes_.find(key);
  if (known != codes_.end() && now_ns < known->second.expiry_ns) return &known->second;
  std::optional<Code> code = read_code(key.first);
  if (!code) return nullptr;
  const bool is_same = known != codes_.end() && known->second.function == code->function &&
                       known->second.line_table == code->line_table;
  code->first_seen_ns = is_same ? known->second.first_seen_ns : now_ns;
  // Short-lived code is trusted the longer, the longer it has lived.
  code->expiry_ns =
      now_ns + (code->is_short_lived ? std::min((now_ns - code->first_seen_ns) / 4, trusted_ns)
                                     : trusted_ns);
  held_bytes_ += is_same ? 0 : sizeof(Code) + code->line_table.size();
  if (held_bytes_ > max_held_bytes) {
    codes_.clear();
    held_bytes_ = 0;
  }
  return &codes_.insert_or_assign(key, std::move(*code)).first->second;
}

std::optional<ResolvedFrame> CodeCache::resolve(model::StackId caller, const RawFrame& frame,
                                                std::int64_t now_ns) {
  using Node = model::StackTable::Node;
  if (frame.code == 0) {
    const model::FunctionId gap = stacks_.add(model::Function{"<frames left out>", "..."});
    return ResolvedFrame{frame, stacks_.add(Node{caller, gap}), INT64_MAX};
  }
  const Key key{frame.code, frame.globals};
  Code* const code = find_code(key, now_ns);
  if (code == nullptr) return std::nullopt;
  const PythonLayout& layout = *runtime_.layout;
  const auto offset =
      layout.code_instructions == PythonLayout::none
          ? std::int64_t{static_cast<std::int32_t>(frame.instruction)} * (layout.minor == 9 ? 1 : 2)
          : static_cast<std::int64_t>(frame.instruction - frame.code - layout.code_instructions);
  if (offset < -2 || offset >= code->bytes) {
    codes_.erase(key);
    return std::nullopt;
  }
  // A forked child still has the frames of its parent, which are none of its work.
  const model::StackId stack =
      code->kind == Kind::starts_process ? model::empty_stack
      : code->kind == Kind::hidden
          ? caller
          : stacks_.add(Node{caller, code->function, line_at(*code, offset)});
  return ResolvedFrame{frame, stack, code->expiry_ns};
}

}  // namespace trainprof::sampler
