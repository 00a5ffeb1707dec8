// What a process's code objects say: their file, function and lines.
#pragma once

#include <unordered_map>

#include "model/stack_table.hpp"
#include "sampler/python_runtime.hpp"

namespace trainprof::sampler {

struct RawFrame {
  Address address = 0;
  Address code = 0;  // 0 stands for frames that were left out
  Address globals = 0;
  Address instruction = 0;
  Address previous = 0;

  // The same call, perhaps at another instruction.
  bool is_call(const RawFrame& other) const {
    return address == other.address && code == other.code && globals == other.globals &&
           previous == other.previous;
  }
  bool operator==(const RawFrame&) const = default;
};

struct ResolvedFrame {
  RawFrame raw;
  model::StackId stack = model::empty_stack;  // up to it
  std::int64_t expiry_ns = 0;                 // when its code may have become another's
};

class CodeCache {
 public:
  CodeCache(RemoteMemory& memory, const PythonRuntime& runtime, model::StackTable& stacks)
      : memory_(memory), runtime_(runtime), stacks_(stacks) {}

  // Nothing if it is not a valid frame.
  std::optional<ResolvedFrame> resolve(model::StackId caller, const RawFrame& frame,
                                       std::int64_t now_ns);

  bool has_seen_loader_loop() const { return has_seen_loader_loop_; }

 private:
  enum class Kind : std::uint8_t { shown, hidden, starts_process };
  struct Code {
    Kind kind = Kind::shown;
    model::FunctionId function = 0;
    int first_line = 0;
    std::int64_t bytes = 0;
    bool is_short_lived = false;
    std::int64_t first_seen_ns = 0;
    std::int64_t expiry_ns = 0;
    std::string line_table;
    std::vector<std::pair<std::int64_t, std::uint32_t>> lines;  // by offset, of those seen
  };
  // A freed object's address is soon that of another, but hardly in the same module.
  using Key = std::pair<Address, Address>;
  struct KeyHash {
    std::size_t operator()(const Key& key) const { return key.first * 31 + key.second; }
  };

  Code* find_code(const Key& key, std::int64_t now_ns);
  std::optional<Code> read_code(Address address);
  std::optional<std::string> read_string(Address string);
  std::uint32_t line_at(Code& code, std::int64_t offset) const;

  RemoteMemory& memory_;
  const PythonRuntime& runtime_;
  model::StackTable& stacks_;
  std::unordered_map<Key, Code, KeyHash> codes_;
  std::size_t held_bytes_ = 0;
  bool has_seen_loader_loop_ = false;
};

}  // namespace trainprof::sampler
