#include "recording/disk_writer.hpp"

#include <fcntl.h>

#include <ostream>
#include <tuple>

#include "base/files.hpp"
#include "recording/block.hpp"
#include "recording/payload.hpp"

namespace trainprof::recording {
namespace {

// Returns an errno, or 0. The file is opened anew each time: that holds no descriptor for each
// process, and closing is what shows new bytes to other hosts of a network file system.
int append_whole(const std::filesystem::path& path, std::string_view bytes) {
  const base::Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file) return errno;
  const off_t size_before = ::lseek(file.get(), 0, SEEK_END);
  if (base::write_all(file.get(), bytes)) return 0;
  const int failure = errno;
  std::ignore = ::ftruncate(file.get(), size_before);
  return failure;
}

int flush_to_disk(const std::filesystem::path& path) {
  const base::Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  // EINVAL: the file system has no such thing to do.
  return file && (::fsync(file.get()) == 0 || errno == EINVAL) ? 0 : errno;
}

}  // namespace

void DiskWriter::append(Block block) {
  const bool is_detail = block.stream != model::telemetry_stream;
  const std::lock_guard lock(mutex_);
  if (queued_bytes_ + block.bytes.size() >
      (is_detail ? max_queued_bytes / 4 * 3 : max_queued_bytes)) {
    discarded_[{block.process, block.stream}] += block.event_count;
    return;
  }
  queued_bytes_ += block.bytes.size();
  if (!is_finished_) worker_.post([this, queued = std::move(block)] { write(queued); });
}

void DiskWriter::count_as_discarded(const Block& block) {
  const std::lock_guard lock(mutex_);
  discarded_[{block.process, block.stream}] += block.event_count;
}

void DiskWriter::post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  if (!is_finished_) worker_.post(std::move(task));
}

std::future<void> DiskWriter::sync() {
  const auto done = std::make_shared<std::promise<void>>();
  post([this, done] {
    int failure = flush_to_disk(folder_.paths().recording());
    for (const std::uint32_t process : std::exchange(unsynced_, {})) {
      if (const int more = flush_to_disk(folder_.paths().process_file(process))) failure = more;
    }
    const std::lock_guard lock(mutex_);
    if (failure_ == 0) failure_ = failure;
    done->set_value();
  });
  return done->get_future();
}

void DiskWriter::finish() {
  std::unique_lock lock(mutex_);
  is_finished_ = true;
  lock.unlock();
  worker_.wait();
}

int DiskWriter::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

std::uint64_t DiskWriter::discarded_events(std::uint32_t process, model::StreamId stream) const {
  const std::lock_guard lock(mutex_);
  const auto found = discarded_.find({process, stream});
  return found == discarded_.end() ? 0 : found->second;
}

void DiskWriter::write(const Block& block) {
  const std::filesystem::path path = folder_.paths().process_file(block.process);
  const bool is_telemetry = block.stream == model::telemetry_stream;
  const int earlier = failure();
  const int first_try = earlier == 0 || is_telemetry ? append_whole(path, block.bytes) : earlier;
  int outcome = first_try;
  if (first_try != 0 && earlier == 0) {
    folder_.spend_half_of_reserve();
    if (is_telemetry) outcome = append_whole(path, block.bytes);
  }
  if (outcome == 0) unsynced_.insert(block.process);

  const std::lock_guard lock(mutex_);
  queued_bytes_ -= block.bytes.size();
  if (failure_ == 0) failure_ = first_try;
  if (outcome != 0) discarded_[{block.process, block.stream}] += block.event_count;
}

void write_ledger(const RunPaths& paths, const std::vector<model::Process>& processes) {
  if (processes.empty()) return;
  base::replace_file(paths.ledger(), [&](std::ostream& out) {
    BlockPacker packer;
    PayloadBuilder builder;
    for (const model::Process& process : processes) {
      out << packer.pack(builder.finish(process, model::telemetry_stream));
    }
  });
}

}  // namespace trainprof::recording
