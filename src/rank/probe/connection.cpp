#include "probe/connection.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>
#include <cstdlib>
#include <cstring>
#include "probe/clock.hpp"
#include "probe/gpu_port.hpp"
#include "probe/keep_errno.hpp"
#include "probe/names.hpp"
#include "probe/region_memory.hpp"
#include "wire/hello.hpp"
#include "wire/region.hpp"

namespace trainprof::probe {

constinit Connection connection{};

namespace {

constexpr long pidfd_open_call = 434;  // headers before Linux 5.3 lack it

pthread_mutex_t connecting = PTHREAD_MUTEX_INITIALIZER;
wire::LauncherValues announced;  // by this process, or the ancestor that it was forked from
bool is_fork_of_rank = false;
std::uint32_t python_minor = 0;

template <std::size_t Size>
void copy_text(std::array<char, Size>& to, const char* text) {
  if (text != nullptr) std::memcpy(to.data(), text, strnlen(text, Size - 1));
}

wire::LauncherValues read_launcher_values() {
  wire::LauncherValues values{};
  for (std::size_t i = 0; i < values.size(); ++i) {
    copy_text(values[i], std::getenv(wire::launcher_variables[i]));
  }
  return values;
}

// Growing a file past RLIMIT_FSIZE raises SIGXFSZ, and limited address space is the job's.
bool fits_limits(wire::Layout layout) {
  rlimit file{};
  rlimit address_space{};
  getrlimit(RLIMIT_FSIZE, &file);
  getrlimit(RLIMIT_AS, &address_space);
  return wire::guard_bytes + layout.size() <= file.rlim_cur &&
         layout.size() <= address_space.rlim_cur / 64;
}

// Returns the memfd, or -1 with errno set.
int create_region(wire::Region& region) {
  region.layout = {};
  while (!fits_limits(region.layout)) {
    if (++region.layout.shrink > wire::Layout::max_shrink) {
      errno = EFBIG;
      return -1;
    }
  }
  const std::size_t size = wire::guard_bytes + region.layout.size();
  const int memory = memfd_create("trainprof", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (memory < 0) return -1;
  if (ftruncate(memory, static_cast<off_t>(size)) != 0 ||
      fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0 ||
      !map_region(memory, region)) {
    const KeepErrno keep;
    close(memory);
    return -1;
  }
  return memory;
}

// A forked child keeps its parent's mapping.
bool map_board() {
  const char* path = std::getenv(wire::board_variable);
  if (connection.board != nullptr) return true;
  const int file = path == nullptr ? -1 : open(path, O_RDWR | O_CLOEXEC);
  if (file < 0) return false;
  struct stat status {};
  void* base = MAP_FAILED;
  if (fstat(file, &status) == 0 && status.st_size == sizeof(wire::Board)) {
    base = mmap(nullptr, sizeof(wire::Board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  }
  const KeepErrno keep;
  close(file);
  if (base != MAP_FAILED) connection.board = static_cast<wire::Board*>(base);
  return base != MAP_FAILED;
}

int connect_to_agent() {
  const char* path = std::getenv(wire::socket_variable);
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path == nullptr || std::strlen(path) >= sizeof address.sun_path) return -1;
  std::memcpy(address.sun_path, path, std::strlen(path) + 1);
  const int agent = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (agent < 0) return -1;
  if (connect(agent, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0) return agent;
  close(agent);
  return -1;
}

bool send_hello(int agent, wire::Hello hello, std::array<int, 2> descriptors) {
  const std::size_t count = descriptors[0] < 0 ? 0 : descriptors[1] < 0 ? 1 : 2;
  iovec bytes{&hello, sizeof hello};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof descriptors)> control{};
  msghdr message{.msg_iov = &bytes, .msg_iovlen = 1};
  if (count > 0) {
    message.msg_control = control.data();
    message.msg_controllen = CMSG_SPACE(count * sizeof(int));
    cmsghdr* rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_len = CMSG_LEN(count * sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), descriptors.data(), count * sizeof(int));
  }
  return sendmsg(agent, &message, MSG_NOSIGNAL) == sizeof hello;
}

// The kernel tells only a parent how a process ended, before Linux 6.15.
void record_exit(int code, void* /*unused*/) {
  if (!is_connected()) return;
  mark_leaving();
  note_other_tool();
  connection.region.header().exit_code.store(1 + (code & 0xff));
}

bool announce() {
  const int agent = connect_to_agent();
  if (agent < 0) return false;

  wire::Region& region = connection.region;
  wire::Hello hello{.version = wire::version, .start_ns = connection.start_ns};
  copy_text(hello.program, program_invocation_short_name);
  hello.launcher = announced = read_launcher_values();
  errno = EINVAL;
  const int memory = map_board() ? create_region(region) : -1;
  hello.error = memory < 0 ? errno : 0;
  hello.shrink = region.layout.shrink;
  if (memory >= 0) region.header().python_minor = python_minor;
  const int self = static_cast<int>(syscall(pidfd_open_call, getpid(), 0));

  const bool sent = send_hello(agent, hello, {memory, self});
  // `ulimit -n` also limits the descriptors that all of a user's processes have in flight on
  // sockets.
  if (!sent && errno == ETOOMANYREFS) {
    hello.error = ETOOMANYREFS;
    send_hello(agent, hello, {-1, -1});
  }
  for (const int descriptor : {agent, memory, self}) {
    if (descriptor >= 0) close(descriptor);
  }
  if (memory < 0) return false;
  if (!sent) {
    unmap_region(region);
    return false;
  }
  start_names();
  Tsc::ask_kernel();
  on_exit(record_exit, nullptr);
  return true;
}

}  // namespace

bool connect_once(bool is_rank) {
  const KeepErrno keep;
  pthread_mutex_lock(&connecting);
  Link link = connection.link.load();
  const bool may_be_new_rank = link == Link::forked || (link == Link::off && is_fork_of_rank);
  if (link == Link::untried ||
      (may_be_new_rank && (is_rank || read_launcher_values() != announced))) {
    link = announce() ? Link::connected : Link::off;
    is_fork_of_rank = false;
  } else if (link == Link::forked) {
    link = Link::off;
  }
  connection.link.store(link, std::memory_order_release);
  pthread_mutex_unlock(&connecting);
  return link == Link::connected;
}

bool find_board() {
  const KeepErrno keep;
  pthread_mutex_lock(&connecting);
  const bool is_mapped = map_board();
  pthread_mutex_unlock(&connecting);
  return is_mapped;
}

void mark_leaving() {
  if (!is_connected()) return;
  std::int64_t never = 0;
  connection.region.header().leaving_ns.compare_exchange_strong(never, wire::now_ns());
}

void disconnect_after_fork() {
  const KeepErrno keep;
  pthread_mutex_init(&connecting, nullptr);
  connection.start_ns = wire::now_ns();
  if (is_connected()) {
    unmap_region(connection.region);
    is_fork_of_rank = true;
  }
  if (is_fork_of_rank) connection.link.store(Link::forked);
}

// That function needs neither the GIL, nor an interpreter that has started.
void find_python() {
  const KeepErrno keep;
  const auto version = reinterpret_cast<const char* (*)()>(dlsym(RTLD_DEFAULT, "Py_GetVersion"));
  if (const char* text = version ? version() : ""; std::strncmp(text, "3.", 2) == 0)
    python_minor = static_cast<std::uint32_t>(std::strtoul(text + 2, nullptr, 10));
  dlerror();
}

}  // namespace trainprof::probe
