// The buffers that CUPTI fills. It returns one only when all its records are complete, which with a
// busy GPU means some time after it is full. So buffers are small, and numbered as they go out.
#pragma once

#include <cstddef>
#include <cstdint>

namespace trainprof::cupti {

struct alignas(16) Buffer {
  Buffer* previous;  // among those not yet recycled
  Buffer* next;
  Buffer* next_completed;
  std::uint64_t number;
  std::size_t size;
  std::size_t used;

  std::uint8_t* bytes() { return reinterpret_cast<std::uint8_t*>(this + 1); }
};

// CUPTI's two callbacks, which do no more than this. Past a limit none is lent, and CUPTI counts
// the records that it drops.
void lend_buffer(std::uint8_t** bytes, std::size_t* size);
void return_buffer(std::uint8_t* bytes, std::size_t used);

// The oldest that has come back, or null.
Buffer* take_completed();
void recycle(Buffer* buffer);

std::uint64_t buffers_lent();
// Whether a buffer up to that number is still out, or not yet recycled.
bool awaits_buffer(std::uint64_t last_number);
// After a forced flush, what is still out will not come.
void give_up_on_buffers(std::uint64_t last_number);

}  // namespace trainprof::cupti
