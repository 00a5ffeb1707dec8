// Hangs as run.json keeps them.
#pragma once

#include <nlohmann/json.hpp>

#include "model/fields.hpp"
#include "model/hang.hpp"
#include "model/job.hpp"

namespace trainprof::recording {

inline void put_hangs(nlohmann::ordered_json& manifest, const model::Job& job) {
  for (const auto& hang : job.hangs) model::put_value(manifest["hangs"].emplace_back(), *hang);
}

inline void get_hangs(const nlohmann::ordered_json& manifest, model::Job& job) {
  std::vector<model::Hang> hangs;
  if (manifest.contains("hangs")) model::get_value(manifest.at("hangs"), hangs);
  for (model::Hang& hang : hangs)
    job.hangs.push_back(std::make_shared<model::Hang>(std::move(hang)));
}

}  // namespace trainprof::recording
