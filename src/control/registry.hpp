// Where a user's live sessions on this host are found: a private folder, with one folder for each.
// A session is alive exactly while its lock is held, so the name of one that was killed is free.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"

namespace trainprof::control {

std::filesystem::path control_socket(const std::string& session);

// Ownership of a session's name and folder.
class SessionClaim {
 public:
  // Nothing if a live session has the name. Throws Error if the folder cannot be made.
  static std::optional<SessionClaim> take(const std::string& name);

  SessionClaim(SessionClaim&&) = default;
  SessionClaim& operator=(SessionClaim&&) = default;
  ~SessionClaim() { release(); }

  void release();

  // Unique to this process, so that a dead namesake's ranks cannot join the session.
  std::filesystem::path rank_socket() const;
  std::filesystem::path board() const;

 private:
  SessionClaim(std::filesystem::path folder, base::Fd lock)
      : folder_(std::move(folder)), lock_(std::move(lock)) {}

  std::filesystem::path folder_;
  base::Fd lock_;
};

// Sorted.
std::vector<std::string> live_sessions();

// The named session, or the only one. Throws an Error that lists the live ones.
std::string choose_session(const std::optional<std::string>& name);

}  // namespace trainprof::control
