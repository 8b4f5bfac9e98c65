#include "parsers/iperf3.h"

#include <cmath>

#include "base/text.h"
#include "parsers/capture.h"

namespace railcheck::parsers {
namespace {

// "Mbits/sec" counts in thousands, "MBytes/sec" in 1024s.
std::optional<double> rate_in_gbps(std::string_view number, std::string_view unit) {
  const std::optional<double> value = as_figure(parse_double(number));
  const bool bytes = unit.ends_with("Bytes/sec");
  if (!value || !(bytes || unit.ends_with("bits/sec"))) return std::nullopt;
  const size_t prefix = std::string_view("KMGT").find(unit.front());
  const double power = prefix == std::string_view::npos ? 0 : static_cast<double>(prefix + 1);
  return *value * (bytes ? 8 * std::pow(1024.0, power) : std::pow(1000.0, power)) / 1e9;
}

// Someone pressed Ctrl-C at one end, which is no failure.
bool says_interrupted(std::string_view message) {
  return message.starts_with("interrupt") || message.ends_with(" has terminated");
}

}  // namespace

std::optional<Iperf3Run> iperf3_from_json(JsonView document) {
  const JsonView start = document["start"];
  if (!start["version"].text().starts_with("iperf") &&
      !(start.is_object() && document["intervals"].is_array())) {
    return std::nullopt;
  }
  Iperf3Run run{.version = start["version"].text(), .error = excerpt(document["error"].text())};
  const std::vector<JsonView> connections = start["connected"].elements();
  if (!connections.empty()) {
    run.client = connections.front()["local_host"].text();
    run.server = connections.front()["remote_host"].text();
    if (start["accepted_connection"].is_object()) std::swap(run.client, run.server);
  }
  run.udp = start["test_start"]["protocol"].text() == "UDP";
  run.reverse = start["test_start"]["reverse"].integer().value_or(0) != 0;
  run.streams = to_index(start["test_start"]["num_streams"].number().value_or(0));
  run.intervals = static_cast<int>(document["intervals"].elements().size());
  if (!run.error.empty()) {
    if (says_interrupted(run.error)) run.error.clear();
    return run;
  }

  const JsonView end = document["end"];
  run.retransmits = end["sum_sent"]["retransmits"].unsigned_integer();
  run.lost_percent = end["sum"]["lost_percent"].number();
  run.jitter_ms = end["sum"]["jitter_ms"].number();
  const auto rate = [&](std::string_view sum) { return as_figure(end[sum]["bits_per_second"].number()); };
  if (const std::optional<double> received = rate("sum_received")) {
    run.gbps = std::min(*received, rate("sum_received_bidir_reverse").value_or(*received)) / 1e9;
  } else if (const std::optional<double> sent = rate("sum")) {
    run.gbps = *sent / 1e9 * (1 - run.lost_percent.value_or(0) / 100);  // UDP before 3.11
  }
  return run;
}

void Iperf3Reader::feed_json(const std::string& text, const std::string& sender, Capture& capture) {
  if (!contains(text, "\"start\"") || !contains_any(text, {"\"iperf ", "\"connected\""})) return;
  if (capture.iperf3.size() > kMaxRuns) return;
  const Result<JsonDocument> document = JsonDocument::parse(text);
  if (!document) {  // cut off
    capture.iperf3.emplace_back();
  } else if (std::optional<Iperf3Run> run = iperf3_from_json(document->root())) {
    capture.iperf3.emplace_back(*std::move(run)).label = sender;
  }
  if (capture.iperf3.size() > kMaxRuns)
    add_unique(capture.left_out, fmt::format("only the first {} runs or pods were read", kMaxRuns));
}

Iperf3Run& Iperf3Reader::unfinished_run() {
  if (runs_.empty() || runs_.back().gbps || !runs_.back().error.empty()) runs_.emplace_back();
  return runs_.back();
}

bool Iperf3Reader::feed(std::string_view line, std::string_view /*sender*/) {
  if (runs_.size() > kMaxRuns) return false;
  const std::optional<std::string_view> error = text_after(line, "iperf3: error - ");
  if (says_interrupted(error.value_or(text_after(line, "iperf3: ").value_or("")))) return true;
  if (error) {
    unfinished_run().error = excerpt(*error);
    return true;
  }
  if (contains(line, "Connecting to host ") && contains(line, ", port ")) {
    runs_.push_back({.server = std::string(word_after(line, "Connecting to host "))});
  } else if (contains(line, "] local ") && contains(line, " connected to ")) {
    Iperf3Run& run = unfinished_run();
    ++run.streams;
    if (run.client.empty()) {
      const bool on_server = run.server.empty();
      run.client = word_after(line, on_server ? " connected to " : "] local ");
      run.server = word_after(line, on_server ? "] local " : " connected to ");
    }
  } else if (!runs_.empty() && contains(line, "[ ID]") && contains(line, "Interval")) {
    unfinished_run();
  } else if (contains(line, "Reverse mode, remote host")) {
    unfinished_run().reverse = true;
  } else if (contains(line, "s/sec") && contains(line, "sec ") && contains(line, "Bytes")) {
    read_row(line);
  }
  return false;
}

// [  5]   0.00-10.00  sec  1.10 GBytes   943 Mbits/sec   12   sender
void Iperf3Reader::read_row(std::string_view line) {
  const std::vector<std::string_view> words = split_words(line);
  const auto unit =
      std::find_if(words.begin(), words.end(), [](std::string_view word) { return word.ends_with("s/sec"); });
  if (unit == words.begin() || unit == words.end()) return;
  const std::optional<double> gbps = rate_in_gbps(*(unit - 1), *unit);
  if (!gbps) return;
  const bool is_total = line.ends_with("sender") || line.ends_with("receiver");
  // With several streams the [SUM] lines come last, and replace each stream's own figures.
  Iperf3Run& run = is_total && !runs_.empty() ? runs_.back() : unfinished_run();
  const bool both_ways = contains_any(line, {"[TX-", "[RX-"});  // --bidir
  if (run.streams > (both_ways ? 2 : 1) && !contains(line, "[SUM]")) return;
  if (!is_total) {
    if (!contains(line, "[RX-")) ++run.intervals;
    return;
  }
  run.udp = contains(line, " ms ");
  if (line.ends_with("sender")) {
    sent_gbps_ = *gbps;
    if (!run.udp) run.retransmits = parse_uint(*(unit + 1));
    return;
  }
  // An end that never got the receiver's total prints 0 for it. Into a black hole, TCP sends one buffer only.
  constexpr double kMostUnacknowledgedGbps = 0.01;
  if (*gbps == 0 && (run.udp ? contains(line, " 0/0 ") : sent_gbps_ > kMostUnacknowledgedGbps)) return;
  run.gbps = both_ways ? std::min(*gbps, run.gbps.value_or(*gbps)) : *gbps;
  if (run.udp) {
    run.jitter_ms = parse_double(*(unit + 1));
    const std::string_view lost = line.substr(line.rfind('(') + 1);
    run.lost_percent = parse_double(lost.substr(0, lost.find('%')));
  }
}

void Iperf3Reader::finish(Capture& capture, const std::string& label) {
  append(capture.iperf3, label_runs(std::move(runs_), label, capture.left_out));
}

}  // namespace railcheck::parsers
