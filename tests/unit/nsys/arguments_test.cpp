#include "nsys/arguments.hpp"

#include <doctest/doctest.h>

#include "base/error.hpp"

using namespace trainprof;
using Words = std::vector<std::string>;

namespace {

const nsys::Help help{
    .launch =
        "\t-t, --trace=\n\t   Not --export=\n\t(Deprecated) -s, --sample=\n"
        "\t--pytorch=\n\t   'autograd-shapes-nvtx'\n",
    .start = "\t-s, --sample=\n\t--cpuctxsw=\n\t--export=<format>\n\t(Experimental) --syscall\n"};

}  // namespace

TEST_CASE("an nsys-arg goes to the command that lists it, and replaces our choice") {
  const auto chosen = nsys::choose_arguments(
      {.nsys_args = {"-t", "osrt", "--export text", "--syscall", "--unknown=1"}}, help);
  CHECK(chosen.launch == Words{"--trace=osrt", "--unknown=1"});
  CHECK(chosen.start == Words{"--export=text", "--syscall", "--sample=none", "--cpuctxsw=none"});
  CHECK_THROWS_AS(nsys::choose_arguments({.nsys_args = {"stray"}}, help), base::Error);
}

TEST_CASE("sampling the process tree becomes system-wide, with a note") {
  const auto chosen = nsys::choose_arguments({.sample = "process-tree"}, help);
  CHECK(chosen.start == Words{"--sample=system-wide"});
  CHECK(chosen.notes.size() == 1);
}

TEST_CASE("what only some versions of nsys have is asked of those alone") {
  const config::Settings settings{.level = 2, .record_shapes = true};
  const auto newer =
      nsys::choose_arguments(settings, {help.launch, help.start + "\t--discard-environment=\n"});
  CHECK(newer.launch.back() == "--pytorch=autograd-shapes-nvtx");
  CHECK(newer.start.back() == "--discard-environment=true");

  const auto older = nsys::choose_arguments(settings, {"\t-t, --trace=\n", help.start});
  CHECK(older.launch == Words{"--trace=nvtx,cuda"});
  CHECK(older.notes.size() == 1);
}
