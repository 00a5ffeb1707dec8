#include "report/csv.hpp"

#include <doctest/doctest.h>

using trainprof::report::csv_text;

TEST_CASE("a spreadsheet takes users' text for text") {
  CHECK(csv_text("node-1") == "node-1");
  CHECK(csv_text("f<a, \"b\">") == R"("f<a, ""b"">")");
  for (const std::string sign : {"=", "+", "-", "@"})
    CHECK(csv_text(sign + "1") == "'" + sign + "1");
  CHECK(csv_text(" =1") == "\" '=1\"");
  CHECK(csv_text("a;=1") == "\"a;'=1\"");
  CHECK(csv_text("\t=1\r\n").find_first_of("\t\r\n") == std::string::npos);
}
