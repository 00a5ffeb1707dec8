#include "control/run_finder.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/json_limits.hpp"
#include "control/mail_folder.hpp"
#include "control/mailbox.hpp"
#include "control/signpost.hpp"

namespace trainprof::control {
namespace {

namespace fs = std::filesystem;

// The working directory may hold a data set, on a file system where each look costs a millisecond.
constexpr std::size_t max_searched_per_folder = 1000;
constexpr std::size_t max_searched = 4000;
constexpr std::size_t max_entries_of_run = 100'000;
constexpr std::size_t max_manifest_bytes = 16 << 20;

// An owner this far behind another in touching its file is dead.
constexpr std::int64_t stale_ns = 30 * base::ns_per_second;

// Among the first `max_entries`.
std::vector<fs::path> subfolders(const fs::path& folder, std::size_t max_entries) {
  std::vector<fs::path> found;
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure);
       !failure && entry != fs::directory_iterator() && max_entries-- > 0;
       entry.increment(failure)) {
    std::error_code ignored;
    const bool is_hidden = entry->path().filename().native().starts_with('.');
    if (!is_hidden && entry->is_directory(ignored)) found.push_back(entry->path());
  }
  std::ranges::sort(found);
  return found;
}

bool is_run(const fs::path& folder) {
  std::error_code ignored;
  return fs::is_directory(folder / "recording", ignored);
}

bool is_requeue(const fs::path& folder) {
  return folder.filename().native().starts_with("requeue-");
}

void add_if_served(std::vector<fs::path>& mailboxes, const fs::path& recording) {
  const fs::path mailbox = recording / Mailbox::folder_name;
  const auto mail = MailFolder::open(mailbox);
  if (mail && mail->may_have_owner()) mailboxes.push_back(mailbox);
}

std::vector<fs::path> all_of(Mailboxes mailboxes) {
  mailboxes.leaders.insert(mailboxes.leaders.end(), mailboxes.members.begin(),
                           mailboxes.members.end());
  return std::move(mailboxes.leaders);
}

bool names_session(const fs::path& manifest, const std::string& session) {
  std::error_code ignored;
  if (!fs::is_regular_file(manifest, ignored)) return false;
  const std::string text = base::read_file(manifest, max_manifest_bytes).value_or("");
  if (base::json_excess(text, {.values = 2'000'000})) return false;
  const auto json = nlohmann::json::parse(text, nullptr, false);
  return json.is_object() && json.contains("session") && json["session"] == session;
}

// By the manifests of the nodes that serve a mailbox, as each launch may have its own name.
bool is_run_of(const fs::path& run, const std::string& session) {
  if (!is_run(run)) return false;
  const Mailboxes mailboxes = find_mailboxes(run);
  const auto leads = [&](const fs::path& mailbox) {
    return names_session(mailbox.parent_path().parent_path() / "run.json", session);
  };
  return std::ranges::any_of(mailboxes.leaders, leads) ||
         std::ranges::any_of(mailboxes.members, [&](const fs::path& mailbox) {
           return names_session(mailbox.parent_path() / "node.json", session);
         });
}

std::vector<fs::path> nearby_folders() {
  std::vector<fs::path> folders = subfolders(".", max_searched_per_folder);
  const std::size_t first_level = folders.size();
  for (std::size_t index = 0; index < first_level && folders.size() < max_searched; ++index) {
    if (is_run(folders[index])) continue;
    const std::vector<fs::path> below = subfolders(folders[index], max_searched_per_folder);
    folders.insert(folders.end(), below.begin(), below.end());
  }
  if (is_run(".")) std::erase_if(folders, is_requeue);
  folders.emplace_back(".");
  return folders;
}

std::vector<fs::path> candidates(const std::string& name) {
  if (name.find('/') != std::string::npos || name.starts_with('.')) return {name};
  std::vector<fs::path> runs = nearby_folders();
  if (const auto run = Signpost::follow(name)) runs.push_back(*run);
  std::erase_if(runs, [&](const fs::path& run) { return !is_run_of(run, name); });
  runs.insert(runs.end(), {name, "trainprof-runs/" + name});
  return runs;
}

std::optional<std::int64_t> last_sign_of_life_ns(const fs::path& run) {
  std::optional<std::int64_t> latest_ns;
  for (const fs::path& mailbox : all_of(find_mailboxes(run))) {
    if (const auto mail = MailFolder::open(mailbox)) {
      latest_ns = std::max(latest_ns, mail->touched_ns(MailFolder::owner_file));
    }
  }
  return latest_ns;
}

}  // namespace

Mailboxes find_mailboxes(const fs::path& run) {
  Mailboxes mailboxes;
  std::vector<fs::path> launches = subfolders(run, max_entries_of_run);
  std::erase_if(launches, std::not_fn(is_requeue));  // another run may lie inside this one
  launches.push_back(run);
  for (const fs::path& launch : launches) {
    add_if_served(mailboxes.leaders, launch / "recording");
    for (const fs::path& node : subfolders(launch / "recording", max_entries_of_run)) {
      add_if_served(mailboxes.members, node);
    }
  }
  return mailboxes;
}

std::optional<fs::path> find_run(const std::string& name) {
  if (name.empty()) return std::nullopt;
  std::map<std::string, std::int64_t> alive;
  std::int64_t newest_ns = 0;
  for (const fs::path& run : candidates(name)) {
    std::error_code failure;
    const fs::path place = fs::canonical(run, failure);
    if (failure || !is_run(place)) continue;
    if (const auto sign_ns = last_sign_of_life_ns(place)) {
      alive[place] = *sign_ns;
      newest_ns = std::max(newest_ns, *sign_ns);
    }
  }
  std::vector<std::string> runs;
  for (const auto& [run, sign_ns] : alive) {
    if (sign_ns >= newest_ns - stale_ns) runs.push_back(run);
  }
  if (runs.size() > 1) {
    throw base::Error("several sessions are named \"{}\"; give --session the path of one's run: {}",
                      name, fmt::join(runs, ", "));
  }
  if (!runs.empty()) return runs.front();
  if (name.find('/') == std::string::npos || !is_run(name)) return std::nullopt;
  throw base::Error(
      "no live session of yours takes requests in {0}: it has ended, is another user's, or its "
      "file system has no private folders. To see what it recorded: trainprof report {0}",
      name);
}

}  // namespace trainprof::control
