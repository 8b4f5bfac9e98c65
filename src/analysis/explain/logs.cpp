#include "analysis/explain/causes.h"
#include "analysis/explain/explain.h"
#include "analysis/explain/incident.h"
#include "base/text.h"

namespace railcheck::analysis {
namespace {

using parsers::LibraryLog;
using parsers::LogEvent;
using parsers::Weight;

Weight weight_of(const LogEvent& event) { return event.symptom->weight; }

// Why a log without a known failure still proves nothing; empty if it shows a job that ran.
std::string why_unproven(const LibraryLog& log) {
  const parsers::JobLog& job = log.job;
  for (const LogEvent& event : log.events) {
    // Jobs run without other tenants' devices and without a spare transport. UCX has a level for its errors;
    // NCCL's are WARN lines.
    const bool usual = event.symptom->id == parsers::kOpenDeviceError || event.library == "UCX";
    if (weight_of(event) == Weight::lead && !usual && event.last_line > job.last_progress_line &&
        (job.shutdown_line == 0 || event.line < job.shutdown_line))
      return fmt::format("the log does not show that the job went on after the warning in line {}",
                         event.last_line);
  }
  if (!log.starting_hosts.empty() && job.last_serving_line == 0)
    return fmt::format("NCCL's set-up does not end on {}", few_of(log.starting_hosts));
  if (job.training_start_line > 0 && job.training_start_line == job.last_line)
    return fmt::format("the program prints nothing after it starts to train in line {}", job.last_line);
  const bool went_on = !log.networks.empty() && job.last_line > log.last_info_line;
  // A missing device or transport may be the last thing that a hung job printed.
  const auto is_harmless = [](const LogEvent& event) { return weight_of(event) == Weight::harmless; };
  const bool only_remarks = !log.events.empty() && all_of(log.events, is_harmless);
  if (job.last_progress_line > 0 || went_on || only_remarks) return "";
  return "the log ends before it shows that the job started";
}

// A line that is not marked as an error, such as a warning at the end of the log, may yet have known words.
Finding explain_doubtful_line(const parsers::QuotedLine& line, const LibraryLog& log,
                              const Background& background) {
  const LogEvent event{.symptom = parsers::match_error_line(line.text), .line = line.line, .text = line.text};
  const bool told = any_of(log.events, [&](const LogEvent& other) { return other.symptom == event.symptom; });
  // A warning may quote a Python error that the program has dealt with.
  if (event.symptom != nullptr && !told && (!event.symptom->vague || weight_of(event) != Weight::fatal))
    return explain_error(event, background, log.hints);
  return {.check = parsers::find_log_error(parsers::kUnknownError)->finding_id(),
          .summary = "the log has an error that railcheck cannot explain",
          .observed = line.text,
          .consequence = describe_lines(event),
          .fix = std::string(kReadAround)};
}

// A job that fails leaves the same on its standard output as one that ends well: NCCL's set-up, and its
// shutdown. A pod's log has standard error too, and Kubernetes tells how it ended.
bool leaves_outcome_open(const Input& input) {
  const parsers::JobLog& job = input.capture.log.job;
  return !input.pod && job.last_serving_line == 0 && job.training_end_line <= job.training_start_line;
}

// A log with no known error passes only if it shows that the job ran.
void judge_quiet_log(const Input& input, const Background& background, Report& report) {
  const LibraryLog& log = input.capture.log;
  const std::string& source = input.pod ? input.pod->name : input.name;
  if (const std::optional<parsers::QuotedLine>& error = log.job.error) {
    std::string_view why = "the log does not show whether the job got over an error";
    // A line that the catalogue knows has its finding already.
    if (!any_of(log.events, [&](const LogEvent& event) { return event.line == error->line; })) {
      Finding& finding = report.findings.emplace_back(explain_doubtful_line(*error, log, background));
      finding.status = Status::warn;
      finding.target = error->host.empty() ? source : error->host;
      if (finding.check == parsers::kUnknownError) why = "the log has an error that is not explained";
    }
    add_unique(report.unverified, std::string(why));
    return;
  }
  Finding finding{.check = kLogErrors, .target = source};
  if (const std::string why = report.measurements.empty() ? why_unproven(log) : ""; !why.empty()) {
    finding.status = Status::unknown;
    finding.summary = why;
    finding.consequence = "The job hung, failed or was killed there, or the rest was not copied";
    if (log.last_info_line > 0 && log.job.last_progress_line == 0) {
      finding.consequence +=
          ". When NCCL hangs as it starts, the usual causes are the wrong interface (NCCL_SOCKET_IFNAME), a "
          "firewall between the nodes, and ACS or the IOMMU between the GPUs of a node";
    }
    finding.fix =
        "run the job with NCCL_DEBUG=INFO, and give railcheck every rank's whole log, including standard "
        "error";
    add_unique(report.unverified, why);
  } else if (report.unverified.empty() && report.measurements.empty() && leaves_outcome_open(input)) {
    finding.status = Status::info;
    finding.summary = "the log has no crash, but does not show how the job ended";
    if (log.job.last_progress_line > 0)
      finding.consequence = fmt::format("Its last sign of life is in line {}. ", log.job.last_progress_line);
    finding.consequence +=
        "It shows neither a server that answers nor the end of training. A job that fails can leave the same "
        "on its standard output, down to NCCL's shutdown";
    finding.fix = "if standard error went to another file, give railcheck that file too";
  } else if (log.events.empty() && report.unverified.empty()) {
    finding.summary = fmt::format("no crash, and no error from {}", list_of(log.libraries));
  } else {
    return;
  }
  report.findings.push_back(std::move(finding));
}

// Each kind of error that a server went on after, once.
void explain_survivals(const Incident& incident, const LibraryLog& log, const Background& background,
                       Report& report) {
  std::vector<const parsers::LogError*> told;
  for (const LoggedError& error : incident.errors) {
    if (!error.survived || error.telling == Telling::warning || has(told, error.row())) continue;
    told.push_back(error.row());
    report.findings.push_back(explain_survived(error, log, background));
    add_unique(report.unverified, error.row() != nullptr ? "the server went on after an error"
                                                         : "the log has an exception that is not explained");
  }
}

void explain_events(std::span<const Input> inputs, const LibraryLog& log, const Background& background,
                    Report& report) {
  const auto is_failure = [](const Finding& finding) {
    return finding.status == Status::fail && finding.check.starts_with("log.");
  };
  const bool tool_failed = any_of(report.findings, is_failure);
  const JobMembers members(inputs, background);
  const Incident incident = find_incident(inputs, members);
  const LoggedError* first = incident.first;
  // A benchmark's own error says more than the crash and the echoes that follow it.
  if (tool_failed && first != nullptr &&
      (first->telling == Telling::crash || first->telling == Telling::echo))
    first = nullptr;
  if (first != nullptr) report_incident(incident, members, log, background, report);
  std::vector<LogEvent> seen = log.events;
  append(seen, log.hints);
  for (const LogEvent& event : log.events) {
    if (weight_of(event) < Weight::fatal && (first == nullptr || event.symptom != first->row()))
      report.findings.push_back(explain_error(event, background, seen));
  }
  if (first != nullptr || tool_failed) return;
  explain_survivals(incident, log, background, report);
  for (const Input& input : inputs) {
    const auto is_told = [&](const LoggedError& error) {
      return error.input == &input && error.telling != Telling::warning;
    };
    if (!input.capture.log.empty() && !any_of(incident.errors, is_told))
      judge_quiet_log(input, background, report);
  }
}

std::string describe_hcas(const LibraryLog& log) {
  Strings names;
  Strings layers;
  for (const std::string& hca : log.hcas) {
    names.push_back(hca.substr(0, hca.find(':')));
    add_unique(layers, hca.substr(hca.rfind('/') + 1));
  }
  return names.empty() ? ""
                       : fmt::format(" on {} ({}: {})", count_of(names.size(), "NIC"), join(layers, ", "),
                                     few_of(names));
}

Finding judge_transport(const LibraryLog& log, const Background& background) {
  Finding finding{.check = kLogTransport,
                  .target = background.source,
                  .subject = "NCCL",
                  .observed = list_of(log.networks)};
  if (!has(log.networks, "Socket") && log.socket_channels == 0) {
    finding.summary = fmt::format("NCCL uses the network {}{}", list_of(log.networks), describe_hcas(log));
    const auto is_plugin = [](const std::string& name) { return name.starts_with("IBext"); };
    if (has(log.networks, "IB") && any_of(log.networks, is_plugin)) {
      finding.status = Status::warn;
      finding.summary = "NCCL's ranks use different networks: " + list_of(log.networks);
      finding.expected = "one network";
      finding.consequence = "If they belong to one job, they cannot connect, and it hangs";
      finding.fix = "install the same network plug-in on every node, or set NCCL_NET_PLUGIN=none";
      return finding;
    }
    // A plug-in's name does not say what it runs over.
    if (!log.networks.front().starts_with("IB") && log.gdr_channels == 0) finding.status = Status::info;
    return finding;
  }
  const std::string why = log.no_ib_device ? ": it found no RDMA device" : "";
  finding.observed = "Socket";
  finding.expected = "IB";
  if (log.socket_channels == 0 && log.hosts.size() <= 1 && log.nodes <= 1) {
    finding.status = Status::info;
    finding.summary = "NCCL chose TCP sockets" + why;
    finding.consequence =
        "The log shows one host and no connection over the network, so nothing is lost. "
        "Across nodes this set-up would run over TCP";
    return finding;
  }
  // Several hosts in one log need not be one job.
  finding.status = log.socket_channels > 0 || log.nodes > 1 ? Status::fail : Status::warn;
  finding.summary = "NCCL runs over TCP sockets between nodes" + why;
  finding.consequence = fmt::format("That gives no error, but a fraction of RDMA's speed{}",
                                    log.socket_hosts.empty() ? "" : ". Hosts: " + few_of(log.socket_hosts));
  finding.fix =
      "run `railcheck check --for nccl` on those targets, which shows whether the cause is a missing device, "
      "a missing libibverbs or a wrong NCCL_IB_HCA";
  add_evidence(finding,
               "rdma.devices,port.state,container.device-nodes,container.verbs,nccl.devices,nccl.transport",
               background);
  return finding;
}

Finding judge_gpudirect(const LibraryLog& log, const Background& background) {
  const uint64_t shown = log.net_channels - log.garbled_channels - log.socket_channels;
  Finding finding{.check = kLogGpudirect,
                  .target = background.source,
                  .subject = "NCCL",
                  .summary = fmt::format("NCCL uses GPUDirect RDMA on {} of {}", log.gdr_channels,
                                         count_of(shown, "network channel")),
                  .observed = std::to_string(log.gdr_channels),
                  .expected = std::to_string(shown),
                  .basis = "the GDRDMA suffix of its channel lines"};
  if (log.garbled_channels > 0) {
    finding.consequence = fmt::format("Other output garbled {} more channel lines", log.garbled_channels);
  }
  if (log.gdr_channels == shown) return finding;
  // NCCL itself sends through the host from a GPU that is far from its NIC, and on some older GPUs.
  finding.status = log.gdr_channels * 2 < shown ? Status::warn : Status::info;
  finding.consequence =
      "The other channels copy through host memory. Either neither peer memory nor DMA-BUF works, or the GPU "
      "is further from its NIC than NCCL_NET_GDR_LEVEL allows";
  finding.fix =
      "run `railcheck test --memory gpu`; if it fails, GPUDirect is missing, and if it passes, the distance "
      "is the cause";
  add_evidence(finding, "gpu.gpudirect,gpu.nic-distance,gpu.guest-topology,settings.gpudirect", background);
  return finding;
}

void explain_nccl_choices(const LibraryLog& log, const Background& background, Report& report) {
  if (!log.networks.empty() || log.socket_channels > 0) {
    report.findings.push_back(judge_transport(log, background));
  } else if (!log.version.empty() && report.measurements.empty()) {
    report.findings.push_back({.check = kLogTransport,
                               .status = Status::unknown,
                               .target = background.source,
                               .subject = "NCCL",
                               .summary = "the log does not say which network NCCL uses",
                               .fix = "run the job with NCCL_DEBUG=INFO"});
  }
  const bool over_rdma =
      log.gdr_channels > 0 || !log.hcas.empty() ||
      find_where(log.networks, [](const std::string& name) { return !contains(name, "Socket"); });
  if (over_rdma && log.net_channels > log.garbled_channels + log.socket_channels) {
    report.findings.push_back(judge_gpudirect(log, background));
  }
  if (log.fewest_hcas < log.hcas.size()) {
    report.findings.push_back(
        {.check = kLogNics,
         .status = Status::warn,
         .target = background.source,
         .subject = "NCCL",
         .summary = fmt::format("some NCCL processes use {} and others {}", count_of(log.fewest_hcas, "NIC"),
                                log.hcas.size()),
         .observed = std::to_string(log.fewest_hcas),
         .expected = std::to_string(log.hcas.size()),
         .basis = "the other processes in the log",
         .consequence = "NCCL skips a port that is down, and logs no error",
         .fix = "run `railcheck check` on all of the job's hosts, which names the port that differs"});
  }
}

}  // namespace

void explain_logs(std::span<const Input> inputs, const Background& background, Report& report) {
  if (all_of(inputs, [](const Input& input) { return input.capture.log.empty(); })) return;
  LibraryLog log;
  for (const Input& input : inputs) parsers::add_library_facts(log, input.capture.log);
  if (!log.libraries.empty()) {
    std::string note =
        fmt::format("{} of {}", inputs.size() > 1 ? background.source : "Log", list_of(log.libraries));
    if (!log.version.empty())
      note += fmt::format(" ({} {})", has(log.libraries, "RCCL") ? "RCCL" : "NCCL", log.version);
    if (!log.hosts.empty()) note += " from " + count_of(log.hosts.size(), "host");
    if (log.nccl_warnings > 0) note += ", with " + count_of(log.nccl_warnings, "WARN line");
    report.notes.push_back(std::move(note));
  }
  explain_events(inputs, log, background, report);
  explain_nccl_choices(log, background, report);
}

}  // namespace railcheck::analysis
