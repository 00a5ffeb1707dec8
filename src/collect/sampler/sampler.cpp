#include "sampler/sampler.hpp"

#include <pthread.h>

#include <condition_variable>
#include <thread>

#include "base/text.hpp"
#include "sampler/node_sampler.hpp"

namespace trainprof::sampler {

struct Sampler::Shared {
  void work(std::optional<int> rate) {
    NodeSampler node(rate);
    std::unique_lock lock(mutex);
    // A command that ends at once is not worth a look at /proc.
    for (auto next = std::chrono::steady_clock::now() + std::chrono::milliseconds(10);
         !changed.wait_until(lock, next, [&] { return is_stopping; });) {
      std::vector<Connection> taken = std::exchange(connections, {});
      lock.unlock();
      for (Connection& connection : taken) node.connect(std::move(connection));
      next = decltype(next)(std::chrono::nanoseconds(node.work()));
      lock.lock();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::vector<Connection> connections;
  bool is_stopping = false;
  bool has_stopped = false;
};

Sampler::Sampler(std::optional<int> rate) : shared_(std::make_shared<Shared>()) {
  std::thread([shared = shared_, rate] {
    ::pthread_setname_np(::pthread_self(), "sampler");
    try {
      shared->work(rate);
    } catch (const std::exception& error) {
      base::say(fmt::format("Sampling has stopped: {}", error.what()));
    }
    const std::lock_guard lock(shared->mutex);
    shared->has_stopped = true;
    shared->changed.notify_all();
  }).detach();
}

std::shared_ptr<RankSamples> Sampler::connect(pid_t pid, TrainingStateReader read_state) {
  auto samples = std::make_shared<RankSamples>();
  const std::lock_guard lock(shared_->mutex);
  std::erase_if(shared_->connections,
                [](const Connection& each) { return each.samples.expired(); });
  shared_->connections.push_back({pid, std::move(read_state), samples});
  return samples;
}

void Sampler::stop() {
  std::unique_lock lock(shared_->mutex);
  if (std::exchange(shared_->is_stopping, true)) return;
  shared_->changed.notify_all();
  shared_->changed.wait_for(lock, std::chrono::milliseconds(200),
                            [&] { return shared_->has_stopped; });
}

}  // namespace trainprof::sampler
