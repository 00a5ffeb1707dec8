// One rank of the job that `trainprof demo` runs, and an example of the C++ API. The ranks fit a
// linear model together, summing their gradients through rank 0. Rank 2 reads from slow storage.
//
//   trainprof run --nproc-per-node 4 -- demo-job
#include <netinet/in.h>
#include <unistd.h>
#include <trainprof/trainprof.hpp>

#include <array>
#include <cstdio>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;

constexpr int steps = 40;
constexpr int slow_rank = 2;
constexpr std::size_t batch_size = 4096;
// Each pass also sleeps, as a host does while a GPU works, so that four ranks fit on any machine.
constexpr auto pass_time = 8ms;
using Vector = std::array<float, 256>;

void check(bool is_fine, const char* what) {
  if (is_fine) return;
  std::perror(what);
  std::exit(1);
}

int number_from(const char* variable) {
  const char* text = std::getenv(variable);
  check(text != nullptr, variable);
  return std::stoi(text);
}

// Rank 0 gets a socket to each other rank, and they get one to rank 0.
std::vector<int> connect_ranks(int rank, int world_size) {
  sockaddr_in master{AF_INET, htons(number_from("MASTER_PORT")), {htonl(INADDR_LOOPBACK)}};
  const auto* address = reinterpret_cast<sockaddr*>(&master);
  std::vector<int> peers;
  if (rank == 0) {
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    check(bind(listener, address, sizeof master) == 0 && listen(listener, world_size) == 0,
          "listen");
    for (int peer = 1; peer < world_size; ++peer)
      peers.push_back(accept(listener, nullptr, nullptr));
    return peers;
  }
  for (int tries = 0; peers.empty(); ++tries) {
    const int peer = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(peer, address, sizeof master) == 0) {
      peers.push_back(peer);
    } else {
      check(tries < 3000, "connect");
      close(peer);
      std::this_thread::sleep_for(10ms);
    }
  }
  return peers;
}

void all_reduce(Vector& sum, int rank, const std::vector<int>& peers) {
  const trainprof::ScopedPhase phase(TRAINPROF_COMM_WAIT);
  const auto send_sum = [&] {
    for (const int peer : peers) check(send(peer, &sum, sizeof sum, 0) == sizeof sum, "send");
  };
  if (rank != 0) {
    send_sum();
    sum = {};
  }
  for (const int peer : peers) {
    Vector part{};
    check(recv(peer, &part, sizeof part, MSG_WAITALL) == sizeof part, "receive");
    for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += part[i];
  }
  if (rank == 0) send_sum();
}

// The target of each sample is the sum of its features.
std::vector<float> forward(const Vector& weights, const std::vector<Vector>& batch) {
  const trainprof::ScopedPhase phase(TRAINPROF_FORWARD);
  std::this_thread::sleep_for(pass_time);
  std::vector<float> errors;
  errors.reserve(batch.size());
  for (const Vector& sample : batch) {
    const float target = std::accumulate(sample.begin(), sample.end(), 0.0F);
    errors.push_back(std::inner_product(sample.begin(), sample.end(), weights.begin(), -target));
  }
  return errors;
}

Vector backward(const std::vector<float>& errors, const std::vector<Vector>& batch) {
  const trainprof::ScopedPhase phase(TRAINPROF_BACKWARD);
  std::this_thread::sleep_for(2 * pass_time);
  Vector gradient{};
  for (std::size_t sample = 0; sample < batch.size(); ++sample) {
    for (std::size_t i = 0; i < gradient.size(); ++i)
      gradient[i] += errors[sample] * batch[sample][i];
  }
  return gradient;
}

}  // namespace

int main() {
  const int rank = number_from("RANK");
  const int world_size = number_from("WORLD_SIZE");
  const std::vector<int> peers = connect_ranks(rank, world_size);

  std::minstd_rand random(rank + 1);
  std::uniform_real_distribution<float> feature(-1, 1);
  std::vector<Vector> batch(batch_size);
  for (Vector& sample : batch) {
    for (float& value : sample) value = feature(random);
  }

  Vector weights{};
  for (int step = 1; step <= steps; ++step) {
    {
      const trainprof::ScopedPhase phase(TRAINPROF_DATA);
      const trainprof::ScopedRange range("read batch");
      std::this_thread::sleep_for(rank == slow_rank ? 20ms : 1ms);
    }
    const std::vector<float> errors = forward(weights, batch);
    Vector gradient = backward(errors, batch);
    all_reduce(gradient, rank, peers);
    {
      const trainprof::ScopedPhase phase(TRAINPROF_OPTIMIZER);
      const float rate = 0.5F / static_cast<float>(batch_size * world_size);
      for (std::size_t i = 0; i < weights.size(); ++i) weights[i] -= rate * gradient[i];
    }
    const double squares = std::inner_product(errors.begin(), errors.end(), errors.begin(), 0.0);
    trainprof::counter("loss", squares / batch_size);
    trainprof::step(batch_size);
  }
}
