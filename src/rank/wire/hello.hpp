// How a probe connects to the agent: the variables that `trainprof run` sets, and the one message
// that the probe sends. There is no reply, so a stalled agent cannot delay a rank.
#pragma once

#include <array>
#include <cstdint>

namespace trainprof::wire {

// Covers this whole folder. Both sides must have the same one.
inline constexpr std::uint32_t version = 7;

inline constexpr const char* next_nvtx_tool_variable = "TRAINPROF_NEXT_NVTX_TOOL";
inline constexpr const char* cuda_tool_variable = "CUDA_INJECTION64_PATH";
inline constexpr const char* cuda_tool_file = "libtrainprof_cupti.so";
inline constexpr const char* socket_variable = "TRAINPROF_SOCKET";
inline constexpr const char* board_variable = "TRAINPROF_BOARD";

// The only part of a rank's environment that leaves it.
inline constexpr std::array launcher_variables{"RANK",
                                               "LOCAL_RANK",
                                               "WORLD_SIZE",
                                               "NODE_RANK",
                                               "GROUP_RANK",
                                               "LOCAL_WORLD_SIZE",
                                               "TORCHELASTIC_RESTART_COUNT",
                                               "OMPI_COMM_WORLD_RANK",
                                               "OMPI_COMM_WORLD_LOCAL_RANK",
                                               "OMPI_COMM_WORLD_SIZE",
                                               "MV2_COMM_WORLD_RANK",
                                               "MV2_COMM_WORLD_LOCAL_RANK",
                                               "MV2_COMM_WORLD_SIZE",
                                               "JSM_NAMESPACE_RANK",
                                               "JSM_NAMESPACE_LOCAL_RANK",
                                               "JSM_NAMESPACE_SIZE",
                                               "PALS_RANKID",
                                               "PALS_LOCAL_RANKID",
                                               "PMI_RANK",
                                               "MPI_LOCALRANKID",
                                               "PMI_SIZE",
                                               "SLURM_PROCID",
                                               "SLURM_LOCALID",
                                               "SLURM_NTASKS",
                                               "SLURM_STEP_ID",
                                               "SLURM_RESTART_COUNT",
                                               "JOB_COMPLETION_INDEX",
                                               "TPU_WORKER_ID"};

// A variable's text, cut to fit; empty when it is not set.
using VariableValue = std::array<char, 24>;
using LauncherValues = std::array<VariableValue, launcher_variables.size()>;

// Sent with up to two descriptors: the region's memfd, then the sender's pidfd.
struct Hello {
  std::uint32_t version;
  std::int32_t error;    // errno if the region could not be made; then no descriptor is sent
  std::uint32_t shrink;  // see Layout
  std::uint32_t reserved;
  std::int64_t start_ns;
  std::array<char, 32> program;
  LauncherValues launcher;
};

}  // namespace trainprof::wire
