// The process's link to the agent. It is made at the first event, because some launchers set the
// rank's variables only after start-up, and it keeps no descriptor open.
#pragma once

#include <atomic>
#include <cstdint>
#include "wire/board.hpp"
#include "wire/region.hpp"

namespace trainprof::probe {

enum class Link : std::uint8_t {
  untried,
  connected,
  forked,  // records again only if its rank differs from its parent's
  off,
};

struct Connection {
  std::atomic<Link> link;
  wire::Region region;    // valid while connected
  wire::Board* board;     // likewise, and after find_board()
  std::int64_t start_ns;  // when the probe was loaded, or the process forked
};

extern constinit Connection connection;

// `is_rank` connects even a forked child that has its parent's variables.
bool connect_once(bool is_rank);

inline bool connected() {
  const Link link = connection.link.load(std::memory_order_acquire);
  return link == Link::connected || (link != Link::off && connect_once(false));
}

// Never connects.
inline bool is_connected() {
  return connection.link.load(std::memory_order_acquire) == Link::connected;
}

inline void count_dropped_telemetry() {
  connection.region.header().dropped_telemetry.fetch_add(1, std::memory_order_relaxed);
}

// Maps the board without connecting. False outside a run.
bool find_board();

// Notes when shutdown began. Never connects.
void mark_leaving();

// Drops the parent's region in a forked child.
void disconnect_after_fork();

// Notes which CPython the process is, if any, so that the agent can say why it has no stacks. At
// load, when the loader's lock is held anyway.
void find_python();

}  // namespace trainprof::probe
