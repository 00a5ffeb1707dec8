#include "exporters/output_file.hpp"

#include <sys/wait.h>

#include <csignal>

#include "support.hpp"

namespace trainprof::exporters {

TEST_CASE("an output has its name only once it is whole") {
  const test::ScratchFolder folder;
  OutputFile file(folder.path / "t.json");
  file.write("{}");
  CHECK_FALSE(std::filesystem::exists(folder.path / "t.json"));
  CHECK(file.commit() == 2);
  CHECK(std::filesystem::file_size(folder.path / "t.json") == 2);
}

TEST_CASE("an interrupt removes the unfinished output, and still ends the program") {
  const test::ScratchFolder folder;
  const pid_t child = ::fork();
  if (child == 0) {
    ::signal(SIGINT, SIG_DFL);
    const OutputFile file(folder.path / "t.json");
    file.write("{");
    ::raise(SIGINT);
    ::_exit(0);
  }
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(WTERMSIG(status) == SIGINT);
  CHECK(std::filesystem::is_empty(folder.path));
}

}  // namespace trainprof::exporters
