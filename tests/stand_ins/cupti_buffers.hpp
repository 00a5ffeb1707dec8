// The activity buffers of the stand-in for CUPTI. Each thread has its own. One is held back until
// it is flushed and all its work has ended, and they come back newest first.
#pragma once

#include <cupti.h>

#include <algorithm>
#include <cstring>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "gpu.hpp"

namespace stand_in {

class Buffers {
 public:
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  std::size_t dropped = 0;
  std::recursive_mutex mutex;

  // It is incomplete until `ready_ns`.
  template <typename Record>
  void add(const Record& record, std::int64_t ready_ns) {
    const std::lock_guard lock(mutex);
    const auto is_usable = [](const Buffer& buffer) {
      return buffer.thread == std::this_thread::get_id() &&
             buffer.used + sizeof(Record) <= buffer.size;
    };
    auto buffer = std::ranges::find_if(
        held_, [](const Buffer& any) { return any.thread == std::this_thread::get_id(); });
    if (buffer == held_.end() || !is_usable(*buffer)) {
      Buffer fresh;
      std::size_t max_records = 0;
      in_callback([&] { request(&fresh.bytes, &fresh.size, &max_records); });
      require(reinterpret_cast<std::uintptr_t>(fresh.bytes) % 8 == 0, "a buffer is aligned");
      require(is_usable(fresh), "no buffer is refused, which crashes CUPTI before 12.9");
      buffer = held_.insert(held_.begin(), fresh);
    }
    std::memcpy(buffer->bytes + buffer->used, &record, sizeof record);
    buffer->times.push_back({buffer->used + offsetof(Record, start), ready_ns});
    buffer->used += sizeof record;
  }

  void flush(bool is_forced) {
    require(!is_in_callback, "no flush is made from a buffer's callback");
    const std::lock_guard lock(mutex);
    held_.remove_if([&](const Buffer& buffer) {
      for (const auto& [offset, ready_ns] : buffer.times) {
        if (ready_ns <= now_ns()) continue;
        if (!is_forced) return false;
        std::memset(buffer.bytes + offset, 0, 2 * sizeof(std::uint64_t));
      }
      in_callback([&] { complete(nullptr, 0, buffer.bytes, buffer.size, buffer.used); });
      return true;
    });
  }

  bool is_empty() const { return held_.empty(); }

 private:
  struct Buffer {
    std::uint8_t* bytes = nullptr;
    std::size_t size = 0;
    std::size_t used = 0;
    std::thread::id thread = std::this_thread::get_id();
    std::vector<std::pair<std::size_t, std::int64_t>>
        times;  // where they lie, and when they are known
  };

  static void in_callback(const auto& function) {
    is_in_callback = true;
    function();
    is_in_callback = false;
  }

  static inline thread_local bool is_in_callback = false;
  std::list<Buffer> held_;
};

}  // namespace stand_in
