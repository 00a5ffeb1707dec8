#include "sampler/python_runtime.hpp"

#include <elf.h>
#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/files.hpp"
#include "sampler/proc_file.hpp"

namespace trainprof::sampler {
namespace {

// The dynamic symbols of a loaded ELF object. They are read from memory, since its file may have
// been replaced, or be in another mount namespace.
class LoadedObject {
 public:
  LoadedObject(RemoteMemory& memory, Address start) : memory_(&memory) {
    constexpr std::size_t max_entries = 256;
    const auto header = memory.read<Elf64_Ehdr>(start, 0);
    if (std::memcmp(header.e_ident, ELFMAG "\2", SELFMAG + 1) != 0) return;
    const auto segments = read_all<Elf64_Phdr>(start + header.e_phoff, header.e_phnum);
    const auto first = std::ranges::find(segments, Elf64_Word{PT_LOAD}, &Elf64_Phdr::p_type);
    const auto dynamic = std::ranges::find(segments, Elf64_Word{PT_DYNAMIC}, &Elf64_Phdr::p_type);
    if (first == segments.end() || dynamic == segments.end()) return;
    bias_ = start - (first->p_vaddr - first->p_offset);
    for (const Elf64_Dyn& entry :
         read_all<Elf64_Dyn>(bias_ + dynamic->p_vaddr,
                             std::min(dynamic->p_memsz / sizeof(Elf64_Dyn), max_entries))) {
      // glibc relocates these, and musl does not.
      const Address place = entry.d_un.d_ptr + (entry.d_un.d_ptr < start ? bias_ : 0);
      if (entry.d_tag == DT_GNU_HASH) hashes_ = place;
      if (entry.d_tag == DT_SYMTAB) symbols_ = place;
      if (entry.d_tag == DT_STRTAB) names_ = place;
    }
  }

  std::optional<Range> find(std::string_view name) const {
    constexpr std::uint32_t max_chain = 1024;
    std::uint32_t hash = 5381;
    for (const char letter : name) hash = hash * 33 + static_cast<std::uint8_t>(letter);
    const auto [buckets, first_symbol, filter_words, shift] =
        memory_->read<std::array<std::uint32_t, 4>>(hashes_, 0);
    if (buckets == 0) return std::nullopt;
    const Address table = hashes_ + 16 + Address{filter_words} * 8;
    const Address first = memory_->read<std::uint32_t>(table, Address{hash % buckets} * 4);
    for (Address index = first; index >= first_symbol && index < first + max_chain; ++index) {
      const auto link = memory_->read<std::uint32_t>(table, (buckets + index - first_symbol) * 4);
      if ((link | 1) == (hash | 1)) {
        const auto symbol = memory_->read<Elf64_Sym>(symbols_, index * sizeof(Elf64_Sym));
        if (symbol.st_shndx != SHN_UNDEF &&
            memory_->read_bytes(names_ + symbol.st_name, name.size()) == name)
          return Range{bias_ + symbol.st_value, symbol.st_size};
      }
      if (link % 2 == 1 || link == 0) break;
    }
    return std::nullopt;
  }

 private:
  template <typename Entry>
  std::vector<Entry> read_all(Address address, std::size_t count) const {
    std::vector<Entry> entries(count);
    const Range range{address, count * sizeof(Entry)};
    memory_->read({&range, 1}, {reinterpret_cast<char*>(entries.data()), range.size});
    return entries;
  }

  RemoteMemory* memory_;
  Address bias_ = 0;
  Address hashes_ = 0;
  Address symbols_ = 0;
  Address names_ = 0;
};

// The program comes first, as it does for the loader.
std::vector<LoadedObject> program_and_libpython(RemoteMemory& memory) {
  constexpr std::size_t max_map_bytes = 16 << 20;
  const std::filesystem::path folder = fmt::format("/proc/{}", memory.pid());
  std::error_code ignored;
  const std::string program = std::filesystem::read_symlink(folder / "exe", ignored);
  const std::string maps = base::read_file(folder / "maps", max_map_bytes).value_or("");
  std::vector<LoadedObject> objects;
  for (std::string_view rest = maps; !rest.empty();) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    const std::string_view name = line.substr(line.rfind('/') + 1);
    const bool is_program = !program.empty() && line.ends_with(program);
    if (!is_program && !name.starts_with("libpython") && !name.starts_with("python")) continue;
    const Address start = take_number(line, 16);
    take_number(line);  // the permissions
    if (take_number(line, 16) == 0)
      objects.emplace(is_program ? objects.begin() : objects.end(), memory, start);
  }
  return objects;
}

const PythonLayout* layout_of(std::uint32_t minor) {
  const auto* layout = std::ranges::find(python_layouts, minor, &PythonLayout::minor);
  return layout == python_layouts.end() ? nullptr : layout;
}

}  // namespace

bool PythonRuntime::is_in(RemoteMemory& memory) const {
  return std::string_view(memory.read_bytes(memory.read(code_type, type_name), 4)) == "code";
}

Address PythonRuntime::thread_list(RemoteMemory& memory) const {
  const auto offset = [&](int place) -> Address {
    return layout->minor >= 13 ? memory.read(state.begin, place) : place;
  };
  const Address interpreter =
      memory.read(state.begin, offset(layout->newest_interpreter) + sizeof(Address));
  return interpreter == 0 ? 0 : interpreter + offset(layout->newest_thread);
}

std::optional<PythonRuntime> find_python(RemoteMemory& memory) {
  const std::vector<LoadedObject> objects = program_and_libpython(memory);
  const auto find = [&](std::string_view name) -> std::optional<Range> {
    for (const LoadedObject& object : objects) {
      if (const auto found = object.find(name)) return found;
    }
    return std::nullopt;
  };
  const auto state = find("_PyRuntime");
  const auto code_type = find("PyCode_Type");
  if (!state || !code_type) return std::nullopt;
  // Each of these is new in its version.
  const auto version = find("Py_Version");
  const std::uint32_t minor = version ? memory.read<std::uint32_t>(version->begin, 0) >> 16 & 0xFF
                              : find("Py_NewRef")       ? 10
                              : find("PyFrame_GetBack") ? 9
                                                        : 0;
  const PythonRuntime runtime{layout_of(minor), *state, code_type->begin};
  if (runtime.layout == nullptr || !runtime.is_in(memory) ||
      (minor >= 13 && memory.read(state->begin, runtime_is_free_threaded) != 0))
    return std::nullopt;
  return runtime;
}

std::string why_unreadable(pid_t pid, std::uint32_t minor) {
  if (layout_of(minor) == nullptr) return fmt::format("trainprof does not know Python 3.{}", minor);
  RemoteMemory memory(pid);
  memory.read(1, 0);
  if (!memory.is_forbidden()) return "its Python is free-threaded, hides its symbols, or has ended";
  return "that needs ptrace permission. Set kernel.yama.ptrace_scope to 0 or 1; in Docker, add "
         "--cap-add SYS_PTRACE";
}

}  // namespace trainprof::sampler
