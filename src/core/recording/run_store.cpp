#include "recording/run_store.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <tuple>

#include "base/error.hpp"
#include "base/text.hpp"

namespace trainprof::recording {
namespace {

namespace fs = std::filesystem;

using CopyHeading = std::array<std::uint32_t, 2>;

constexpr std::size_t moved_chunk_bytes = 1 << 20;

// A full disk does not count: switching to another folder would hide it.
bool is_folder_unavailable(int failure) {
  return failure == ENOENT || failure == ENOTDIR || failure == ESTALE || failure == ENOTCONN ||
         failure == EIO;
}

// Returns an errno, or 0; ENOENT also for a file that has become shorter than `offset`. The file
// is opened anew each time: that holds no descriptor for each process, and closing is what shows
// new bytes to other hosts of a network file system. With a fixed offset, a write that was left
// behind does no harm when it is done at last.
int write_at(const fs::path& path, std::uint64_t offset, std::string_view bytes) {
  const base::Fd file(
      ::open(path.c_str(), O_WRONLY | O_CLOEXEC | (offset == 0 ? O_CREAT : 0), 0666));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) return errno;
  const auto start = static_cast<off_t>(offset);
  if (S_ISREG(status.st_mode) && status.st_size < start) return ENOENT;
  ::lseek(file.get(), start, SEEK_SET);
  if (base::write_all(file.get(), bytes)) return 0;
  const int failure = errno;
  std::ignore = ::ftruncate(file.get(), start);
  return failure;
}

// False if the folder is gone, or has become another run's.
bool write_whole(const RunFolder& folder, const RunStore::Writer& write) {
  const std::optional<PinnedFolder> pinned = folder.pin();
  try {
    if (pinned) pinned->write(write);
    return pinned.has_value();
  } catch (const std::exception&) {
    if (folder.presence() == RunFolder::Presence::here) throw;
    return false;
  }
}

// How many of its `written` bytes a file still has.
std::uint64_t bytes_left(const fs::path& path, std::uint64_t written) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return 0;
  return S_ISREG(status.st_mode) ? std::min<std::uint64_t>(status.st_size, written) : written;
}

int flush_to_disk(const fs::path& path) {
  const base::Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  // EINVAL means that the file system does not support fsync.
  return file && (::fsync(file.get()) == 0 || errno == EINVAL) ? 0 : errno;
}

}  // namespace

fs::path make_local_folder(const fs::path& parent, const std::string& session) {
  std::string path = parent / fmt::format("trainprof-run-{}-XXXXXX", session);
  if (::mkdtemp(path.data()) == nullptr)
    throw base::Error("cannot write to {}: {}", parent.string(), base::describe_errno());
  return path;
}

RunStore::RunStore(std::shared_ptr<RunFolder> folder, StoreOptions options)
    : folder_(std::move(folder)), options_(std::move(options)), guard_(options_.patience) {
  std::string name = options_.local_parent / ".trainprof-XXXXXX";
  copy_ = base::Fd(::mkostemp(name.data(), O_CLOEXEC));
  if (copy_) ::unlink(name.c_str());
}

RunStore::File& RunStore::file_at(const fs::path& path) {
  return files_.try_emplace(path, File{static_cast<std::uint32_t>(files_.size())}).first->second;
}

RunStore::Appended RunStore::append(const fs::path& path, const Block& block, bool is_detail) {
  if (block.role == Block::Role::recent) {
    std::unique_lock lock(mutex_);
    file_at(recent_file_of(path)).is_recent = true;
    lock.unlock();
    return append(recent_file_of(path), block.bytes);
  }
  const Appended outcome = append(path, block.bytes, is_detail);
  if (block.role != Block::Role::gathered || outcome.failure != 0) return outcome;
  const std::lock_guard lock(mutex_);
  remove_recent(path);
  return outcome;
}

void RunStore::remove_recent(const fs::path& path) {
  const auto recent = files_.find(recent_file_of(path));
  if (recent == files_.end() || (recent->second.size == 0 && recent->second.local_size == 0))
    return;
  // Its events must be on disk in their new place first, should the host go down.
  const auto remove = [path, folder = folder_] {
    const std::optional<PinnedFolder> pinned = folder->pin();
    if (!pinned) return false;
    flush_to_disk(pinned->path_of(path));
    ::unlink(pinned->path_of(recent_file_of(path)).c_str());
    return true;
  };
  if (!local_since_ && !guard_.get(remove).value_or(false)) switch_to_local();
  if (local_) ::unlink(local_path(recent->first).c_str());
  recent->second = {.number = recent->second.number, .is_recent = true};
}

RunStore::Appended RunStore::append(const fs::path& path, std::string_view bytes, bool is_detail) {
  const std::lock_guard lock(mutex_);
  File& file = file_at(path);
  int failure = 0;
  if (!local_since_) {
    failure = write_to_run(path, file.size, bytes).value_or(EIO);
    if (failure == 0) file.size += bytes.size();
    if (is_folder_unavailable(failure)) switch_to_local();
  }
  if (local_since_) failure = append_local(path, file, bytes);
  if (failure != 0) return {failure};
  file.is_synced = false;
  return {.has_copy = !file.is_recent && keep_copy(file, bytes, is_detail)};
}

std::optional<int> RunStore::write_to_run(const fs::path& path, std::uint64_t offset,
                                          std::string_view bytes) const {
  const bool may_make_parent =
      offset == 0 && path.parent_path() != paths().recording();  // such as a capture's
  return guard_.get([path, offset, may_make_parent, folder = folder_, bytes = std::string(bytes)] {
    const std::optional<PinnedFolder> pinned = folder->pin();
    if (!pinned) return ENOENT;
    const fs::path file = pinned->path_of(path);
    if (may_make_parent) ::mkdir(file.parent_path().c_str(), 0777);
    return write_at(file, offset, bytes);
  });
}

fs::path RunStore::local_path(const fs::path& path) const {
  return local_.value().root / path.lexically_relative(paths().root);
}

int RunStore::append_local(const fs::path& path, File& file, std::string_view bytes) {
  if (!local_) return EIO;
  const fs::path local = local_path(path);
  std::error_code ignored;
  fs::create_directories(local.parent_path(), ignored);
  const int failure = write_at(local, file.local_size, bytes);
  if (failure == 0) file.local_size += bytes.size();
  return failure;
}

bool RunStore::keep_copy(const File& file, std::string_view bytes, bool is_detail) {
  const std::uint64_t room = is_detail ? options_.max_copy_bytes / 4 * 3 : options_.max_copy_bytes;
  if (!copy_ || copy_bytes_ + bytes.size() > room) return false;
  const CopyHeading heading{file.number, static_cast<std::uint32_t>(bytes.size())};
  std::string entry(reinterpret_cast<const char*>(heading.data()), sizeof heading);
  entry += bytes;
  if (::pwrite(copy_.get(), entry.data(), entry.size(), static_cast<off_t>(copy_bytes_)) !=
      std::ssize(entry)) {
    return false;
  }
  copy_bytes_ += entry.size();
  return true;
}

// By the files' numbers.
std::vector<std::string> RunStore::read_copies() const {
  std::vector<std::string> copies(files_.size());
  std::string all(copy_bytes_, '\0');
  all.resize(base::read_at(copy_.get(), all, 0));
  for (std::size_t at = 0; at + sizeof(CopyHeading) <= all.size();) {
    CopyHeading heading{};
    std::memcpy(heading.data(), &all[at], sizeof heading);
    copies.at(heading[0]).append(all, at + sizeof heading, heading[1]);
    at += sizeof heading + heading[1];
  }
  return copies;
}

void RunStore::put(const std::string& name, const Writer& write) {
  const std::lock_guard lock(mutex_);
  whole_files_[name] = write;
  if (local_since_) {
    if (local_) write(*local_);
    return;
  }
  const auto is_written =
      guard_.get([write, folder = folder_] { return write_whole(*folder, write); });
  if (!is_written.value_or(false)) switch_to_local();
}

void RunStore::switch_to_local() {
  local_since_ = Clock::now();
  try {
    const RunPaths local{make_local_folder(options_.local_parent, options_.session), paths().part};
    std::unique_lock lock(state_mutex_);
    local_ = local;
    lock.unlock();
    fs::create_directories(local.recording());
    const std::vector<std::string> copies = read_copies();
    for (auto& [path, file] : files_) {
      if (!file.is_recent) append_local(path, file, copies[file.number]);
      file.local_known = file.local_size;
    }
    for (const auto& [name, write] : whole_files_) write(local);
  } catch (const std::exception& error) {
    add_note(fmt::format("{} cannot be written, and neither can a local folder: {}.",
                         whole().root.string(), error.what()));
  }
  if (guard_.is_stalled()) note_location();
}

void RunStore::check_folder(Urgency urgency) {
  using enum RunFolder::Presence;
  const auto presence = guard_.get([folder = folder_] { return folder->presence(); });
  if (!local_since_ && presence == here) return;
  if (!local_since_) switch_to_local();
  if (!presence) return note_location();
  const bool is_renamed = presence == renamed;
  const bool is_due = urgency == Urgency::ending || (urgency == Urgency::asked && !is_renamed) ||
                      Clock::now() - local_since_.value() >=
                          (is_renamed ? options_.wait_after_renaming : options_.wait_after_removal);
  if (!is_due) return;
  const auto has_root = [root = whole().root] { return ::access(root.c_str(), F_OK) == 0; };
  if (urgency == Urgency::none && progress_ == progress_at_switch_.value_or(progress_) &&
      !guard_.get(has_root).value_or(false))
    return;
  if (move_back()) return;
  local_since_ = Clock::now();
  note_location();
}

bool RunStore::move_back() {
  const auto retaken = guard_.get([folder = folder_, session = options_.session] {
    const bool is_lost = folder->presence() != RunFolder::Presence::here;
    return std::pair(is_lost, !is_lost || folder->retake(session));
  });
  if (!retaken || !retaken->second) return false;
  has_lost_files_ = has_lost_files_ || retaken->first;
  try {
    for (const auto& [name, write] : whole_files_) {
      const auto again = [write = write, folder = folder_] { return write_whole(*folder, write); };
      if (!guard_.get(again).value_or(false)) return false;
    }
  } catch (const std::exception&) {
    return false;
  }
  for (auto& [path, file] : files_) {
    if (!move_back(path, file)) return false;
  }

  std::error_code ignored;
  if (local_) fs::remove_all(local_->root, ignored);
  for (auto& [path, file] : files_) file.local_size = file.local_known = 0;
  local_since_.reset();
  progress_at_switch_.reset();
  std::unique_lock lock(state_mutex_);
  local_.reset();
  location_note_.clear();
  lock.unlock();
  ++times_restored_;
  const std::string root = whole().root;
  if (std::exchange(has_noted_location_, false))
    base::say_without_waiting(fmt::format("the recording is back in {}", root));
  if (std::exchange(has_lost_files_, false)) {
    add_note(fmt::format("Files of {} were removed or moved while the job ran. {}", root,
                         std::exchange(has_lost_data_, false)
                             ? "Some had no copy, and their events are counted as dropped."
                             : "The recording was written again, whole."));
  }
  return true;
}

// Can be interrupted at any point, and called again.
bool RunStore::move_back(const fs::path& path, File& file) {
  const auto left = guard_.get([path, size = file.size] { return bytes_left(path, size); });
  if (!left) return false;
  if (file.is_recent && (file.size == 0 || *left < file.size)) {
    const auto remove = [path, folder = folder_] {
      const std::optional<PinnedFolder> pinned = folder->pin();
      if (pinned) ::unlink(pinned->path_of(path).c_str());
      return pinned.has_value();
    };
    if (!guard_.get(remove).value_or(false)) return false;
    file.size = 0;
  }
  if (*left < file.size) {
    has_lost_files_ = true;
    if (file.local_known < file.size) {
      has_lost_data_ = true;
      const std::lock_guard lock(state_mutex_);
      cut_files_.insert(path);
    }
    // What is left may be more than the copy has.
    file.size = *left > file.local_known ? *left : 0;
    if (file.size == 0) file.local_known = 0;
  }
  if (file.local_known == file.local_size) return true;
  const base::Fd local(::open(local_path(path).c_str(), O_RDONLY | O_CLOEXEC));
  while (file.local_known < file.local_size) {
    std::string chunk(std::min(file.local_size - file.local_known, moved_chunk_bytes), '\0');
    chunk.resize(base::read_at(local.get(), chunk, file.local_known));
    if (chunk.empty()) break;  // The local file was removed too; a reader counts what it had.
    if (write_to_run(path, file.size, chunk) != 0) return false;
    file.size += chunk.size();
    file.local_known += chunk.size();
    file.is_synced = false;
  }
  return true;
}

int RunStore::sync() {
  const std::lock_guard lock(mutex_);
  check_folder(Urgency::asked);
  std::vector<fs::path> unsynced{paths().recording()};
  for (auto& [path, file] : files_) {
    if (!std::exchange(file.is_synced, true)) unsynced.push_back(path);
  }
  int failure = 0;
  for (const fs::path& path : unsynced) {
    if (local_since_) break;
    const int outcome = guard_.get([path] { return flush_to_disk(path); }).value_or(ENOTCONN);
    if (outcome == EIO || !is_folder_unavailable(outcome)) {
      failure = std::max(failure, outcome);
    } else {
      switch_to_local();
      check_folder(Urgency::asked);
    }
  }
  if (!local_) return failure;
  for (const fs::path& path : unsynced) flush_to_disk(local_path(path));
  note_location();
  return failure;
}

void RunStore::tick(std::uint64_t progress) {
  const std::lock_guard lock(mutex_);
  progress_ = std::max(progress_, progress);
  check_folder(Urgency::none);
  if (local_since_ && !progress_at_switch_) progress_at_switch_ = progress_;
}

void RunStore::settle() {
  const std::lock_guard lock(mutex_);
  const auto are_whole = [guard = guard_, files = files_] {
    return std::ranges::all_of(files, [&](const auto& each) {
      guard.show_progress();
      return bytes_left(each.first, each.second.size) == each.second.size;
    });
  };
  if (!local_since_ && !guard_.get(are_whole).value_or(false)) switch_to_local();
  check_folder(Urgency::ending);
}

bool RunStore::attempt(std::function<void(RunFolder&)> work) const {
  return guard_.run([work = std::move(work), folder = folder_] { work(*folder); });
}

void RunStore::note_location() {
  if (!local_ || std::exchange(has_noted_location_, true)) return;
  const bool is_whole = std::ranges::all_of(files_, [](const auto& each) {
    return each.second.is_recent || each.second.local_known >= each.second.size;
  });
  std::string note = fmt::format(
      "{} {}, so the recording is in {} on this host until that changes.{}", whole().root.string(),
      guard_.is_stalled() ? "does not answer" : "is gone or cannot be written",
      local_->root.string(),
      is_whole ? "" : " Some of its earlier events are only in the first folder.");
  base::say_without_waiting(note);
  const std::lock_guard lock(state_mutex_);
  location_note_ = std::move(note);
}

void RunStore::add_note(std::string note) {
  if (std::ranges::count(notes_, note) > 0) return;
  base::say_without_waiting(note);
  const std::lock_guard lock(state_mutex_);
  notes_.push_back(std::move(note));
}

std::set<fs::path> RunStore::take_cut_files() {
  const std::lock_guard lock(state_mutex_);
  return std::exchange(cut_files_, {});
}

std::optional<RunPaths> RunStore::local() const {
  const std::lock_guard lock(state_mutex_);
  return local_;
}

std::vector<std::string> RunStore::notes() const {
  const std::lock_guard lock(state_mutex_);
  std::vector<std::string> all = notes_;
  if (!location_note_.empty()) all.push_back(location_note_);
  return all;
}

}  // namespace trainprof::recording
