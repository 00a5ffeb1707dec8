#include "base/screen.hpp"

#include <random>

#include "base/table.hpp"
#include "live_support.hpp"

using namespace trainprof;
using namespace trainprof::base;

namespace {

std::string lines_of(const std::string& word, int count) {
  std::string text;
  while (count-- > 0) text += word + '\n';
  return text;
}

}  // namespace

TEST_CASE("room goes to the more important part, wherever it stands, and the rest is named") {
  const auto text_of = [](View view) {
    Screen screen(view, "more");
    screen.add_paragraph({"kernels", {{2, lines_of("kernel", 10)}}});
    screen.add_paragraph({"ranks", {{1, lines_of("rank", 15)}, {3, lines_of("rank", 30)}}});
    screen.begin_paragraph();
    screen.add_hint();
    screen.add_essential("end\n");
    return screen.text();
  };
  CHECK(text_of({}) == lines_of("rank", 15) + "\nMore with `more`: kernels, ranks.\nend\n");
  CHECK(text_of({.is_full = true}) ==
        lines_of("kernel", 10) + '\n' + lines_of("rank", 30) + "\nend\n");
}

TEST_CASE("what just fits is not displaced by a line about what does not") {
  Screen screen({}, "more");
  screen.add({"ranks", {{1, lines_of("rank", 22)}}});
  screen.add({"notes", {{2, "note\n"}}});
  screen.add_hint();
  CHECK(screen.text() == lines_of("rank", 22) + "note\n");
}

TEST_CASE("bidirectional controls are spelled out") {
  CHECK(printable("a\xe2\x80\x8f") == "a\\xe2\\x80\\x8f");
  CHECK(printable("\u05d0") == "\u05d0");
}

TEST_CASE("wrapping loses no character and keeps any width") {
  const std::vector<std::string> pieces{"a", "word", " ", "\u524d", "e\u0301", test::unruly};
  std::mt19937 random(9);
  for (int round = 0; round < 200; ++round) {
    std::string text;
    for (std::size_t count = random() % 100; count > 0; --count)
      text += printable(pieces[random() % pieces.size()]);
    const std::size_t columns = 2 + random() % 90;
    std::string joined;
    for (const std::string& line : wrapped_lines(text, columns)) {
      test::check_is_text(line, columns);
      joined += line;
    }
    std::erase(text, ' ');
    std::erase(joined, ' ');
    REQUIRE(joined == text);
  }
}

TEST_CASE("a long path stays whole, and counts for the rows that it takes") {
  const std::string path = "/" + std::string(100, 'p');
  CHECK(wrapped("see " + path) == "see\n" + path + '\n');
  CHECK(row_count(wrapped("see " + path)) == 3);
}

TEST_CASE("a table is narrowed in its names, not in its numbers") {
  CHECK(format_table({{std::string(30, 'n'), "1,000,000"}}, "<>", 36, 21) ==
        "nnnnnnn...  1,000,000\n");
}
