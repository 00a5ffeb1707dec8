#include "importers/kineto_event.hpp"

#include <simdjson.h>

#include <deque>

#include "importers/decimal.hpp"
#include "importers/json_mender.hpp"
#include "importers/limits.hpp"

namespace trainprof::importers {
namespace {

namespace json = simdjson::ondemand;
using namespace std::string_view_literals;

static_assert(EventParser::padding >= simdjson::SIMDJSON_PADDING);

// The keys of use have no escapes, so the others need only differ from them.
std::string_view key_of(const json::field& field) {
  const char* begin = field.key().raw();
  return {begin, std::strchr(begin, '"')};
}

// simdjson would skip a value without looking into it, and so miss its faults and its depth.
void pass_over(json::value& value, int depth) {
  const json::json_type type = value.type();
  if (type == json::json_type::number) return;
  if (type == json::json_type::string) {
    std::ignore = value.get_raw_json_string().value();
    return;
  }
  if (type != json::json_type::array && type != json::json_type::object) return;
  if (depth >= max_nesting) throw simdjson::simdjson_error(simdjson::DEPTH_ERROR);
  if (type == json::json_type::array) {
    for (json::value item : value.get_array()) pass_over(item, depth + 1);
  } else {
    for (json::field field : value.get_object()) pass_over(field.value(), depth + 1);
  }
}

// A string's content or a number's digits; empty for anything else.
std::string_view text_of(json::value& value, int depth) {
  const json::json_type type = value.type();
  if (type == json::json_type::string) return value.get_string();
  if (type != json::json_type::number) {
    pass_over(value, depth);
    return {};
  }
  std::string_view digits = value.raw_json_token();
  while (is_blank(digits.back())) digits.remove_suffix(1);
  return digits;
}

std::optional<std::uint64_t> number_of(json::value& value) {
  return whole_number<std::uint64_t>(text_of(value, 2));
}

}  // namespace

struct EventParser::State {
  json::parser parser;
  std::vector<KinetoEvent> events;
  std::deque<CollectiveArgs> collectives;

  CollectiveArgs& collective_of(KinetoEvent& event) {
    if (event.collective == nullptr) event.collective = &collectives.emplace_back();
    return collectives.back();
  }

  bool read_collective_argument(std::string_view key, json::value& value, KinetoEvent& event) {
    const auto text = [&](std::string_view CollectiveArgs::*member) {
      collective_of(event).*member = text_of(value, 2);
      return true;
    };
    const auto number = [&](std::optional<std::uint64_t> CollectiveArgs::*member) {
      if (const auto read = number_of(value)) collective_of(event).*member = read;
      return true;
    };
    if (key == "Collective name"sv) return text(&CollectiveArgs::name);
    if (key == "dtype"sv) return text(&CollectiveArgs::dtype);
    if (key == "Process Group Name"sv) return text(&CollectiveArgs::group);
    if (key == "Process Group Description"sv) return text(&CollectiveArgs::description);
    if (key == "Process Group Ranks"sv) return text(&CollectiveArgs::ranks);
    if (key == "In msg nelems"sv) return number(&CollectiveArgs::in_elements);
    if (key == "Out msg nelems"sv) return number(&CollectiveArgs::out_elements);
    if (key == "Group size"sv) return number(&CollectiveArgs::group_size);
    if (key == "Src Rank"sv || key == "Dst Rank"sv) return number(&CollectiveArgs::peer);
    if (key == "Seq"sv) return number(&CollectiveArgs::sequence);
    return false;
  }

  void read_argument(std::string_view key, json::value& value, KinetoEvent& event) {
    if (key == "correlation"sv) {
      event.correlation = number_of(value).value_or(0);
    } else if (key == "device"sv) {
      event.device = number_of(value);
    } else if (key == "stream"sv) {
      event.stream = number_of(value);
    } else if (key == "bytes"sv) {
      event.bytes = number_of(value).value_or(0);
    } else if (key == "graph id"sv) {
      event.graph = number_of(value).value_or(0);
    } else if (key == "Sequence number"sv) {
      event.has_autograd_node = number_of(value).has_value();
    } else if (key == "Fwd thread id"sv) {
      event.is_backward = number_of(value).value_or(0) > 0;
    } else if (key == "name"sv) {
      event.label = text_of(value, 2);
    } else if (!read_collective_argument(key, value, event)) {
      pass_over(value, 2);
    }
  }

  void read_field(std::string_view key, json::value& value, KinetoEvent& event) {
    if (key == "ph"sv) {
      const std::string_view phase = text_of(value, 1);
      event.phase = phase.empty() ? '\0' : phase[0];
    } else if (key == "ts"sv) {
      event.time = text_of(value, 1);
    } else if (key == "cat"sv) {
      event.category = text_of(value, 1);
    } else if (key == "pid"sv) {
      event.pid = text_of(value, 1);
    } else if (key == "tid"sv) {
      event.tid = text_of(value, 1);
    } else if (key == "dur"sv) {
      event.duration = text_of(value, 1);
    } else if (key == "name"sv) {
      event.name = text_of(value, 1);
    } else if (key == "args"sv && value.type() == json::json_type::object) {
      for (json::field field : value.get_object())
        read_argument(key_of(field), field.value(), event);
    } else {
      pass_over(value, 1);
    }
  }
};

EventParser::EventParser() : state_(std::make_unique<State>()) {}
EventParser::~EventParser() = default;

std::optional<std::span<const KinetoEvent>> EventParser::parse(std::string_view array) {
  state_->events.clear();
  state_->collectives.clear();
  try {
    json::document document =
        state_->parser.iterate(array.data(), array.size(), array.size() + padding);
    for (json::object object : document.get_array()) {
      KinetoEvent& event = state_->events.emplace_back();
      for (json::field field : object) state_->read_field(key_of(field), field.value(), event);
    }
    const bool has_more = document.current_location().error() == simdjson::SUCCESS;
    if (has_more) return std::nullopt;
  } catch (const simdjson::simdjson_error& error) {
    if (error.error() == simdjson::MEMALLOC) throw std::bad_alloc();
    return std::nullopt;
  }
  return state_->events;
}

}  // namespace trainprof::importers
