#include "analysis/explain/explain.h"

#include "analysis/explain/causes.h"

namespace railcheck::analysis {
namespace {

std::vector<FindingId> list_explain_ids() {
  std::vector<FindingId> ids{
      {"explain.cut-off", "The text is whole",
       "A run that stops early was killed, hung or only partly copied, and proves nothing about the rest."},
      {"explain.inventory", "What a vendor's tool shows of a machine",
       "Its table is judged by the same rules as a live host, as far as it shows what they need."},
      {"result.bandwidth", "A benchmark's bandwidth fits the hardware",
       "Only large messages say anything about a link, and only beside the link's rate."},
      {"result.latency", "A benchmark's latency is that of RDMA",
       "Small messages take a few microseconds; much more points to a far socket, a slow CPU or congestion."},
      {"result.loss", "A benchmark lost no packets", "Loss below the link's rate points to the path."},
      {"log.errors", "A log has no error of NCCL, RCCL, UCX, NIXL or NVSHMEM",
       "Most of their error lines are echoes of the first one, on ranks that did nothing wrong."},
      {"log.crash", "The job did not crash",
       "A traceback, an abort, a signal or a failing exit code ends a job, whether or not the fabric caused "
       "it."},
      {"result.steady", "A benchmark's bandwidth holds through its run",
       "A link that is fast only some of the time stalls a collective, however good its usual figure is."},
      {"log.transport", "NCCL uses RDMA between nodes",
       "Without a usable RDMA device it falls back to TCP, and says so only under NCCL_DEBUG=INFO."},
      {"log.gpudirect", "NCCL's connections use GPUDirect RDMA",
       "Without it every byte is copied through host memory, which can halve the bandwidth."},
      {"log.nics", "Every NCCL process sees as many NICs",
       "A process with fewer NICs than its peers sets the pace of every collective."},
      {"pod.rdma-resource", "A pod gets the RDMA resource that it asks for",
       "Nodes offer it only while a device plug-in runs there and finds devices that match its selector."},
      {"pod.scheduling", "A pod is scheduled", "Something other than RDMA can keep it pending too."},
  };
  for (const Diagnosis& diagnosis : all_diagnoses())
    ids.push_back({diagnosis.id, diagnosis.meaning, diagnosis.test});
  return ids;
}

}  // namespace

const std::vector<FindingId>& explain_finding_ids() {
  static const std::vector<FindingId> kIds = list_explain_ids();
  return kIds;
}

void add_cut_off(Report& report, const std::string& target, std::string_view subject,
                 std::string_view where) {
  report.findings.push_back({.check = "explain.cut-off",
                             .status = Status::unknown,
                             .target = target,
                             .subject = std::string(subject),
                             .summary = fmt::format("{} is cut off {}", subject, where),
                             .consequence = "It hung or was killed there, or the rest was not copied",
                             .fix = "give its whole output, standard error included"});
  add_unique(report.unverified, fmt::format("{} is cut off", subject));
}

void explain_capture(const parsers::Capture& capture, const Background& background, Report& report) {
  append(report.unverified, capture.left_out);
  explain_results(capture, background, report);
  if (!capture.log.empty()) explain_log(capture.log, background, report);
  for (const parsers::PodEvents& events : capture.pods) explain_pod(events, background, report);
}

}  // namespace railcheck::analysis
