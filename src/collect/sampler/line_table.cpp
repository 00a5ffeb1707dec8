#include "sampler/line_table.hpp"

namespace trainprof::sampler {
namespace {

using Line = std::optional<std::int64_t>;

// Pairs of bytes: how far the offset moves, and the line. In 3.9 a line begins where its pair
// leads, and in 3.10 it ends there.
Line line_in_pairs(bool gives_ends, std::string_view table, std::int64_t line,
                   std::int64_t offset) {
  constexpr int no_line = -128;
  for (; table.size() >= 2; table.remove_prefix(2)) {
    offset -= static_cast<std::uint8_t>(table[0]);
    if (!gives_ends && offset < 0) break;
    const int change = static_cast<std::int8_t>(table[1]);  // NOLINT(bugprone-signed-char-misuse)
    const bool has_line = !gives_ends || change != no_line;
    if (has_line) line += change;
    if (offset < 0) return has_line ? Line(line) : std::nullopt;
  }
  return line;
}

// Six bits a byte, lowest first, and the sign in the lowest bit of all.
std::int64_t signed_number_at(std::string_view bytes) {
  std::int64_t number = 0;
  for (std::size_t index = 0; index < bytes.size() && index < 6; ++index) {
    number |= std::int64_t{bytes[index] & 63} << (6 * index);
    if ((bytes[index] & 64) == 0) break;
  }
  return (number & 1) != 0 ? -(number >> 1) : number >> 1;
}

// Only an entry's first byte has its top bit set. It holds a form, and a count of instructions.
Line line_in_locations(std::string_view table, std::int64_t line, std::int64_t offset) {
  for (std::size_t index = 0; index < table.size(); ++index) {
    const auto byte = static_cast<std::uint8_t>(table[index]);
    if (byte < 128) continue;
    const int form = byte >> 3 & 15;
    if (form == 11 || form == 12) line += form - 10;
    if (form == 13 || form == 14) line += signed_number_at(table.substr(index + 1));
    offset -= 2 * ((byte & 7) + 1);
    if (offset < 0) return form == 15 ? std::nullopt : Line(line);
  }
  return std::nullopt;
}

}  // namespace

std::optional<int> python_line(std::uint32_t minor, std::string_view table, int first_line,
                               std::int64_t offset) {
  const Line line = offset < 0    ? first_line
                    : minor >= 11 ? line_in_locations(table, first_line, offset)
                                  : line_in_pairs(minor == 10, table, first_line, offset);
  if (!line || *line < 1 || *line > INT32_MAX) return std::nullopt;
  return static_cast<int>(*line);
}

}  // namespace trainprof::sampler
