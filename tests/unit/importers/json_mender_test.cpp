#include "importers/json_mender.hpp"

#include <doctest/doctest.h>

#include "importers/limits.hpp"

namespace trainprof::importers {

TEST_CASE("valid JSON needs no repair, and any beginning of it is unfinished") {
  const std::string text =
      R"({"a":"\"é🚀\\","b\"":[1,-2.5e3,"x","",{"c":null}],"d":"\ud83d\ude80","e":{},"f":true})";
  const Mended mended = mend_value(text + ", {");
  CHECK(std::tuple(mended.outcome, mended.length, mended.repairs, mended.json) ==
        std::tuple(Mended::whole, text.size(), 0, text));
  for (std::size_t size = 0; size < text.size(); ++size)
    CHECK(mend_value(text.substr(0, size)).outcome == Mended::unfinished);
}

TEST_CASE("each fault that PyTorch writes is one repair") {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"{\"a\": \"x\x01y\"}", R"({"a":"x\u0001y"})"},
      {"{\"a\": \"x\xFFy\"}", R"({"a":"x\ufffdy"})"},
      {R"({"a": , "b": 1})", R"({"a":null,"b":1})"},
      {R"({"a": })", R"({"a":null})"},
      {R"({"a": inf})", R"({"a":null})"},
      {R"({"a": "C:\Users"})", R"({"a":"C:\u005cUsers"})"},
      {R"({"a": "\ud83d"})", R"({"a":"\u005cud83d"})"},
      {R"({"a": "5" disk", "b": 1})", R"({"a":"5\u0022 disk","b":1})"},
      {R"({"a": [1,],"b":2})", R"({"a":[1],"b":2})"},
      {R"({"a": 1 "b": 2})", R"({"a":1,"b":2})"},
  };
  for (const auto& [text, json] : cases) {
    const Mended mended = mend_value(text);
    CHECK(mended.json == json);
    CHECK(mended.repairs == 1);
  }
  const std::string_view call = R"json({"a": "f("x", "y")", "b": 1})json";
  const std::string_view escaped = R"json({"a":"f(\u0022x\u0022, \u0022y\u0022)","b":1})json";
  CHECK(mend_value(call).json == escaped);
}

TEST_CASE("damage is not mended into an event") {
  using namespace std::string_view_literals;
  for (const auto text : {"{\"a\": \"x\0\0\"}"sv, "{\"a\": 1x2}"sv, "{a: 1}"sv, "{\"a\": [1}"sv})
    CHECK(mend_value(text).outcome == Mended::broken);
}

TEST_CASE("nesting stops at its limit") {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  CHECK(mend_value(nested(max_nesting)).outcome == Mended::whole);
  CHECK(mend_value(nested(max_nesting + 1)).outcome == Mended::too_deep);
}

}  // namespace trainprof::importers
