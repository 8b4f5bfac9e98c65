#include "render/formats.h"

#include <ctime>

#include "base/quote.h"
#include "base/text.h"

namespace railcheck::render {
namespace {

std::string label(std::string_view name, std::string_view value) {
  return fmt::format(R"(,{}="{}")", name,
                     replace_all(replace_all(printable(value), "\\", "\\\\"), "\"", "\\\""));
}

// One value for each set of labels: a repeated series would make the collector drop the whole file.
struct Gauge {
  std::string_view name;
  std::string_view help;
  NameMap<double> series;

  std::string text(const Report& report) const {
    if (series.empty()) return "";
    const std::string command = label("command", report.command).substr(1);
    std::string lines = fmt::format("# HELP railcheck_{0} {1}\n# TYPE railcheck_{0} gauge\n", name, help);
    for (const auto& [labels, value] : series) {
      lines += fmt::format("railcheck_{}{{{}{}}} {}\n", name, command, labels, value);
    }
    return lines;
  }
};

std::vector<Gauge> run_gauges(const Report& report) {
  Gauge time{"last_run_timestamp_seconds", "When the report was made."};
  if (tm parts{}; strptime(report.taken_at.c_str(), "%Y-%m-%dT%H:%M:%SZ", &parts) != nullptr) {
    time.series[""] = static_cast<double>(timegm(&parts));
  }
  Gauge verdict{"verdict", "1 for the verdict of the run, 0 for the others."};
  for (const Status status : {Status::pass, Status::warn, Status::fail, Status::unknown}) {
    verdict.series[label("verdict", name_of(status))] = report.verdict == status ? 1 : 0;
  }
  Gauge reached{"target_reached", "Whether the target answered."};
  for (const TargetOutline& target : report.targets) {
    reached.series[label("target", target.name) + label("node", target.node)] = target.reached ? 1 : 0;
  }
  return {time, verdict, reached};
}

std::vector<Gauge> finding_gauges(const Report& report) {
  Gauge counts{"findings", "Findings on a target, by status."};
  Gauge faults{"finding", "1 for each failure, warning or unknown."};
  for (const TargetOutline& target : report.targets) {
    for (const Status status : {Status::pass, Status::warn, Status::fail, Status::unknown}) {
      counts.series[label("target", target.name) + label("status", name_of(status))] = 0;
    }
  }
  for (const Finding& finding : report.findings) {
    const std::string labels = label("target", finding.target) + label("status", name_of(finding.status));
    ++counts.series[labels];
    if (severity_rank(finding.status) <= severity_rank(Status::unknown)) {
      faults.series[labels + label("check", finding.check) + label("subject", finding.subject)] = 1;
    }
  }
  Gauge suspects{"suspect", "1 for each part that the measurements blame."};
  for (const Suspect& suspect : report.suspects) {
    suspects.series[label("kind", name_of(suspect.kind)) + label("target", suspect.target) +
                    label("subject", suspect.subject)] = 1;
  }
  Gauge counters{"counter_increase", "How far a counter moved while it was watched, in the unit given."};
  for (const CounterChange& change : report.counters) {
    counters.series[label("target", change.target) + label("device", change.device) +
                    label("name", change.counter) + label("unit", change.unit)] +=
        static_cast<double>(change.delta);
  }
  return {counts, faults, suspects, counters};
}

std::vector<Gauge> measurement_gauges(const Report& report) {
  Gauge success{"measurement_success", "Whether the measurement gave a figure."};
  Gauge bandwidth{"bandwidth_bytes_per_second", "Measured bandwidth; bus bandwidth for a collective."};
  Gauge expected{"expected_bandwidth_bytes_per_second", "The bandwidth that it was judged against."};
  Gauge latency{"latency_seconds", "Median latency."};
  for (const Measurement& m : report.measurements) {
    const std::string labels = label("test", m.test.text()) + label("from_target", m.from.target) +
                               label("from_device", m.from.device) + label("to_target", m.to.target) +
                               label("to_device", m.to.device) + label("bytes", std::to_string(m.bytes)) +
                               (m.purpose ? label("purpose", purpose_text(*m.purpose)) : "");
    const auto set = [&](Gauge& gauge, std::optional<double> value, double scale) {
      if (value) gauge.series[labels] = *value * scale;
    };
    success.series[labels] = m.error ? 0 : 1;
    set(bandwidth, m.gbps, 1e9 / 8);
    set(bandwidth, m.busbw_gbs, 1e9);
    set(expected, m.expected_gbps, 1e9 / 8);
    set(expected, m.expected_busbw_gbs, 1e9);
    set(latency, m.usec, 1e-6);
  }
  return {success, bandwidth, expected, latency};
}

}  // namespace

std::string render_prometheus(const Report& report) {
  std::string text;
  for (const auto gauges_of : {run_gauges, finding_gauges, measurement_gauges}) {
    for (const Gauge& gauge : gauges_of(report)) text += gauge.text(report);
  }
  return text;
}

}  // namespace railcheck::render
