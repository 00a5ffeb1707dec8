#include "recording/run_folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <optional>
#include <tuple>

#include "base/error.hpp"
#include "base/files.hpp"
#include "recording/manifest.hpp"
#include "recording/run_files.hpp"
#include "recording/run_lock.hpp"

namespace trainprof::recording {
namespace {

namespace fs = std::filesystem;

// The leader also writes the reports. Of the others there may be a thousand on one disk.
constexpr std::uintmax_t leader_reserve_bytes = 2 << 20;
constexpr std::uintmax_t follower_reserve_bytes = 64 << 10;

[[noreturn]] void fail_to_create(const RunPaths& paths, int failure) {
  if (failure == ENOSPC || failure == EDQUOT) throw DiskFull{};
  throw base::Error("cannot create the run {}: {}; choose another folder with -o",
                    paths.root.string(), base::describe_errno(failure));
}

}  // namespace

RunFolder::RunFolder(RunPaths paths, bool overwrite, NodeSlot slot,
                     const std::function<void()>& on_progress)
    : whole_(std::move(paths)),
      slot_(std::move(slot)),
      is_shared_(!slot_.job_key.empty() || !slot_.is_leader) {
  std::error_code failure;
  has_made_root_ = !fs::exists(whole_.root, failure);
  const bool had_recording = fs::exists(whole_.recording(), failure);
  try {
    take_slot(overwrite, on_progress);
  } catch (...) {
    if (!had_recording) ::rmdir(whole_.recording().c_str());
    throw;
  }
  fill_reserve();
}

// Returns an errno, or 0.
int RunFolder::lock_reserve() {
  base::Fd file(::open(paths_.reserve().c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
  if (!file) return errno;
  if (!base::try_lock(file.get())) return EBUSY;
  reserve_ = std::move(file);
  return 0;
}

void RunFolder::fill_reserve() {
  std::error_code failure;
  const std::uintmax_t available = fs::space(paths_.root, failure).available;
  reserve_bytes_ = static_cast<off_t>(
      std::min(slot_.is_leader ? leader_reserve_bytes : follower_reserve_bytes, available / 2));
  ::posix_fallocate(reserve_.get(), 0, reserve_bytes_);
}

void RunFolder::take_slot(bool overwrite, const std::function<void()>& on_progress) {
  std::optional<RunLock> run_lock;
  // A live run is never replaced, so a thousand nodes can join it without taking the RunLock.
  std::optional<Placement> beside_live;
  const auto has_place_beside_live = [&] {
    on_progress();
    if (!whole_.is_live()) return false;
    const Placement found = place_node(whole_, slot_, overwrite);
    if (!found.is_first && RunPaths{found.paths.root}.is_live()) beside_live = found;
    return beside_live.has_value();
  };
  if (is_shared_) run_lock.emplace(whole_, has_place_beside_live);
  const Placement place = beside_live ? *beside_live : place_node(whole_, slot_, overwrite);
  if (run_lock && run_lock->failure() != 0) fail_to_create(whole_, run_lock->failure());
  paths_ = place.paths;
  on_progress();

  std::error_code failure;
  fs::create_directories(RunPaths{paths_.root}.recording(), failure);
  if (failure) fail_to_create(whole_, failure.value());
  if (run_lock && place.is_first) {
    remove_run({paths_.root}, [&] {
      run_lock->show_progress();
      on_progress();
    });
    if (const int number = mark_as_ours(paths_, slot_)) fail_to_create(whole_, number);
  }
  if (place.is_retry) remove_part(paths_);
  if (!place.is_first && !RunPaths{paths_.root}.is_live()) mark_ended_parts({paths_.root});
  fs::create_directory(paths_.recording(), failure);
  if (failure) fail_to_create(whole_, failure.value());
  if (const int number = lock_reserve()) fail_to_create(whole_, number);
  // Without the RunLock, only the lock on the reserve keeps a second session out, so that was taken
  // first.
  if (!run_lock) remove_run(paths_, on_progress);
  hide_from_git(paths_);
}

RunFolder::Presence RunFolder::presence_at(const RunPaths& paths) const {
  struct stat named {};
  struct stat held {};
  const bool is_named = ::stat(paths.reserve().c_str(), &named) == 0;
  if (!is_live_) return Presence::here;
  if (::fstat(reserve_.get(), &held) != 0 || held.st_nlink == 0) return Presence::removed;
  return is_named && named.st_ino == held.st_ino ? Presence::here : Presence::renamed;
}

std::optional<PinnedFolder> RunFolder::pin() const {
  PinnedFolder pinned(paths_);
  if (presence_at(pinned.paths()) != Presence::here) return std::nullopt;
  return pinned;
}

bool RunFolder::retake(const std::string& session) {
  std::error_code failure;
  if (fs::exists(paths_.manifest(), failure) && !is_manifest_of(paths_.manifest(), session))
    return false;
  fs::create_directories(paths_.recording(), failure);
  if (failure || lock_reserve() != 0) return false;
  if (is_shared_ && !fs::exists(paths_.job_file(), failure)) mark_as_ours(paths_, slot_);
  hide_from_git(paths_);
  fill_reserve();
  return true;
}

void RunFolder::release() {
  if (!reserve_) return;
  const bool is_ours = presence() == Presence::here;
  end_liveness();
  if (is_ours && !are_others_live()) remove_exchange(paths_);
  reserve_ = {};
}

void RunFolder::end_liveness() {
  if (is_live_ && presence() == Presence::here) ::unlink(paths_.reserve().c_str());
  is_live_ = false;
}

bool RunFolder::are_others_live() const {
  std::vector<RunPaths> parts = paths_.other_parts();
  parts.insert(parts.begin(), {paths_.root});
  return std::ranges::any_of(parts, [&](const RunPaths& other) {
    return other.part != paths_.part && base::is_locked(other.reserve());
  });
}

void RunFolder::free_half_of_reserve() const {
  std::ignore = ::ftruncate(reserve_.get(), reserve_bytes_ / 2);
}

void RunFolder::spend_reserve() const { std::ignore = ::ftruncate(reserve_.get(), 0); }

void RunFolder::discard() const {
  const RunPaths run{paths_.root};
  {
    std::optional<RunLock> run_lock;
    if (is_shared_) run_lock.emplace(whole_);
    ::unlink(paths_.reserve().c_str());
    remove_part(paths_);
    if (run.has_recorded() || run.is_live() || !run.other_parts().empty()) return;
    remove_run(run);
  }
  ::rmdir(run.recording().c_str());
  if (has_made_root_ || run.root != whole_.root) ::rmdir(run.root.c_str());
}

}  // namespace trainprof::recording
