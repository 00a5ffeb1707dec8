#include "control/registry.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/variables.hpp"

namespace trainprof::control {
namespace {

namespace fs = std::filesystem;

// Not under TMPDIR or XDG_RUNTIME_DIR: a batch job and a login shell disagree about those, and
// TMPDIR can be too long for a socket.
fs::path registry_path() {
  return fs::absolute(base::variable_or("TRAINPROF_RUNTIME_DIR", "/tmp")) /
         fmt::format("trainprof-{}", ::geteuid());
}

// False if it does not exist.
bool check_private(const fs::path& folder) {
  struct stat status {};
  if (::lstat(folder.c_str(), &status) != 0) return false;
  if (!S_ISDIR(status.st_mode) || status.st_uid != ::geteuid() || (status.st_mode & 077) != 0) {
    throw base::Error(
        "{} is not a folder that only you can open; remove it, or set "
        "TRAINPROF_RUNTIME_DIR to another folder",
        folder.string());
  }
  return true;
}

void make_folder(const fs::path& folder) {
  if (::mkdir(folder.c_str(), 0700) == 0 || errno == EEXIST) return;
  throw base::Error(
      "cannot create {}: {}; point TRAINPROF_RUNTIME_DIR at a local folder that exists",
      folder.string(), base::describe_errno());
}

void remove_endpoints(const fs::path& folder) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.is_socket(ignored) || entry.path().extension() == ".board")
      fs::remove(entry, ignored);
  }
}

// A member's is .NAME+MEMBER, as no session's name starts with a dot. A long member is hashed,
// since a socket's path is short.
std::string folder_name(const std::string& session, const std::string& member) {
  if (member.empty()) return session;
  if (member.size() <= 8) return fmt::format(".{}+{}", session, member);
  return fmt::format(".{}+{:08x}", session, std::hash<std::string>{}(member) % (1ULL << 32));
}

struct Tenant {
  std::string session;
  std::string member;

  auto operator<=>(const Tenant&) const = default;
};

Tenant tenant_of(const std::string& folder) {
  const std::size_t plus = folder.rfind('+');
  if (!folder.starts_with('.') || plus == std::string::npos) return {folder, ""};
  return {folder.substr(1, plus - 1), folder.substr(plus + 1)};
}

// Sorted.
std::vector<Tenant> live_tenants() {
  const fs::path registry = registry_path();
  if (!check_private(registry)) return {};
  std::vector<Tenant> live;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(registry, ignored)) {
    if (!entry.is_directory(ignored)) continue;
    const Tenant tenant = tenant_of(entry.path().filename());
    if (base::is_locked(entry.path() / "lock")) {
      live.push_back(tenant);
    } else if (fs::is_socket(entry.path() / "control", ignored)) {
      // Giving it up removes what a killed one left.
      SessionClaim::take(tenant.session, tenant.member);
    }
  }
  std::ranges::sort(live);
  return live;
}

}  // namespace

fs::path control_socket(const std::string& session) {
  return registry_path() / session / "control";
}

fs::path node_socket(const std::string& session) { return registry_path() / session / "nodes"; }

std::optional<SessionClaim> SessionClaim::take(const std::string& name, const std::string& member) {
  const fs::path folder = registry_path() / folder_name(name, member);
  make_folder(folder.parent_path());
  check_private(folder.parent_path());
  // The last owner may remove the folder between any two of these calls.
  for (int tries = 0; tries < 100; ++tries) {
    make_folder(folder);
    base::Fd lock(::open((folder / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (!lock && errno != ENOENT) break;
    if (!lock) continue;
    if (!base::try_lock(lock.get())) return std::nullopt;
    struct stat status {};
    if (::fstat(lock.get(), &status) != 0 || status.st_nlink == 0) continue;
    remove_endpoints(folder);
    return SessionClaim(folder, std::move(lock));
  }
  throw base::Error("cannot lock {}: {}", folder.string(), base::describe_errno());
}

void SessionClaim::release() {
  if (!lock_) return;
  remove_endpoints(folder_);
  ::unlink((folder_ / "lock").c_str());
  ::rmdir(folder_.c_str());
  lock_ = {};
}

fs::path SessionClaim::control_socket() const { return folder_ / "control"; }

fs::path SessionClaim::rank_socket() const { return folder_ / std::to_string(::getpid()); }

fs::path SessionClaim::board() const { return rank_socket().replace_extension(".board"); }

std::vector<std::string> live_sessions() {
  std::vector<std::string> names;
  for (const Tenant& tenant : live_tenants()) {
    if (names.empty() || names.back() != tenant.session) names.push_back(tenant.session);
  }
  return names;
}

std::vector<fs::path> live_control_sockets(const std::string& session) {
  std::vector<fs::path> sockets;
  for (const Tenant& tenant : live_tenants()) {
    if (tenant.session != session) continue;
    sockets.push_back(registry_path() / folder_name(session, tenant.member) / "control");
  }
  return sockets;
}

}  // namespace trainprof::control
