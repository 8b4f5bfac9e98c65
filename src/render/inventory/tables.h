#pragma once

// Tables that are filled in once and read as text or as JSON.

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/containers.h"
#include "base/json.h"
#include "model/fact.h"

namespace railcheck::render {

// A value as a person and as a program read it. What is absent is "-", what is hidden is "?" with a reason
// under the section, and both are null in JSON.
class Cell {
 public:
  Cell() = default;
  Cell(std::string text);  // absent if empty
  Cell(std::string_view text) : Cell(std::string(text)) {}
  Cell(const char* text) : Cell(std::string(text)) {}
  Cell(bool value);
  Cell(double value);
  Cell(Strings words);
  Cell(const std::vector<int>& numbers);
  Cell(const Gap& gap);
  template <std::integral T>
  Cell(T value) : text_(std::to_string(value)), value_(static_cast<int64_t>(value)) {}
  template <NamedEnum E>
  Cell(E value) : Cell(name_of(value)) {}
  template <typename T>
  Cell(const std::optional<T>& value) : Cell(value ? Cell(*value) : Cell()) {}
  template <typename T>
  Cell(const Fact<T>& fact) : Cell(fact.known() ? Cell(*fact) : Cell(fact.gap())) {}

  // The same value, worded otherwise for a person. One that is absent or hidden stays so.
  Cell reading(std::string text) const;

  const std::string& text() const { return text_; }
  const std::optional<std::string>& why_hidden() const { return why_hidden_; }
  void write(JsonWriter& out) const;

 private:
  std::string text_ = "-";
  std::variant<std::monostate, bool, int64_t, double, std::string, Strings, std::vector<int>> value_;
  std::optional<std::string> why_hidden_;
};

// A part of a fact, or else the fact's gap.
template <typename T, typename Part>
Cell part_of(const Fact<T>& fact, const Part& part) {
  return fact.known() ? Cell(part(*fact)) : Cell(fact.gap());
}

// Without a heading it is for JSON alone; without a key, for text alone.
struct Field {
  std::string heading;
  std::string key;
  Cell cell;
};

using Row = std::vector<Field>;

class Tables {
 public:
  // One field to a line; in JSON an object.
  void add_list(std::string key, Row fields);
  // In JSON an array. Too wide for one table, a row may continue in the next, which then has the same key.
  // A column with nothing in it is not printed, and `if_empty` stands for a table without rows.
  void add_table(std::string title, std::string key, std::vector<Row> rows, Cell if_empty = {});
  void add_note(std::string text);

  std::string text() const;
  void write(JsonWriter& out) const;

 private:
  struct Block {
    std::string title;
    std::string key;
    std::vector<Row> rows;
    Cell note;
    bool list = false;
  };

  std::vector<Block> blocks_;
};

// What stands for a table made from a list that is empty, absent or hidden.
template <typename T>
Cell none_or_gap(const Fact<T>& source, const char* none) {
  return source.hidden() ? Cell(source.gap()) : Cell(none);
}

}  // namespace railcheck::render
