#include "control/messages.hpp"

#include <map>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.hpp"
#include "base/json_limits.hpp"
#include "model/fields.hpp"

template <>
struct nlohmann::adl_serializer<trainprof::model::RankState> {
  using RankState = trainprof::model::RankState;

  static void to_json(ordered_json& json, RankState state) { json = name_of(state); }
  static void from_json(const ordered_json& json, RankState& state) {
    const auto& name = json.get_ref<const std::string&>();
    state = {};
    while (state != RankState::unknown && name_of(state) != name)
      state = static_cast<RankState>(static_cast<int>(state) + 1);
  }
};

namespace trainprof::control {
namespace {

using Json = nlohmann::ordered_json;

// Visitors that write a message's fields to a JSON object, and read them, so that each is listed
// once. Unlike model::get_value, Get cuts no text, and throws the library's error for a missing
// key.
struct Put {
  Json& object;

  Put within(const char* key) const { return {object[key]}; }
  template <typename T>
  void operator()(const char* key, const T& value) const {
    if constexpr (base::NamedEnum<T> || model::NamedClass<T>) {
      model::put_value(object[key], value);
    } else {
      object[key] = value;
    }
  }
  template <typename T>
  void operator()(const char* key, const std::optional<T>& value) const {
    value ? (*this)(key, *value) : (*this)(key, nullptr);
  }
};

struct Get {
  const Json& object;

  Get within(const char* key) const { return {object.at(key)}; }
  template <typename T>
  void operator()(const char* key, T& value) const {
    if constexpr (base::NamedEnum<T> || model::NamedClass<T>) {
      model::get_value(object.at(key), value);
    } else {
      object.at(key).get_to(value);
    }
  }
  template <typename T>
  void operator()(const char* key, std::optional<T>& value) const {
    if (!object.at(key).is_null()) (*this)(key, value.emplace());
  }
};

// Many ranks may name one stack, so without these a small document could fill the memory.
constexpr std::size_t max_stack_bytes = 64 << 10;
constexpr std::size_t max_copied_bytes = 512 << 20;
constexpr std::size_t max_other_threads = 8;

struct SharedStack {
  std::vector<int> ranks;
  model::Stack frames;

  static void fields(auto& self, auto visit) {
    visit("ranks", self.ranks);
    visit("frames", self.frames);
  }

  std::size_t bytes() const {
    std::size_t sum = 0;
    for (const model::Frame& each : frames)
      sum += sizeof each + each.file.size() + each.function.size();
    return sum;
  }
};

class StackTable {
 public:
  std::size_t add(int rank, const model::Stack& stack) {
    const auto [found, is_new] = indices_.try_emplace(stack, stacks_.size());
    if (is_new) stacks_.push_back({.frames = stack});
    std::vector<int>& ranks = stacks_[found->second].ranks;
    if (ranks.empty() || ranks.back() != rank) ranks.push_back(rank);
    return found->second;
  }
  const std::vector<SharedStack>& stacks() const { return stacks_; }

 private:
  std::map<model::Stack, std::size_t> indices_;
  std::vector<SharedStack> stacks_;
};

// Each distinct stack is written once, under "stacks", and a rank's "activity" has its index.
void put_activities(Json& document, const Status& status) {
  StackTable table;
  bool has_any = false;
  for (std::size_t index = 0; index < status.ranks.size(); ++index) {
    const RankStatus& rank = status.ranks[index];
    if (!rank.activity) continue;
    has_any = true;
    Json& json = document["ranks"][index]["activity"];
    model::put_value(json, *rank.activity);
    const model::Stack& stack = rank.activity->stack;
    json["stack"] = stack.empty() ? Json() : Json(table.add(rank.rank, stack));
    Json& others = json["other_threads"] = Json::array();
    for (const model::Stack& other : rank.activity->other_threads)
      others.push_back(table.add(rank.rank, other));
  }
  if (has_any) model::put_value(document["stacks"], table.stacks());
}

// What another node has sent is cut to the sizes that an agent produces.
void get_activities(const Json& document, Status& status) {
  if (!document.contains("stacks")) return;
  std::vector<SharedStack> stacks;
  model::get_value(document.at("stacks"), stacks);
  std::size_t copied_bytes = 0;
  const auto stack_at = [&](const Json& index) {
    if (!index.is_number_unsigned() || index.get<std::size_t>() >= stacks.size())
      return model::Stack{};
    const SharedStack& stack = stacks[index.get<std::size_t>()];
    if (stack.frames.size() * sizeof(model::Frame) > max_stack_bytes) return model::Stack{};
    copied_bytes += stack.bytes();
    return copied_bytes <= max_copied_bytes ? stack.frames : model::Stack{};
  };
  for (std::size_t index = 0; index < status.ranks.size(); ++index) {
    const Json& rank = document.at("ranks").at(index);
    if (!rank.contains("activity")) continue;
    const Json& json = rank.at("activity");
    model::Activity& activity = status.ranks[index].activity.emplace();
    model::get_value(json, activity);
    activity.stack = stack_at(json.at("stack"));
    for (const Json& other : json.at("other_threads")) {
      if (activity.other_threads.size() < max_other_threads)
        activity.other_threads.push_back(stack_at(other));
    }
  }
}

template <typename Job, typename Visit>
void visit_job_metrics(Job& metrics, const Visit& visit) {
  visit("window", metrics.window);
  visit("step_time", metrics.step_time);
  visit("since_last_step", metrics.since_last_step);
  visit("stalled", metrics.stalled);
  const Visit throughput = visit.within("throughput");
  throughput("steps_per_second", metrics.steps_per_second);
  throughput("tokens_per_second", metrics.tokens_per_second);
  throughput("flops_per_second", metrics.flops_per_second);
  throughput("mfu", metrics.mfu);
  throughput("hfu", metrics.hfu);
}

template <typename Rank, typename Visit>
void visit_rank_metrics(Rank& rank, const Visit& visit) {
  visit("step_time", rank.step_time);
  visit("since_last_step", rank.since_last_step);
  visit("stalled", rank.stalled);
  const Visit phases = visit.within("phases");
  for (std::size_t phase = 0; phase < rank.phases.size(); ++phase)
    phases(std::string(model::phase_names[phase]).c_str(), rank.phases[phase]);
}

template <typename Found, typename Visit>
void visit_finding(Found& finding, const Visit& visit) {
  visit("kind", finding.kind);
  visit("ranks", finding.ranks);
  visit("cause", finding.cause);
  visit("lost_share", finding.lost_share);
  visit("lost_seconds", finding.lost_seconds);
  visit("steps", finding.steps);
  visit("message", finding.message);
  visit("advice", finding.advice);
}

template <typename Time, typename Visit>
void visit_time(Time& time, const Visit& visit) {
  visit("wall_seconds", time.wall_seconds);
  visit("whole_job", time.is_whole_job);
  const Visit shares = visit.within("shares");
  for (auto& [use, share] : time.shares) shares(use.c_str(), share);
  visit("message", time.message);
}

void put_metrics(Json& document, const Status& status) {
  if (!status.metrics) return;
  Put{document}("step", highest_step(status));
  visit_job_metrics(*status.metrics, Put{document});
  Put{document}("unknown_waiting", status.metrics->unknown_waiting);
  Put{document}("dropped", total_dropped(status));
  Json& time = document["time_breakdown"];
  if (status.metrics->time) visit_time(*status.metrics->time, Put{time});
  Json& findings = document["findings"] = Json::array();
  for (const Finding& finding : status.metrics->findings)
    visit_finding(finding, Put{findings.emplace_back()});
  for (std::size_t index = 0; index < status.ranks.size(); ++index)
    visit_rank_metrics(status.metrics->of(status.ranks[index].rank), Put{document["ranks"][index]});
}

void get_metrics(const Json& document, Status& status) {
  if (!document.contains("throughput")) return;
  LiveMetrics& metrics = status.metrics.emplace();
  visit_job_metrics(metrics, Get{document});
  if (document.contains("unknown_waiting"))
    Get{document}("unknown_waiting", metrics.unknown_waiting);
  if (const Json& time = document.at("time_breakdown"); !time.is_null()) {
    TimeShares& read = metrics.time.emplace();
    for (const auto& share : time.at("shares").items())
      read.shares.emplace_back(share.key(), std::nullopt);
    visit_time(read, Get{time});
  }
  for (const Json& finding : document.at("findings"))
    visit_finding(metrics.findings.emplace_back(), Get{finding});
  for (const Json& rank : document.at("ranks"))
    visit_rank_metrics(metrics.ranks[rank.at("rank").get<int>()], Get{rank});
}

template <typename AnyRequest, typename Visit>
void visit_request(AnyRequest& request, Visit visit) {
  std::visit(
      [&](auto& held) {
        if constexpr (!std::is_empty_v<std::decay_t<decltype(held)>>) held.fields(held, visit);
      },
      request);
}

template <std::size_t Index = 0>
std::optional<Request> blank_request(std::string_view verb) {
  if constexpr (Index == std::variant_size_v<Request>) {
    return std::nullopt;
  } else {
    const Request request(std::in_place_index<Index>);
    return verb_of(request) == verb ? request : blank_request<Index + 1>(verb);
  }
}

template <typename Rank, typename Visit>
void visit_rank(Rank& rank, Visit visit) {
  visit("rank", rank.rank);
  visit("state", rank.state);
  visit("hostname", rank.hostname);
  visit("pid", rank.pid);
  visit("step", rank.step);
  visit("events", rank.events);
  visit("dropped", rank.dropped);
  visit("chosen", rank.chosen);
  visit("complete", rank.complete);
}

void put_rank(Json& json, const RankStatus& rank) {
  visit_rank(rank, Put{json});
  model::put_value(json["present_line"], rank.present_line);
}

// A session of an older version has no lines.
void get_rank(const Json& json, RankStatus& rank) {
  visit_rank(rank, Get{json});
  if (json.contains("present_line")) model::get_value(json.at("present_line"), rank.present_line);
}

template <typename Node, typename Visit>
void visit_node(Node& node, Visit visit) {
  visit("node", node.name);
  visit("hostname", node.hostname);
  visit("state", node.state);
  visit("leader", node.leader);
  visit("ranks", node.ranks);
}

template <typename Invited, typename Visit>
void visit_invitation(Invited& invitation, Visit visit) {
  visit("secret", invitation.secret);
  visit("job_key", invitation.job_key);
  visit("addresses", invitation.addresses);
  visit("port", invitation.port);
}

template <typename Session, typename Visit>
void visit_status(Session& status, Visit visit) {
  visit("session", status.session);
  visit("pid", status.pid);
  visit("suspended", status.suspended);
  visit("output", status.output);
  visit("command", status.command);
  visit("elapsed", status.elapsed);
  visit("exit_code", status.exit_code);
  visit("capturing", status.capturing);
  visit("capture", status.capture);
  visit("world_size", status.world_size);
  visit("control_port", status.control_port);
  visit("notes", status.notes);
}

Json document(const Status& status) {
  Json json;
  if (status.suspended)
    return {{"session", status.session}, {"pid", status.pid}, {"suspended", true}};
  visit_status(status, Put{json});
  Json& ranks = json["ranks"] = Json::array();
  for (const RankStatus& rank : status.ranks) put_rank(ranks.emplace_back(), rank);
  Json& nodes = json["nodes"] = Json::array();
  for (const NodeStatus& node : status.nodes) visit_node(node, Put{nodes.emplace_back()});
  put_activities(json, status);
  put_metrics(json, status);
  return json;
}

std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace

std::string_view verb_of(const Request& request) {
  return std::visit([](const auto& held) { return held.verb; }, request);
}

Reply reply_from(const std::function<Reply()>& work) {
  try {
    return work();
  } catch (const std::exception& error) {
    return Refusal{error.what()};
  }
}

Status status_of(Reply reply) {
  if (const auto* refusal = std::get_if<Refusal>(&reply)) throw base::Error("{}", refusal->reason);
  return std::get<Status>(std::move(reply));
}

std::string encode_request(const Request& request) {
  Json json{{"version", protocol_version}, {"verb", verb_of(request)}};
  visit_request(request, Put{json});
  return json.dump() + '\n';
}

std::optional<Request> decode_request(std::string_view line) {
  if (base::exceeded_json_limit(line, {.depth = 8, .keys = 64})) return std::nullopt;
  try {
    const Json parsed = Json::parse(line);
    if (parsed.at("version") != protocol_version) return std::nullopt;
    std::optional<Request> request = blank_request(parsed.at("verb").get<std::string>());
    if (request) visit_request(*request, Get{parsed});
    return request;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

std::string to_json(const Status& status) { return dump(document(status)); }

std::string to_json(const std::vector<Status>& sessions) {
  Json list = Json::array();
  for (const Status& status : sessions) list.push_back(document(status));
  return dump(list);
}

std::string encode_reply(const Reply& reply) {
  if (const auto* status = std::get_if<Status>(&reply)) return to_json(*status);
  Json json;
  if (const auto* refusal = std::get_if<Refusal>(&reply)) {
    json["error"] = refusal->reason;
  } else {
    visit_invitation(std::get<Invitation>(reply), Put{json["invitation"]});
  }
  return dump(json);
}

std::optional<Status> decode_status(std::string_view json) {
  std::optional<Reply> reply = decode_reply(json);
  if (!reply || !std::holds_alternative<Status>(*reply)) return std::nullopt;
  return std::get<Status>(std::move(*reply));
}

std::optional<Reply> decode_reply(std::string_view json) {
  if (base::exceeded_json_limit(json, {.depth = 16, .keys = 256})) return std::nullopt;
  try {
    const Json parsed = Json::parse(json);
    if (parsed.contains("error")) return Refusal{parsed.at("error").get<std::string>()};
    if (parsed.contains("invitation")) {
      Invitation invitation;
      visit_invitation(invitation, Get{parsed.at("invitation")});
      return invitation;
    }
    Status status;
    visit_status(status, Get{parsed});
    for (const Json& rank : parsed.at("ranks")) get_rank(rank, status.ranks.emplace_back());
    for (const Json& node : parsed.at("nodes")) visit_node(status.nodes.emplace_back(), Get{node});
    get_activities(parsed, status);
    get_metrics(parsed, status);
    return status;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace trainprof::control
