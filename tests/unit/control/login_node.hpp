// A scratch folder as the working directory, the registry and the home of a test.
#pragma once

#include <optional>

#include "support.hpp"

namespace trainprof::test {

class LoginNode : public ScratchFolder {
 public:
  LoginNode() {
    path = std::filesystem::canonical(path);
    std::filesystem::create_directory(path / "work");
    std::filesystem::current_path(path / "work");
    for (const char* name : {"TRAINPROF_RUNTIME_DIR", "XDG_STATE_HOME"}) {
      const char* old = std::getenv(name);
      saved_[name] = old == nullptr ? std::nullopt : std::optional<std::string>(old);
      ::setenv(name, path.c_str(), 1);
    }
  }
  ~LoginNode() {
    std::filesystem::current_path(directory_);
    for (const auto& [name, old] : saved_) {
      old ? ::setenv(name.c_str(), old->c_str(), 1) : ::unsetenv(name.c_str());
    }
  }

 private:
  std::filesystem::path directory_ = std::filesystem::current_path();
  std::map<std::string, std::optional<std::string>> saved_;
};

}  // namespace trainprof::test
