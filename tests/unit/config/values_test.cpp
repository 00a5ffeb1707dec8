#include "config/values.hpp"

#include <doctest/doctest.h>

#include "base/error.hpp"

using namespace trainprof::config;
using trainprof::base::Error;

TEST_CASE("sizes are read in the ways that people write them") {
  for (const char* text : {"1.5M", "1.5 MB", "1.5MiB", "1536k", "1572864", "1572864B"}) {
    CHECK(parse_size(text, 1) == 1572864);
  }
  for (const char* text : {"", "M", "1,5M", "-1G", "1X", "1MBs", "nan", "inf", "1e30", "0"}) {
    CHECK_THROWS_AS(parse_size(text, 1), Error);
  }
}

TEST_CASE("times are seconds unless they have a unit") {
  for (const char* text : {"90", "90s", "1.5m", "1.5 min", "90000ms", "0.025H"}) {
    CHECK(parse_seconds(text) == doctest::Approx(90));
  }
  for (const char* text : {"", "s", "-1", "1,5", "1m30s", "nan", "inf", "1e12"}) {
    CHECK_THROWS_AS(parse_seconds(text), Error);
  }
}

TEST_CASE("ranks are sorted and joined, however they were listed") {
  for (const char* text : {"0,4-7", "7, 4 - 6, 0, 5", "[0, 4, 5, 6, 7]"}) {
    CHECK(format_ranks(parse_ranks(text)) == "0,4-7");
  }
  for (const char* text : {"", "-1", "3-1", "0,,1", "0 1", "1-2-3", "131072", "4294967296"}) {
    CHECK_THROWS_AS(parse_ranks(text), Error);
  }
}

TEST_CASE("step windows that touch stay apart, and those that overlap are refused") {
  CHECK(parse_steps("3-4,1-2,2147483647") == StepWindows{{1, 2}, {3, 4}, {max_step, max_step}});
  for (const char* text : {"0-2", "2-1", "1-3,3-4", "5,5", "2147483648", "3-"}) {
    CHECK_THROWS_AS(parse_steps(text), Error);
  }
  std::string many = "1";
  for (int step = 2; step <= 1000; ++step) many += "," + std::to_string(step);
  CHECK(parse_steps(many).size() == 1000);
  CHECK_THROWS_AS(parse_steps(many + ",1001"), Error);
}

TEST_CASE("the end of a range takes every value that nsys does") {
  std::string mode;
  for (const char* text :
       {"none", "stop", "stop-shutdown", "repeat", "repeat:3", "repeat-shutdown:3"}) {
    CHECK(name_of(parse_range_end(text, mode)) == text);
  }
  CHECK_FALSE(parse_range_end("repeat:async", mode).ranges);
  CHECK(mode == "async");
  for (const char* text : {"repeat-shutdown", "repeat:0", "repeat:", "stop:2", "repeat:2:3"}) {
    CHECK_THROWS_AS(parse_range_end(text, mode), Error);
  }
}

TEST_CASE("a session's name cannot leave its folder or drive a terminal") {
  CHECK(parse_session_name("run 7 \u00e9") == "run 7 \u00e9");
  for (const std::string& text :
       {std::string(".."), std::string("a/b"), std::string("a\x1b"), std::string(65, 'a')}) {
    CHECK_THROWS_AS(parse_session_name(text), Error);
  }
}
