#include "base/json.h"
#include "base/containers.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace railcheck {
namespace {

using nlohmann::json;

const json& node_at(const void* node) {
  static const json kNull;
  return node != nullptr ? *static_cast<const json*>(node) : kNull;
}

// ASCII only, so that a control character of any kind stays escaped when the JSON is shown on a terminal.
std::string dump_ascii(const json& node) { return node.dump(-1, ' ', true, json::error_handler_t::replace); }

// Builds the tree from the parser's events, within the limits. The library's own filtering builder takes
// time in the square of an array's length.
class TreeBuilder final : public json::json_sax_t {
 public:
  TreeBuilder(json& root, std::string_view streamed_key, const JsonDocument::ElementSink& sink)
      : root_(root), streamed_key_(streamed_key), sink_(sink) {}

  const Result<>& outcome() const { return outcome_; }

  bool null() override { return add(nullptr) != nullptr; }
  bool boolean(bool value) override { return add(value) != nullptr; }
  bool number_integer(int64_t value) override { return add(value) != nullptr; }
  bool number_unsigned(uint64_t value) override { return add(value) != nullptr; }
  bool number_float(double value, const std::string& /*text*/) override { return add(value) != nullptr; }
  bool string(std::string& value) override { return add(value) != nullptr; }
  bool binary(json::binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(json::value_t::object); }
  bool start_array(size_t /*size*/) override { return open(json::value_t::array); }

  bool key(std::string& name) override {
    if (open_.size() == 1) streaming_ = sink_ && name == streamed_key_;
    member_ = &(*open_.back())[name];
    return true;
  }

  bool end_array() override {
    open_.pop_back();
    return true;
  }

  bool end_object() override {
    open_.pop_back();
    if (!at_streamed_element()) return true;
    auto& elements = open_.back()->get_ref<json::array_t&>();
    outcome_ = sink_(JsonView(&elements.back()));
    elements.pop_back();
    values_ = values_before_element_;
    return outcome_.has_value();
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const json::exception& error) override {
    constexpr size_t kMaxQuoted = 200;
    std::string_view message = error.what();
    message = message.substr(0, message.find("; last read"));  // that could be a piece of a secret
    outcome_ = fail("not valid JSON: {}", message.substr(message.find(' ') + 1, kMaxQuoted));
    return false;
  }

 private:
  bool at_streamed_element() const { return streaming_ && open_.size() == 2 && open_.back()->is_array(); }

  json* add(json value) {
    if (at_streamed_element()) values_before_element_ = values_;
    if (++values_ > kMaxJsonValues) {
      outcome_ = fail("JSON holds more than {} values", kMaxJsonValues);
      return nullptr;
    }
    if (open_.empty()) return &(root_ = std::move(value));
    if (open_.back()->is_object()) return &(*member_ = std::move(value));
    return &open_.back()->get_ref<json::array_t&>().emplace_back(std::move(value));
  }

  bool open(json::value_t type) {
    if (open_.size() == kMaxJsonDepth) {
      outcome_ = fail("JSON nests deeper than {} levels", kMaxJsonDepth);
      return false;
    }
    open_.push_back(add(type));
    return open_.back() != nullptr;
  }

  json& root_;
  std::string_view streamed_key_;
  const JsonDocument::ElementSink& sink_;
  std::vector<json*> open_;
  json* member_ = nullptr;  // where the next value of the innermost object goes
  bool streaming_ = false;
  size_t values_ = 0;
  size_t values_before_element_ = 0;
  Result<> outcome_;
};

}  // namespace

bool JsonView::is_null() const { return node_at(node_).is_null(); }
bool JsonView::is_object() const { return node_at(node_).is_object(); }
bool JsonView::is_array() const { return node_at(node_).is_array(); }

std::optional<bool> JsonView::boolean() const {
  const json& node = node_at(node_);
  return node.is_boolean() ? std::optional(node.get<bool>()) : std::nullopt;
}

std::optional<int64_t> JsonView::integer() const {
  const json& node = node_at(node_);
  if (!node.is_number_integer()) return std::nullopt;
  if (node.is_number_unsigned() && !std::in_range<int64_t>(node.get<uint64_t>())) return std::nullopt;
  return node.get<int64_t>();
}

std::optional<uint64_t> JsonView::unsigned_integer() const {
  const json& node = node_at(node_);
  return node.is_number_unsigned() ? std::optional(node.get<uint64_t>()) : std::nullopt;
}

std::optional<double> JsonView::number() const {
  const json& node = node_at(node_);
  return node.is_number() ? std::optional(node.get<double>()) : std::nullopt;
}

std::optional<std::string_view> JsonView::string() const {
  const json& node = node_at(node_);
  if (!node.is_string()) return std::nullopt;
  return node.get_ref<const std::string&>();
}

JsonView JsonView::operator[](std::string_view key) const {
  const json& node = node_at(node_);
  const auto found = node.find(key);
  return found == node.end() ? JsonView() : JsonView(&*found);
}

std::vector<JsonView> JsonView::elements() const {
  std::vector<JsonView> views;
  if (!is_array()) return views;
  for (const json& element : node_at(node_)) views.push_back(JsonView(&element));
  return views;
}

std::vector<std::pair<std::string_view, JsonView>> JsonView::members() const {
  std::vector<std::pair<std::string_view, JsonView>> views;
  if (!is_object()) return views;
  for (const auto& [key, value] : node_at(node_).get_ref<const json::object_t&>()) {
    views.emplace_back(key, JsonView(&value));
  }
  return views;
}

std::string JsonView::dump() const { return dump_ascii(node_at(node_)); }

Result<JsonDocument> JsonDocument::parse(std::string_view text, std::string_view key,
                                         const ElementSink& sink) {
  auto root = std::make_shared<json>();
  TreeBuilder builder(*root, key, sink);
  json::sax_parse(text, static_cast<json::json_sax_t*>(&builder));
  TRY(builder.outcome());
  JsonDocument document;
  document.root_ = std::move(root);
  return document;
}

void JsonWriter::key(std::string_view name) {
  string(name);
  text_ += style_ == JsonStyle::indented ? ": " : ":";
  after_key_ = true;
}

void JsonWriter::integer(int64_t value) { literal(std::to_string(value)); }
void JsonWriter::unsigned_integer(uint64_t value) { literal(std::to_string(value)); }

void JsonWriter::number(double value) {
  literal(std::isfinite(value) ? fmt::format("{}", value == 0 ? 0.0 : value) : "null");  // never "-0"
}

void JsonWriter::string(std::string_view value) {
  const auto plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (!all_of(value, plain)) {
    literal(dump_ascii(value));
    return;
  }
  literal("\"");
  text_.append(value).push_back('"');
}

void JsonWriter::literal(std::string_view text) {
  separate();
  text_ += text;
}

void JsonWriter::open(char bracket) {
  separate();
  text_ += bracket;
  ++depth_;
  first_ = true;
}

void JsonWriter::close(char bracket) {
  --depth_;
  if (!first_) new_line();
  text_ += bracket;
  first_ = false;
  if (depth_ == 0) new_line();
}

void JsonWriter::separate() {
  if (!after_key_ && depth_ > 0) {
    if (!first_) text_ += ',';
    new_line();
  }
  first_ = false;
  after_key_ = false;
}

void JsonWriter::new_line() {
  if (style_ == JsonStyle::indented) text_.append("\n").append(2 * depth_, ' ');
}

}  // namespace railcheck
