#include "launch/witness.hpp"

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <string>

#include "launch/signal_gate.hpp"

namespace trainprof::launch {
namespace {

// Schedulers signal a job's processes one by one, and may come to the witness after us.
constexpr long grace_ms = 20;
constexpr int answer_timeout_ms = 2000;

}  // namespace

Witness::Witness() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  socket_ = base::Fd(ends[0]);
  const base::Fd theirs(ends[1]);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
  std::string name(witness_name);
  const std::array<char*, 2> arguments{name.data(), nullptr};
  if (::posix_spawn(&pid_, "/proc/self/exe", &actions, nullptr, arguments.data(), environ) != 0) {
    pid_ = 0;
  }
  ::posix_spawn_file_actions_destroy(&actions);
}

bool Witness::has_received(int signal) const {
  char answer = 0;
  while (::recv(socket_.get(), &answer, 1, MSG_DONTWAIT) == 1) {
    // An answer that came too late is not the answer to this question.
  }
  const auto question = static_cast<char>(signal);
  return ::send(socket_.get(), &question, 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1 &&
         base::wait_readable(socket_.get(), answer_timeout_ms) &&
         ::recv(socket_.get(), &answer, 1, 0) == 1 && answer == 1;
}

void Witness::forget(pid_t reaped) {
  if (reaped == pid_) pid_ = 0;
}

void Witness::dismiss() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(std::exchange(pid_, 0), nullptr, 0);
}

int serve_as_witness() {
  ::prctl(PR_SET_NAME, std::string(witness_name).c_str());
  for (const int descriptor : base::open_descriptors()) {
    if (descriptor != STDIN_FILENO) ::close(descriptor);
  }
  // The socket ends when trainprof does, however that happens.
  for (char signal = 0; ::read(STDIN_FILENO, &signal, 1) == 1;) {
    const char answer = take_signal(signal, grace_ms) ? 1 : 0;
    if (::write(STDIN_FILENO, &answer, 1) != 1) break;
  }
  ::_exit(0);
}

}  // namespace trainprof::launch
