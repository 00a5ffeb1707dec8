#include "base/table.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace trainprof::base {

std::string format_table(const std::vector<Row>& rows, std::string_view alignment,
                         std::size_t max_cell) {
  std::vector<std::size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], column_count(shortened(row[column], max_cell)));
    }
  }
  std::string table;
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string cell = shortened(row[column], max_cell);
      const std::string padding(widths[column] - column_count(cell), ' ');
      table += alignment[column] == '<' ? cell + padding : padding + cell;
      table += "  ";
    }
    table.erase(table.find_last_not_of(' ') + 1);
    table += '\n';
  }
  return table;
}

}  // namespace trainprof::base
