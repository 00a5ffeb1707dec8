#include "report/json_writer.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <sstream>
#include <vector>

using trainprof::report::JsonWriter;

TEST_CASE("any text and any number give strict JSON") {
  std::ostringstream out;
  JsonWriter json(out);
  json.object([&] {
    json.key("a\"\x01\xff").values(std::vector<double>{0.5, NAN});
    json.key("empty").object([] {});
    json.key("unknown").value(std::optional<int>());
    json.key("flag").value(true);
  });
  CHECK(out.str() ==
        "{\n  \"a\\\"\\u0001\uFFFD\": [0.5, null],\n  \"empty\": {},\n  \"unknown\": null,\n  "
        "\"flag\": true\n}\n");
}
