#include "agent/board_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/error.hpp"
#include "base/fd.hpp"

namespace trainprof::agent {

std::shared_ptr<wire::Board> create_board(const std::filesystem::path& path, const CapturePlan& plan) {
  const base::Fd file(::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  // A rank that wrote to a hole in the file on a full disk would get SIGBUS.
  int failure = file ? ::posix_fallocate(file.get(), 0, sizeof(wire::Board)) : errno;
  void* base = MAP_FAILED;
  if (failure == 0) {
    base = ::mmap(nullptr, sizeof(wire::Board), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
    failure = errno;
  }
  if (base == MAP_FAILED) throw base::Error("cannot create {}: {}", path.string(), base::describe_errno(failure));

  std::shared_ptr<wire::Board> board(static_cast<wire::Board*>(base), [](void* mapped) { ::munmap(mapped, sizeof(wire::Board)); });
  plan.step_range.copy(board->step_range.data(), wire::max_name_bytes);
  plan.trigger_range.copy(board->trigger_range.data(), wire::max_name_bytes);
  board->backend = plan.backend;
  board->ignores_range_end = plan.ignores_range_end ? 1 : 0;
  board->max_triggers = static_cast<std::uint16_t>(std::min<std::uint32_t>(plan.max_triggers.value_or(UINT32_MAX), wire::max_windows));
  board->has_steps = plan.step_range.empty() ? 0 : 1;
  board->revision = 1;
  board->heartbeat_ns = wire::now_ns();
  return board;
}

}  // namespace trainprof::agent
