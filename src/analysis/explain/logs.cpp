#include "analysis/explain/explain.h"
#include "base/name_ranges.h"
#include "base/text.h"

namespace railcheck::analysis {
namespace {

using parsers::LibraryLog;
using parsers::LogEvent;
using parsers::PossibleCause;
using parsers::Weight;

enum class Likelihood { seen, open, ruled_out };

struct RankedCause {
  std::string_view text;
  Likelihood likelihood = Likelihood::open;
  const Finding* evidence = nullptr;
  int closeness = 0;
};

std::string few_of(const Strings& names) { return list_of(fold_names(names), 4); }

std::string_view short_name(std::string_view host) { return host.substr(0, host.find('.')); }

bool is_named_by(const LogEvent& event, const std::string& target, const Background& background) {
  const auto* topology =
      find_where(background.targets, [&](const Topology* each) { return each->host->target.name == target; });
  if (topology == nullptr) return false;
  const Host& host = *(*topology)->host;
  const auto is_it = [&](const std::string& name) {
    return short_name(name) == short_name(target) ||
           short_name(name) == short_name(host.system.hostname.or_empty());
  };
  const auto is_peer = [&](const Nic& nic) {
    return nic.gid != nullptr && has(event.peers, nic.gid->address);
  };
  return any_of(event.hosts, is_it) || has(event.peers, host.target.ip) || any_of((*topology)->nics, is_peer);
}

// A fault counts for more on a host and a device that the error names.
RankedCause weigh(const PossibleCause& cause, const LogEvent& event, const Background& background) {
  RankedCause ranked{cause.text};
  bool passed = false;
  bool unseen = false;
  for (const Finding& finding : background.checked) {
    if (!has(cause.checks, finding.check)) continue;
    passed = passed || finding.status == Status::pass;
    unseen = unseen || finding.status == Status::unknown;
    if (finding.status != Status::fail && finding.status != Status::warn) continue;
    const int closeness = 1 + (finding.status == Status::fail ? 1 : 0) +
                          (has(event.devices, finding.subject) ? 2 : 0) +
                          (is_named_by(event, finding.target, background) ? 4 : 0);
    if (closeness > ranked.closeness) ranked = {cause.text, Likelihood::seen, &finding, closeness};
  }
  if (ranked.evidence == nullptr && passed && !unseen && !cause.may_hide)
    ranked.likelihood = Likelihood::ruled_out;
  return ranked;
}

std::vector<RankedCause> rank_causes(const LogEvent& event, const Background& background) {
  std::vector<RankedCause> ranked = transformed(
      event.symptom->causes, [&](const PossibleCause& cause) { return weigh(cause, event, background); });
  std::stable_sort(ranked.begin(), ranked.end(), [](const RankedCause& a, const RankedCause& b) {
    return a.likelihood != b.likelihood ? a.likelihood < b.likelihood : a.closeness > b.closeness;
  });
  return ranked;
}

std::string describe_causes(const std::vector<RankedCause>& causes) {
  Strings possible;
  Strings ruled_out;
  for (const RankedCause& cause : causes) {
    std::string text(cause.text);
    if (const Finding* seen = cause.evidence) {
      text += fmt::format(", seen on {} ({}: {})", seen->target, seen->check, seen->summary);
    }
    (cause.likelihood == Likelihood::ruled_out ? ruled_out : possible).push_back(std::move(text));
  }
  std::string text = possible.size() == 1 ? " Cause: " + possible.front() + "." : "";
  for (size_t i = 0; possible.size() > 1 && i < possible.size(); ++i) {
    text += fmt::format("{} ({}) {}{}", i == 0 ? " Causes, the likeliest first:" : "", i + 1, possible[i],
                        i + 1 == possible.size() ? "." : ";");
  }
  return ruled_out.empty() ? text
                           : text + fmt::format(" No sign on the targets of: {}.", join(ruled_out, "; "));
}

std::string describe_lines(const LogEvent& event) {
  std::string text = event.line > 0 ? fmt::format("Line {}: \"{}\".", event.line, event.text)
                                    : fmt::format("It printed \"{}\".", event.text);
  if (event.count > 1) {
    text += fmt::format(" {} such lines{}{}.", event.count,
                        event.hosts.empty() ? "" : ", from " + few_of(event.hosts),
                        event.devices.empty() ? "" : ", on " + few_of(event.devices));
  }
  if (event.devices.size() == 1 && event.peers.size() > 2) {
    text += fmt::format(" All name {}, with {} different peers, which points to that NIC.",
                        event.devices.front(), event.peers.size());
  } else if (event.peers.size() == 1 && event.hosts.size() > 2) {
    text += fmt::format(" All name the peer {}, which points to that end.", event.peers.front());
  }
  return text;
}

Weight weight_of(const LogEvent& event) { return event.symptom->weight; }

// Ranks write in no fixed order, so a specific error outranks an earlier echo of it.
const LogEvent* first_real_error(const LibraryLog& log) {
  const auto first = [&](Weight weight) {
    return find_where(log.events, [&](const LogEvent& event) { return weight_of(event) == weight; });
  };
  if (const LogEvent* fatal = first(Weight::fatal)) return fatal;
  const LogEvent* echo = first(Weight::aftermath);
  if (echo == nullptr || echo->symptom->id != parsers::kUnknownError) return echo;
  // The layer above says only that it failed: the last warning before that says why.
  const LogEvent* lead = echo;
  for (const LogEvent& event : log.events) {
    if (weight_of(event) == Weight::lead && event.line < echo->line) lead = &event;
  }
  return lead;
}

// Quotes a line that railcheck has no diagnosis for.
Finding unexplained(const parsers::QuotedLine& quoted, const FindingId& id, Status status,
                    std::string summary, const Background& background) {
  return {.check = id,
          .status = status,
          .target = quoted.host.empty() ? background.source : quoted.host,
          .summary = std::move(summary),
          .observed = quoted.text,
          .consequence = describe_lines({.line = quoted.line, .text = quoted.text}),
          .fix =
              "read the log around that line. railcheck test on the job's nodes shows whether the fabric is "
              "sound"};
}

void explain_crash(const parsers::JobLog& job, const Background& background, Report& report) {
  const bool survived = job.crash_is_exception && job.last_serving_line > job.crash->line;
  report.findings.push_back(
      unexplained(*job.crash, kLogCrash, survived ? Status::warn : Status::fail,
                  survived ? "the server raised an exception that railcheck cannot explain, and went on"
                           : "the job failed, for a reason that railcheck cannot explain",
                  background));
  if (survived) report.unverified.emplace_back("the log has an exception that is not explained");
}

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
  const bool went_on = !log.networks.empty() && job.last_line > log.last_info_line;
  if (job.last_progress_line > 0 || went_on || !log.events.empty()) return "";
  return "the log ends before it shows that the job started";
}

// A log with no known error passes only if it shows that the job ran.
void judge_quiet_log(const LibraryLog& log, const Background& background, Report& report) {
  if (log.job.error) {
    report.findings.push_back(
        unexplained(*log.job.error, parsers::find_log_error(parsers::kUnknownError)->finding_id(),
                    Status::warn, "the log has an error that railcheck cannot explain", background));
    report.unverified.emplace_back("the log has an error that is not explained");
    return;
  }
  Finding finding{.check = kLogErrors, .target = background.source};
  if (const std::string why = report.measurements.empty() ? why_unproven(log) : ""; !why.empty()) {
    finding.status = Status::unknown;
    finding.summary = why;
    finding.consequence = "The job hung or was killed there, or the rest was not copied";
    finding.fix = "give the whole log of every rank, standard error included, with NCCL_DEBUG=INFO";
    report.unverified.push_back(why);
  } else if (log.events.empty() && report.unverified.empty()) {
    finding.summary = fmt::format("no crash, and no error from {}", list_of(log.libraries));
  } else {
    return;
  }
  report.findings.push_back(std::move(finding));
}

void explain_events(const LibraryLog& log, const Background& background, Report& report) {
  const auto is_failure = [](const Finding& finding) {
    return finding.status == Status::fail && finding.check.starts_with("log.");
  };
  const bool tool_failed = any_of(report.findings, is_failure);
  const LogEvent* first = first_real_error(log);
  if (tool_failed && first != nullptr && weight_of(*first) == Weight::aftermath) first = nullptr;
  Strings later;
  for (const LogEvent& event : log.events) {
    if (&event == first) continue;
    if (weight_of(event) == Weight::fatal || weight_of(event) == Weight::aftermath) {
      later.push_back(fmt::format("{} (line {})", event.symptom->meaning, event.line));
    } else {
      report.findings.push_back(explain_error(event, background));
    }
  }
  // A crash that follows a known error is its echo. One that comes first may be its cause.
  const std::optional<parsers::QuotedLine>& crash = log.job.crash;
  const bool crashed_first =
      crash && !tool_failed &&
      (first == nullptr || (crash->line < first->line && !contains(crash->text, "Traceback (")));
  if (crashed_first) {
    explain_crash(log.job, background, report);
  } else if (crash && first != nullptr && crash->line > first->line) {
    later.push_back(fmt::format("\"{}\" (line {})", crash->text, crash->line));
  }
  if (first != nullptr) {
    Finding finding = explain_error(*first, background);
    finding.status = Status::fail;
    if (!later.empty()) finding.consequence += fmt::format(" Probably its aftermath: {}.", join(later, "; "));
    // A benchmark adds nothing by saying that NCCL failed.
    std::erase_if(report.findings, [&](const Finding& earlier) {
      return earlier.check == finding.check || earlier.check == parsers::kUnknownError ||
             earlier.check == parsers::kPeerGoneError;
    });
    report.findings.push_back(std::move(finding));
  } else if (!tool_failed && !crash) {
    judge_quiet_log(log, background, report);
  }
}

// Adds the text and the fix of the worst fault that the named checks found.
void add_evidence(Finding& finding, const std::vector<std::string_view>& checks,
                  const Background& background) {
  const RankedCause ranked = weigh({"", checks}, {}, background);
  if (const Finding* seen = ranked.evidence) {
    finding.consequence += fmt::format(". Seen on {} ({}): {}", seen->target, seen->check, seen->summary);
    finding.fix = seen->fix;
    finding.owner = seen->owner;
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
  finding.consequence = fmt::format("It gives no error, and a fraction of RDMA's speed{}",
                                    log.socket_hosts.empty() ? "" : ". Hosts: " + few_of(log.socket_hosts));
  finding.fix =
      "run railcheck check --for nccl on those targets: it tells a missing device, a missing libibverbs "
      "and a wrong NCCL_IB_HCA apart";
  add_evidence(finding,
               {"rdma.devices", "port.state", "container.device-nodes", "container.verbs", "nccl.devices",
                "nccl.transport"},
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
    finding.consequence = fmt::format("Other output cut into {} more", log.garbled_channels);
  }
  if (log.gdr_channels == shown) return finding;
  // NCCL itself sends through the host from a GPU that is far from its NIC, and on some older GPUs.
  finding.status = log.gdr_channels * 2 < shown ? Status::warn : Status::info;
  finding.consequence =
      "The others copy through host memory. Either neither peer memory nor DMA-BUF works, or the "
      "GPU is further from its NIC than NCCL_NET_GDR_LEVEL allows";
  finding.fix = "run railcheck test --memory gpu: it fails in the first case, and passes in the second";
  add_evidence(finding, {"gpu.gpudirect", "gpu.nic-distance", "gpu.guest-topology", "settings.gpudirect"},
               background);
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
                               .fix = "run with NCCL_DEBUG=INFO"});
  }
  const bool over_rdma =
      log.gdr_channels > 0 || !log.hcas.empty() ||
      find_where(log.networks, [](const std::string& name) { return !contains(name, "Socket"); });
  if (over_rdma && log.net_channels > log.garbled_channels + log.socket_channels) {
    report.findings.push_back(judge_gpudirect(log, background));
  }
  if (log.fewest_hcas < log.hcas.size()) {
    report.findings.push_back({.check = kLogNics,
                               .status = Status::warn,
                               .target = background.source,
                               .subject = "NCCL",
                               .summary = fmt::format("some NCCL processes use {} and others {}",
                                                      count_of(log.fewest_hcas, "NIC"), log.hcas.size()),
                               .observed = std::to_string(log.fewest_hcas),
                               .expected = std::to_string(log.hcas.size()),
                               .basis = "the other processes in the log",
                               .consequence = "NCCL passes over a port that is down without a word",
                               .fix = "run railcheck check on all of them, which names the odd port"});
  }
}

}  // namespace

Finding explain_error(const LogEvent& event, const Background& background) {
  const parsers::LogError& error = *event.symptom;
  const std::vector<RankedCause> causes = rank_causes(event, background);
  const bool stops = error.weight == Weight::fatal || error.weight == Weight::aftermath;
  Finding finding{
      .check = error.finding_id(),
      .status = stops ? Status::fail : Status::warn,
      .target = event.hosts.empty() ? background.source : event.hosts.front(),
      .subject = event.devices.size() == 1 ? event.devices.front() : event.library,
      .summary = fmt::format("{}{}{}", event.library, event.library.empty() ? "" : ": ", error.meaning),
      .observed = event.text,
      .consequence = describe_lines(event) + describe_causes(causes),
      .fix = std::string(error.test)};
  if (event.devices.size() == 1) finding.summary += " on " + event.devices.front();
  if (const Finding* seen = causes.empty() ? nullptr : causes.front().evidence) {
    finding.basis = fmt::format("{} on {}", seen->check, seen->target);
    finding.owner = seen->owner;
    finding.fix = fmt::format("first mend {} on {}{}{}. If the error stays, {}", seen->check, seen->target,
                              seen->fix.empty() ? "" : ": ", seen->fix, error.test);
  }
  return finding;
}

void explain_log(const LibraryLog& log, const Background& background, Report& report) {
  if (!log.libraries.empty()) {
    std::string note = "Log of " + list_of(log.libraries);
    if (!log.version.empty())
      note += fmt::format(" ({} {})", has(log.libraries, "RCCL") ? "RCCL" : "NCCL", log.version);
    if (!log.hosts.empty()) note += " from " + count_of(log.hosts.size(), "host");
    if (log.nccl_warnings > 0) note += ", with " + count_of(log.nccl_warnings, "WARN line");
    report.notes.push_back(std::move(note));
  }
  explain_events(log, background, report);
  explain_nccl_choices(log, background, report);
}

}  // namespace railcheck::analysis
