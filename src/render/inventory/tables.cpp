#include "render/inventory/tables.h"

#include <fmt/core.h>

#include <cmath>

#include "base/codec.h"
#include "base/text.h"
#include "base/units.h"
#include "render/table.h"

namespace railcheck::render {
namespace {

constexpr size_t kTableIndent = 2;
constexpr size_t kMostReasons = 4;

bool has_content(const Field& field) { return !field.heading.empty() && field.cell.text() != "-"; }

std::string list_text(const Row& fields) {
  std::vector<Strings> lines;
  for (const Field& field : fields) {
    if (has_content(field)) lines.push_back({field.heading, field.cell.text()});
  }
  return render_table(lines, kTableIndent);
}

std::string table_text(const std::vector<Row>& rows) {
  std::vector<Strings> lines(rows.size() + 1);
  for (size_t column = 0; column < rows[0].size(); ++column) {
    if (!any_of(rows, [&](const Row& row) { return has_content(row[column]); })) continue;
    lines[0].push_back(rows[0][column].heading);
    for (size_t i = 0; i < rows.size(); ++i) lines[i + 1].push_back(rows[i][column].cell.text());
  }
  return lines[0].size() > 1 ? render_table(lines, kTableIndent) : "";
}

// One reason for each heading: those of its other rows differ only in a path.
void collect_reasons(const std::vector<Row>& rows, Strings& headings, Strings& reasons) {
  for (const Row& row : rows) {
    for (const Field& field : row) {
      const std::optional<std::string>& reason = field.cell.why_hidden();
      if (!reason || reason->empty() || field.heading.empty() || has(headings, field.heading)) continue;
      headings.push_back(field.heading);
      add_unique(reasons, *reason);
    }
  }
}

std::string reasons_text(const Strings& reasons) {
  std::string text;
  for (size_t i = 0; i < std::min(reasons.size(), kMostReasons); ++i) {
    text += render_paragraph("? " + reasons[i], kTableIndent);
  }
  if (reasons.size() > kMostReasons) {
    text += fmt::format("  ? and {} more; --format json gives them all\n", reasons.size() - kMostReasons);
  }
  return text;
}

void write_row(JsonWriter& out, const Row& row) {
  NameMap<std::string> hidden;
  out.begin_object();
  for (const Field& field : row) {
    if (field.key.empty()) continue;
    out.key(field.key);
    field.cell.write(out);
    if (const std::optional<std::string>& reason = field.cell.why_hidden()) hidden[field.key] = *reason;
  }
  if (!hidden.empty()) write_member(out, "unknown", hidden);
  out.end_object();
}

}  // namespace

Cell::Cell(std::string text) {
  if (text.empty()) return;
  text_ = text;
  value_ = std::move(text);
}

Cell::Cell(bool value) : text_(value ? "yes" : "no"), value_(value) {}

Cell::Cell(double value) : text_(format_number(value)), value_(std::round(value * 1000) / 1000) {}

Cell::Cell(Strings words) {
  if (!words.empty()) text_ = join(words, " ");
  value_ = std::move(words);
}

Cell::Cell(const std::vector<int>& numbers)
    : text_(numbers.empty() ? "none" : join(to_strings(numbers), ",")), value_(numbers) {}

Cell::Cell(const Gap& gap) {
  if (gap.gap == GapKind::absent) return;
  text_ = "?";
  why_hidden_ = gap.reason;
}

Cell Cell::reading(std::string text) const {
  Cell cell = *this;
  if (!std::holds_alternative<std::monostate>(value_)) cell.text_ = std::move(text);
  return cell;
}

void Cell::write(JsonWriter& out) const {
  const auto write_value = [&]<typename T>(const T& value) {
    if constexpr (std::is_same_v<T, std::monostate>) {
      out.null();
    } else {
      write_json(out, value);
    }
  };
  std::visit(write_value, value_);
}

void Tables::add_list(std::string key, Row fields) {
  blocks_.push_back({"", std::move(key), {std::move(fields)}, {}, true});
}

void Tables::add_table(std::string title, std::string key, std::vector<Row> rows, Cell if_empty) {
  blocks_.push_back({std::move(title), std::move(key), std::move(rows), std::move(if_empty), false});
}

void Tables::add_note(std::string text) { add_table("", "", {}, std::move(text)); }

std::string Tables::text() const {
  Strings paragraphs;
  Strings headings;
  Strings reasons;
  for (const Block& block : blocks_) {
    collect_reasons(block.rows, headings, reasons);
    if (!block.rows.empty()) {
      const std::string body = block.list ? list_text(block.rows[0]) : table_text(block.rows);
      if (!body.empty()) paragraphs.push_back(render_paragraph(block.title, kTableIndent) + body);
    } else if (const std::optional<std::string>& reason = block.note.why_hidden()) {
      const std::string why = reason->empty() ? replace_all(block.key, "_", " ") : *reason;
      paragraphs.push_back(render_paragraph("Not seen: " + why, kTableIndent));
    } else if (block.note.text() != "-") {
      paragraphs.push_back(render_paragraph(block.note.text(), kTableIndent));
    }
  }
  if (!reasons.empty()) paragraphs.push_back(reasons_text(reasons));
  return join(paragraphs, "\n");
}

void Tables::write(JsonWriter& out) const {
  for (size_t next = 0; next < blocks_.size();) {
    Block block = blocks_[next++];
    if (block.key.empty()) continue;
    for (; next < blocks_.size() && blocks_[next].key == block.key; ++next) {
      for (size_t i = 0; i < block.rows.size(); ++i) append(block.rows[i], blocks_[next].rows.at(i));
    }
    out.key(block.key);
    if (block.list) {
      write_row(out, block.rows[0]);
      continue;
    }
    out.begin_array();
    for (const Row& row : block.rows) write_row(out, row);
    out.end_array();
    if (block.rows.empty()) write_member(out, block.key + "_unknown", block.note.why_hidden());
  }
}

}  // namespace railcheck::render
