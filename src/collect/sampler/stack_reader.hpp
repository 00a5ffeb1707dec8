// Reads the threads and stacks of a CPython process that may be running. Any value can be stale or
// wrong, so every walk has a limit, and a stack counts only if it is seen again unchanged.
#pragma once

#include "sampler/code_cache.hpp"

namespace trainprof::sampler {

struct PythonThread {
  Address state = 0;
  std::uint64_t pthread = 0;
  pid_t native_id = 0;  // in the process's own PID namespace; 0 or wrong if unknown

  bool operator==(const PythonThread&) const = default;
};

// What makes the next read of one thread cheap.
struct LastStack {
  std::vector<Address> blocks;
  std::vector<ResolvedFrame> frames;  // outermost first
  int doubted_reads = 0;   // that are checked more, since the stack has been changing fast
  bool has_ended = false;  // its state is now another thread's, or freed
};

class StackReader {
 public:
  StackReader(pid_t pid, const PythonRuntime& runtime, model::StackTable& stacks)
      : memory_(pid), runtime_(runtime), codes_(memory_, runtime_, stacks) {}
  StackReader(const StackReader&) = delete;
  StackReader& operator=(const StackReader&) = delete;

  // Oldest first.
  std::vector<PythonThread> threads();
  bool has_new_thread();

  // Nothing if the read was torn. Where the innermost calls come and go within microseconds, it is
  // the part of the stack that stood still.
  std::optional<model::StackId> read(const PythonThread& thread, LastStack& last,
                                     std::int64_t now_ns);

  // If `futex` belongs to the GIL, the state of the one of `threads` that holds it.
  std::optional<Address> gil_holder(Address futex, std::span<const PythonThread> threads);

  const PythonRuntime& runtime() const { return runtime_; }
  RemoteMemory& memory() { return memory_; }
  bool is_loader_worker() const { return codes_.has_seen_loader_loop(); }

 private:
  struct Walk {
    std::vector<RawFrame> frames;                       // innermost first
    std::vector<std::pair<Address, Address>> pointers;  // that led to those, and their values
  };
  // A call from C puts a frame on the C stack, each in a page of its own. Where that led is
  // remembered, and holds while the frames on both sides are the same.
  struct Shortcut {
    RawFrame callee;
    RawFrame caller;
  };

  RawFrame decode(Address address, const char* bytes) const;
  bool walk(const PythonThread& thread, LastStack& last, Walk& found);
  enum class Change : std::uint8_t { none, instruction, call };
  Change check(const Walk& found);
  bool is_steady(const Walk& found, bool has_moved);
  std::optional<model::StackId> resolve(std::vector<RawFrame>& frames, LastStack& last,
                                        std::int64_t now_ns);

  RemoteMemory memory_;
  PythonRuntime runtime_;
  CodeCache codes_;
  Address thread_list_ = 0;
  Address newest_thread_ = 0;
  std::vector<Shortcut> shortcuts_;  // a cache, by a hash of the callee
};

}  // namespace trainprof::sampler
