// Encodes values for a page's data. assets/data.js decodes them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "report/json_writer.hpp"

namespace trainprof::page {

using report::JsonWriter;

inline constexpr JsonWriter::Shape compact = JsonWriter::one_line;
inline constexpr std::size_t max_sentence_columns = 2'000;

std::string base64(std::span<const std::byte> bytes);

// As {type, base64}. Whole numbers take the narrowest type that holds them all.
void write_packed(JsonWriter& json, std::span<const float> values);
void write_packed(JsonWriter& json, std::span<const std::uint32_t> values);

// Seven digits; null if it is unknown or not finite.
void write_number(JsonWriter& json, std::optional<double> number);

// Users' text, with unprintable characters escaped as in the terminal.
void write_text(JsonWriter& json, std::string_view text, std::size_t max_columns = 300);

// An array of records without line breaks.
void write_records(JsonWriter& json, const auto& items, const auto& write_members) {
  json.records(items, write_members, compact);
}

// One field of each item.
template <typename Item, typename Field>
std::vector<Field> column_of(const std::vector<Item>& items, Field Item::*field) {
  std::vector<Field> column;
  column.reserve(items.size());
  for (const Item& item : items) column.push_back(item.*field);
  return column;
}

// Only "<" can end a script element or open a comment in it, and JSON has it only within strings.
std::string escape_for_script(std::string_view json);

// A command's words as a shell would need them typed.
std::string shell_line(std::span<const std::string> words);

}  // namespace trainprof::page
