#include "recording/run_folder.hpp"

#include <fcntl.h>
#include <fnmatch.h>

#include <algorithm>
#include <tuple>

#include "base/error.hpp"
#include "base/files.hpp"

namespace trainprof::recording {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t max_reserve_bytes = 2 << 20;

std::vector<fs::path> matching(const fs::path& folder, const char* pattern) {
  std::vector<fs::path> found;
  std::error_code ignored;
  if (fs::is_symlink(folder, ignored)) return found;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    if (::fnmatch(pattern, entry.path().filename().c_str(), FNM_EXTMATCH) == 0) {
      found.push_back(entry.path());
    }
  }
  return found;
}

std::vector<fs::path> capture_folders(const RunPaths& paths) {
  return matching(paths.root / ".", "capture-+([0-9])");
}

// HOST.log is a name that the job's own logs could have too.
bool is_nsys_log(const fs::path& file) {
  constexpr std::string_view first_words = "$ nsys ";
  std::error_code ignored;
  return fs::is_regular_file(file, ignored) &&
         base::read_file(file, first_words.size()) == first_words;
}

// The files under names that a run takes, whoever wrote them.
std::vector<fs::path> run_files(const RunPaths& paths) {
  // Where the job wrote a summary.json of its own, ours has another name.
  const bool is_summary_ours = matching(paths.root / ".", "trainprof-summary.json").empty();
  std::vector<fs::path> files =
      matching(paths.root / ".", is_summary_ours ? "@(run|summary).json?(.partial)"
                                                 : "@(run|trainprof-summary).json?(.partial)");
  for (const auto& more : {matching(paths.telemetry(), "rank-+([0-9]).json?(.partial)"),
                           matching(paths.recording(), "*.tpr")}) {
    files.insert(files.end(), more.begin(), more.end());
  }
  for (const fs::path& capture : capture_folders(paths)) {
    const auto more = matching(capture,
                               "@(rank-+([0-9]).@(pt.trace.json|et.json|memory.pickle)?(.gz)|*.@("
                               "nsys-rep|sqlite|nic.csv))?(.partial)");
    files.insert(files.end(), more.begin(), more.end());
    std::ranges::copy_if(matching(capture, "*.log"), std::back_inserter(files), is_nsys_log);
  }
  return files;
}

bool is_our_run(const RunPaths& paths) {
  const std::string manifest = base::read_file(paths.manifest(), 16 << 20).value_or("");
  return !matching(paths.recording(), "*.tpr").empty() ||
         (manifest.find("\"format_version\"") != std::string::npos &&
          manifest.find("\"trainprof\"") != std::string::npos);
}

// What the ranks' trackers hand each other while the job runs.
void remove_exchange(const RunPaths& paths) {
  std::error_code ignored;
  fs::remove_all(paths.recording() / ".exchange", ignored);
}

void remove_run_files(const RunPaths& paths) {
  remove_exchange(paths);
  for (const fs::path& file : run_files(paths)) {
    if (::unlink(file.c_str()) != 0) {
      throw base::Error("cannot remove {}: {}", file.string(), base::describe_errno());
    }
  }
  ::rmdir(paths.telemetry().c_str());
  for (const fs::path& capture : capture_folders(paths)) ::rmdir(capture.c_str());
}

void check_may_write(const RunPaths& paths, bool overwrite) {
  const std::string root = paths.root.string();
  if (base::is_locked(paths.reserve())) {
    throw base::Error("a live session is writing to {}; choose another folder with -o", root);
  }
  const std::vector<fs::path> files = run_files(paths);
  if (files.empty()) return;
  if (!is_our_run(paths)) {
    throw base::Error(
        "{} was not written by trainprof and is in the way; choose another folder with -o",
        files.front().lexically_normal().string());
  }
  if (!overwrite) {
    throw base::Error(
        "{} already holds a run; choose another folder with -o, or replace it with "
        "--force-overwrite",
        root);
  }
}

[[noreturn]] void fail_to_create(const RunPaths& paths, int failure) {
  if (failure == ENOSPC || failure == EDQUOT) throw DiskFull{};
  throw base::Error("cannot create the run {}: {}; choose another folder with -o",
                    paths.root.string(), base::describe_errno(failure));
}

}  // namespace

fs::path RunPaths::capture(std::uint32_t number) const {
  return root / fmt::format("capture-{}", number);
}

fs::path RunPaths::rank_telemetry(int rank) const {
  return telemetry() / fmt::format("rank-{}.json", rank);
}

fs::path RunPaths::process_file(std::uint32_t number) const {
  return recording() / fmt::format("process-{}.tpr", number);
}

bool RunPaths::is_occupied() const {
  return base::is_locked(reserve()) || !run_files(*this).empty();
}

RunFolder::RunFolder(RunPaths paths, bool overwrite, const Seat& /*seat*/)
    : paths_(std::move(paths)) {
  check_may_write(paths_, overwrite);
  std::error_code failure;
  has_made_root_ = fs::create_directories(paths_.root, failure);
  if (!failure) fs::create_directory(paths_.recording(), failure);
  if (failure) fail_to_create(paths_, failure.value());
  reserve_ =
      base::Fd(::open(paths_.reserve().c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
  if (!reserve_) fail_to_create(paths_, errno);
  if (!base::try_lock(reserve_.get())) fail_to_create(paths_, EBUSY);
  remove_run_files(paths_);

  const std::uintmax_t available = fs::space(paths_.root, failure).available;
  reserve_bytes_ = static_cast<off_t>(std::min(max_reserve_bytes, available / 2));
  ::posix_fallocate(reserve_.get(), 0, reserve_bytes_);
}

RunFolder::~RunFolder() {
  remove_exchange(paths_);
  ::unlink(paths_.reserve().c_str());
}

void RunFolder::spend_half_of_reserve() const {
  std::ignore = ::ftruncate(reserve_.get(), reserve_bytes_ / 2);
}

void RunFolder::spend_reserve() const { std::ignore = ::ftruncate(reserve_.get(), 0); }

void RunFolder::discard() const {
  remove_run_files(paths_);
  ::unlink(paths_.reserve().c_str());
  ::rmdir(paths_.recording().c_str());
  if (has_made_root_) ::rmdir(paths_.root.c_str());
}

}  // namespace trainprof::recording
