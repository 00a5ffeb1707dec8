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

TEST_CASE("a session's name cannot leave its folder or drive a terminal") {
  CHECK(parse_session_name("run 7 \u00e9") == "run 7 \u00e9");
  for (const std::string& text :
       {std::string(".."), std::string("a/b"), std::string("a\x1b"), std::string(65, 'a')}) {
    CHECK_THROWS_AS(parse_session_name(text), Error);
  }
}
