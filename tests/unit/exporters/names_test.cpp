#include "exporters/names.hpp"

#include "support.hpp"

namespace trainprof::exporters {

TEST_CASE("valid UTF-8 is kept, up to its limits") {
  const std::string text = "a\x01\x7F \u0080\u07FF \u0800\uD7FF\uE000\uFFFF \U00010000\U0010FFFF";
  CHECK(valid_utf8(text) == text);
}

TEST_CASE("each byte of what is not UTF-8 is replaced") {
  using namespace std::string_view_literals;
  for (const std::string_view bad :
       {"\0"sv, "\x80"sv, "\xFF"sv, "\xC0\xAF"sv, "\xE0\x9F\xBF"sv, "\xED\xA0\x80"sv,
        "\xF0\x8F\xBF\xBF"sv, "\xF4\x90\x80\x80"sv, "\xF8\x88\x80\x80\x80"sv, "\xE2\x82"sv}) {
    std::string expected;
    for (std::size_t count = 0; count < bad.size(); ++count) expected += "\uFFFD";
    CHECK(valid_utf8(bad) == expected);
    CHECK(valid_utf8(std::string(bad) + "x") == expected + "x");
  }
}

}  // namespace trainprof::exporters
