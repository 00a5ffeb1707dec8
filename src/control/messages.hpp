// What a command and a live session say to each other: one line of request, then one JSON document.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace trainprof::control {

inline constexpr int protocol_version = 1;

enum class Request : std::uint8_t { status, stop, kill };

struct RankStatus {
  int rank = 0;
  std::string state;
  // Unknown for a rank that has not connected.
  std::optional<std::string> hostname;
  std::optional<int> pid;
  std::optional<std::uint64_t> step;
  std::optional<std::uint64_t> events;  // in the capture
  std::optional<std::uint64_t> dropped;
  bool complete = false;  // nothing of the capture is lost
};

struct Status {
  std::string session;
  int pid = 0;
  std::string output;
  std::vector<std::string> command;
  double elapsed = 0;
  std::optional<int> exit_code;  // once the job has ended
  bool capturing = false;
  std::optional<int> world_size;
  std::vector<RankStatus> ranks;
  std::vector<std::string> notes;
};

std::string encode(Request request);
std::optional<Request> decode_request(std::string_view line);

// These are also what `status --json` and `sessions --json` print.
std::string to_json(const Status& status);
std::string to_json(const std::vector<Status>& sessions);
std::optional<Status> decode_status(std::string_view json);

}  // namespace trainprof::control
