// What `trainprof run` was asked to do.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace trainprof::config {

struct Settings {
  std::vector<std::string> command;

  std::optional<std::string> output;
  bool force_overwrite = false;
  std::optional<std::string> session;

  std::optional<int> nproc_per_node;
  std::optional<int> nnodes;
  std::optional<int> node_rank;
  std::optional<std::string> master_addr;
  std::optional<int> master_port;

  std::optional<std::string> step_range;
  std::uint64_t max_detail = std::uint64_t{1} << 30;
  bool dry_run = false;
};

}  // namespace trainprof::config
