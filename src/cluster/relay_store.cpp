#include "cluster/relay_store.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "recording/manifest.hpp"

#include <fstream>

namespace trainprof::cluster {

void RelayStore::post(NodeId node, std::function<void(const recording::RunPaths&)> write) {
  worker_.post([this, node, write = std::move(write)] {
    try {
      write(run_.relayed(std::to_string(node)));
    } catch (const std::exception& error) {
      if (!failure_) failure_ = error.what();
    }
  });
}

void RelayStore::store(NodeId node, model::Job job) {
  post(node, [job = std::move(job)](const recording::RunPaths& paths) {
    std::filesystem::create_directory(paths.recording());
    recording::write_manifest(paths.manifest(), job);
  });
}

void RelayStore::store(NodeId node, const ProcessNews& news) {
  std::string payload = to_payload(news);
  queued_bytes_ += payload.size();
  post(node, [this, number = news.process.number,
              payload = std::move(payload)](const recording::RunPaths& paths) {
    queued_bytes_ -= payload.size();
    const std::filesystem::path file = paths.process_file(number);
    if (!(std::ofstream(file, std::ios::app) << packer_.pack(payload) << std::flush))
      throw base::Error("cannot write {}: {}", file.string(), base::describe_errno());
  });
}

std::optional<std::string> RelayStore::finish() {
  std::optional<std::string> failure;
  worker_.post([&] { failure = failure_; });
  worker_.wait();
  return failure;
}

}  // namespace trainprof::cluster
