#include "exporters/protobuf.hpp"

#include "support.hpp"

namespace trainprof::exporters::protobuf {
namespace {

enum class TestField : std::uint8_t { first = 1, second = 2, wide = 16 };

}  // namespace

using namespace std::string_literals;

TEST_CASE("protobuf fields have their tags, and negative numbers ten bytes") {
  std::string bytes;
  Message<TestField> message(bytes);
  message.add_integer(TestField::first, 300);
  message.add_bytes(TestField::second, "ab");
  message.add_fixed64(TestField::first, 1.0);
  message.add_integer(TestField::wide, std::int32_t{-1});
  CHECK(bytes == "\x08\xAC\x02"s + "\x12\x02" + "ab" + "\x09\0\0\0\0\0\0\xF0\x3F"s + "\x80\x01" +
                     std::string(9, '\xFF') + "\x01");
}

TEST_CASE("nested protobuf messages equal the same bytes added whole, at every width of length") {
  for (const std::size_t size : {0, 123, 124, 125, 126, 127, 128, 16'377, 16'380, 16'381, 16'384}) {
    std::string nested;
    Message<TestField> top(nested);
    {
      Message<TestField> outer(top, TestField::first);
      Message<TestField>(outer, TestField::second)
          .add_bytes(TestField::first, std::string(size, 'x'));
    }
    std::string whole(size, 'x');
    for (const TestField field : {TestField::first, TestField::second, TestField::first}) {
      std::string wrapped;
      Message<TestField>{wrapped}.add_bytes(field, whole);
      whole = wrapped;
    }
    CHECK(nested == whole);
  }
}

}  // namespace trainprof::exporters::protobuf
