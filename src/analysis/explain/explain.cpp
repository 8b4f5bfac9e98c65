#include "analysis/explain/explain.h"

namespace railcheck::analysis {

void add_cut_off(Report& report, const std::string& target, std::string_view subject,
                 std::string_view where) {
  report.findings.push_back({.check = kExplainCutOff,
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
