#include "parsers/log_records.h"

#include "base/text.h"
#include "parsers/log_time.h"

namespace railcheck::parsers {
namespace {

std::optional<double> time_of_record(JsonView record) {
  if (const std::optional<double> microseconds = parse_double(record["__REALTIME_TIMESTAMP"].text()))
    return time_of_unix(*microseconds / 1e6);
  for (const std::string_view key : {"time", "timestamp", "@timestamp", "asctime", "ts"}) {
    if (const std::optional<double> time = time_in(record[key].text())) return time;
  }
  return std::nullopt;
}

// Where Loki, Fluent Bit and Cloud Logging put it.
std::string pod_of_record(JsonView record) {
  return record["labels"]["pod"].text() + record["kubernetes"]["pod_name"].text() +
         record["resource"]["labels"]["pod_name"].text();
}

}  // namespace

bool has_log_record_key(std::string_view line, bool first_line) {
  static const Phrases kKeys({"\"log\":", "\"MESSAGE\"", "\"line\":\"", "\"line\": \"", "\"resultType\"",
                              "\"streams\":[{\"stream\"", "\"textPayload\""});
  // Kubernetes events have a message too, but are printed over many lines.
  return kKeys.any_in(line) || (first_line && contains_any(line, {"\"message\":", "\"msg\":"}));
}

void LogRecordReader::add(std::string_view text, bool whole, bool standard_error) {
  std::string& partial = partial_.at(standard_error ? 1 : 0);
  if (whole && partial.empty() && !contains(text, "\n") && !contains(text, "\r")) return sink_(text, false);
  partial += text;
  if (!whole && partial.size() < kMaxLineBytes) return;
  const std::string lines = std::exchange(partial, {});
  LineSplitter splitter(sink_);
  splitter.feed(lines.empty() ? "\n" : std::string_view(lines));
  splitter.finish();
}

void LogRecordReader::finish() {
  for (const bool standard_error : {false, true}) {
    if (!partial_.at(standard_error ? 1 : 0).empty()) add("", true, standard_error);
  }
}

// TIME stdout F text. P in place of F marks a line that goes on in the next record.
bool LogRecordReader::feed_cri(std::string_view line) {
  if (line.size() < 29 || line[10] != 'T') return false;
  const std::string_view rest = line.substr(line.find(' ') + 1);
  const bool standard_error = rest.starts_with("stderr ");
  if ((!standard_error && !rest.starts_with("stdout ")) || rest.size() < 8) return false;
  if (rest[7] != 'F' && rest[7] != 'P') return false;
  if (const std::optional<double> time = time_in(line)) time_ = time;
  add(rest.substr(std::min<size_t>(9, rest.size())), rest[7] == 'F', standard_error);
  return true;
}

bool LogRecordReader::feed_json(std::string_view text) {
  const Result<JsonDocument> document = JsonDocument::parse(text);
  if (!document) return false;
  const JsonView root = document->root();
  if (!root.is_array())
    return read_record(root) || read_loki(root["data"]["result"]) || read_loki(root["streams"]);
  bool any = false;
  for (const JsonView record : root.elements()) any = read_record(record) || any;
  return any;
}

bool LogRecordReader::read_record(JsonView record) {
  time_ = time_of_record(record);
  if (std::string pod = pod_of_record(record); !pod.empty()) pod_ = std::move(pod);
  if (const std::optional<std::string_view> text = record["log"].string()) {
    // Docker leaves the line end off the parts of a long line. Log shippers leave it off every line.
    keeps_line_ends_ = keeps_line_ends_ || text->ends_with('\n');
    add(*text, !keeps_line_ends_ || text->ends_with('\n'), record["stream"].string() == "stderr");
    return true;
  }
  if (record["MESSAGE"].is_array()) {  // journald gives a line with colour codes as its bytes
    std::string text;
    for (const JsonView byte : record["MESSAGE"].elements())
      text += static_cast<char>(byte.integer().value_or(0));
    add(text);
    return true;
  }
  if (!record["involvedObject"].is_null()) return false;
  for (const std::string_view key : {"MESSAGE", "line", "textPayload", "message", "msg"}) {
    const std::optional<std::string_view> text = record[key].string();
    if (!text) continue;
    // A program that logs JSON itself keeps the level apart from the message.
    const std::string level = key.starts_with('m') ? record["level"].text() + record["levelname"].text() : "";
    add(level.empty() ? std::string(*text) : fmt::format("level={} {}", lower(level), *text));
    return true;
  }
  return false;
}

// Loki answers stream by stream, and with the newest line first.
bool LogRecordReader::read_loki(JsonView streams) {
  std::vector<std::tuple<uint64_t, std::string_view, std::string_view>> lines;
  for (const JsonView stream : streams.elements()) {
    for (const JsonView value : stream["values"].elements()) {
      const std::vector<JsonView> pair = value.elements();
      if (pair.size() >= 2)
        lines.emplace_back(parse_uint(pair[0].text()).value_or(0), pair[1].string().value_or(""),
                           stream["stream"]["pod"].string().value_or(""));
    }
  }
  std::stable_sort(lines.begin(), lines.end(),
                   [](const auto& a, const auto& b) { return std::get<0>(a) < std::get<0>(b); });
  for (const auto& [nanoseconds, text, pod] : lines) {
    time_ = time_of_unix(static_cast<double>(nanoseconds) / 1e9);
    pod_ = pod;
    add(text);
  }
  return !lines.empty();
}

}  // namespace railcheck::parsers
