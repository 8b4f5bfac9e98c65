#include "control/commands/watch.h"

#include "base/file.h"
#include "base/interrupt.h"
#include "base/parallel.h"
#include "control/watch/event_lines.h"
#include "control/watch/watcher.h"

namespace railcheck::commands {
namespace {

// Where the metrics go: the files of -o, and the HTTP server.
class MetricsOutlets {
 public:
  MetricsOutlets(Strings files, std::unique_ptr<watch::HttpServer> server)
      : files_(std::move(files)), server_(std::move(server)) {}

  void publish(const watch::Interval& interval, double lifetime_seconds) {
    if (files_.empty() && !server_) return;
    const render::WatchSeries series{interval.rails, static_cast<double>(unix_seconds()) + lifetime_seconds};
    const std::string fresh = render::render_watch_metrics(interval.report, series);
    stale_ = render::render_stale_metrics(interval.report);
    if (server_) server_->publish({fresh, stale_, Deadline::after(lifetime_seconds)});
    write_files(fresh);
  }

  // A file outlives the program, and must not go on saying that all is well.
  void expire() { write_files(stale_); }

  static std::string nothing_yet() { return render::render_stale_metrics({.command = "watch"}); }

 private:
  // A full disk does not end the watch, and is reported once.
  void write_files(const std::string& text) {
    std::string error;
    for (const std::string& path : files_) {
      if (const Result<> written = write_file(path, text); !written) error = written.error().message;
    }
    if (std::exchange(error_, error) != error && !error.empty()) tell("railcheck: " + error);
  }

  Strings files_;
  std::unique_ptr<watch::HttpServer> server_;
  std::string stale_ = nothing_yet();
  std::string error_;
};

Result<Strings> metrics_files(const Strings& outputs) {
  constexpr std::string_view kPrefix = "prometheus:";
  Strings files;
  for (const std::string& output : outputs) {
    const bool prefixed = output.starts_with(kPrefix);
    files.push_back(prefixed ? output.substr(kPrefix.size()) : output);
    const bool named = prefixed || (output.ends_with(".prom") && output.find(':') == std::string::npos);
    if (!named || files.back().empty() || files.back() == "-")
      return fail("watch takes only -o prometheus:FILE; its changes go to standard output");
  }
  return files;
}

Result<> check_watch_selection(const Watch& command) {
  const fleet::Selection& selection = command.connect.selection;
  if (!selection.snapshots.empty())
    return fail("nothing changes in a snapshot; `railcheck diff` compares two");
  if (!selection.debug_image.empty()) {
    return fail(
        "watch takes no --debug-image, since each new connection would add a container to the pod for good; "
        "watch the nodes with deploy/daemonset.yaml");
  }
  if (!selection.node_facts.empty())
    return fail("watch cannot take --node-facts; the DaemonSet's own watch reports what the nodes know");
  if (command.probe_seconds && selection.names_saved_targets())
    return fail("--probe needs live targets, not --root");
  if (command.probe_seconds && selection.parallel == 1)
    return fail("--probe needs --parallel 2 or more, since a flow has two ends");
  return {};
}

Result<ExitCode> watch_until_stopped(const Watch& command, watch::Watcher& watcher, MetricsOutlets& outlets) {
  const auto line_of = command.output.format == Format::json ? watch::event_json : watch::event_text;
  ExitCode code = ExitCode::unverified;
  for (int64_t done = 1; !interrupted(); ++done) {
    const double start = monotonic_seconds();
    const watch::Interval interval = TRY(watcher.next(done == command.count));
    if (interrupted()) break;  // it was cut short, and would report targets that did not answer
    const double took = monotonic_seconds() - start;
    outlets.publish(
        interval, (2 * std::max(command.interval_seconds, took)) + command.connect.selection.timeout_seconds);
    for (const watch::Event& event : interval.events) TRY(control::print(line_of(event)));
    code = exit_code(interval.report, FailOn::fail);
    if (done == command.count) break;
    pause_for(start + command.interval_seconds - monotonic_seconds());
  }
  return code;
}

}  // namespace

Result<ExitCode> Watch::run() {
  TRY(check_watch_selection(*this));
  Strings files = TRY(metrics_files(output.files));
  connect.selection.cabling.all_ports = true;
  connect.selection.node_labels = probe_seconds.has_value();
  Targets targets = TRY(open_targets());

  // No thread may start before the connections are made, which can fork.
  use_light_threads();
  std::unique_ptr<watch::HttpServer> server;
  if (listen) server = TRY(watch::HttpServer::start(*listen, {.stale = MetricsOutlets::nothing_yet()}));
  MetricsOutlets outlets(std::move(files), std::move(server));
  watch::Watcher watcher(std::move(targets),
                         {interval_seconds, probe_seconds, !connect.selection.own_node.empty()});
  Result<ExitCode> code = watch_until_stopped(*this, watcher, outlets);
  // After --count the file is the result, and says itself when it expires.
  if (!code || interrupted()) outlets.expire();
  return code;
}

}  // namespace railcheck::commands
