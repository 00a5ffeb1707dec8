// What several unit tests share.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <vector>

#include "model/events.hpp"

namespace trainprof::test {

class ScratchFolder {
 public:
  ScratchFolder() {
    std::string pattern = std::filesystem::temp_directory_path() / "trainprof-test-XXXXXX";
    REQUIRE(::mkdtemp(pattern.data()) != nullptr);
    path = pattern;
  }
  ~ScratchFolder() { std::filesystem::remove_all(path); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  std::filesystem::path path;
};

inline void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::filesystem::create_directories(path.parent_path());
  std::filesystem::remove(path);  // truncating would wait for the disk
  std::ofstream(path, std::ios::binary) << bytes;
}

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

struct CollectedEvents final : model::EventSink {
  void on_name(model::NameId id, std::string_view text, std::string_view domain) override {
    names[id] = {std::string(text), std::string(domain)};
  }
  void on_thread_name(std::uint32_t thread, std::string_view name) override {
    thread_names[thread] = name;
  }
  void on_step(const model::StepPart& part) override { steps.push_back(part); }
  void on_spans(std::uint32_t thread, std::span<const model::Span> more) override {
    for (const model::Span& span : more) spans.emplace_back(thread, span);
  }
  void on_counter(const model::CounterSample& sample) override {
    counters.emplace_back(sample.name, sample.time_ns, sample.value);
  }

  std::map<model::NameId, std::pair<std::string, std::string>> names;
  std::map<std::uint32_t, std::string> thread_names;
  std::vector<model::StepPart> steps;
  std::vector<std::pair<std::uint32_t, model::Span>> spans;
  std::vector<std::tuple<model::NameId, std::int64_t, double>> counters;
};

}  // namespace trainprof::test
