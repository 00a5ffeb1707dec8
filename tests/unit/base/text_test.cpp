#include "base/text.hpp"

#include <doctest/doctest.h>

#include "base/table.hpp"

using namespace trainprof::base;

TEST_CASE("terminal escapes and broken UTF-8 are spelled out, and other letters kept") {
  CHECK(printable("a\x1b[2J\n") == "a\\x1b[2J\\x0a");
  CHECK(printable("\xf4\x90\x80\x80") == "\\xf4\\x90\\x80\\x80");
  CHECK(printable("\xc2\x9b") == "\\xc2\\x9b");
  CHECK(printable("caf\xc3\xa9 \xff \xe6\xad") == "caf\xc3\xa9 \\xff \\xe6\\xad");
  CHECK(printable(std::string_view("a\0b", 3)) == "a\\x00b");
}

TEST_CASE("text is cut between characters") {
  CHECK(shortened("\u00e9\u00e9\u00e9\u00e9\u00e9\u00e9", 5) == "\u00e9\u00e9...");
  CHECK(shortened("short", 5) == "short");
}

TEST_CASE("text is measured in a terminal's columns") {
  CHECK(shortened("\u524d\u5411\u4f20\u64ad", 8) == "\u524d\u5411\u4f20\u64ad");
  CHECK(shortened("\u524d\u5411\u4f20\u64ad", 6) == "\u524d...");
  CHECK(format_table({{"\u524d", "1"}, {"e\u0301", "2"}}, "<>") == "\u524d  1\ne\u0301   2\n");
  std::string accents = "e";
  while (accents.size() < 10'000) accents += "\u0301";
  CHECK(shortened(accents, 10).size() < 200);
}

TEST_CASE("a long list of ranks gives its end and its count") {
  std::vector<int> odd;
  for (int rank = 1; rank < 128; rank += 2) odd.push_back(rank);
  CHECK(format_ranks(odd) == "1,3,5,7,9,11,13,15,17,19,...,127 (64 in all)");
}

TEST_CASE("paragraphs are wrapped at 80 columns") {
  CHECK(wrapped(std::string(78, 'a') + " b c") == std::string(78, 'a') + " b\nc\n");
}

TEST_CASE("numbers are written as people read them") {
  CHECK(format_count(1'002'030) == "1,002,030");
  CHECK(format_seconds(0.0412) == "41 ms");
  CHECK(format_seconds(0.9999) == "1.0 s");
  CHECK(format_seconds(0.00996) == "10 ms");
  CHECK(format_bytes(3 << 19) == "1.5 MiB");
  CHECK(counted(2, "process") == "2 processes");
  CHECK(format_ranks({0, 4, 5, 6, 7, 9}) == "0,4-7,9");
}

TEST_CASE("a whole number is digits alone") {
  CHECK(parse_whole_number(" 007\r\n") == 7);
  for (const char* text : {"", " ", "-1", "1.0", "1 2", "0x1", "99999999999999999999"}) {
    CHECK_FALSE(parse_whole_number(text));
  }
}

TEST_CASE("only a near word is suggested") {
  CHECK(nearest_word("--sesion", {"--output", "--session"}) == "--session");
  CHECK(nearest_word("--step", {"--step-range", "--steps"}) == "--steps");
  CHECK_FALSE(nearest_word("--banana", {"--output", "--session"}));
}

TEST_CASE("table columns line up by characters, not bytes") {
  CHECK(format_table({{"\u00e9", "1"}, {"abc", "22"}}, "<>") == "\u00e9     1\nabc  22\n");
}
