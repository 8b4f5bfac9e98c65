#include "analysis/checks/check.h"
#include "analysis/explain/causes.h"
#include "analysis/explain/explain.h"
#include "analysis/explain/inventory_hosts.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/command.h"
#include "cli/output.h"
#include "model/json.h"
#include "model/record_strings.h"
#include "render/table.h"

namespace railcheck::cli {
namespace {

struct Description {
  int schema = kSchema;
  std::string id;
  std::string title;
  std::string why;
  Strings causes;  // of an error in a log
  std::optional<std::string> next;
  RAILCHECK_FIELDS(schema, id, title, why, causes, next)
};

std::vector<analysis::FindingId> describable_ids() {
  std::vector<analysis::FindingId> ids{
      {kReachCheck, "Every target answers", "A target that was not reached has not been judged."}};
  for (const checks::Check& check : checks::all_checks()) ids.push_back({check.id, check.title, check.why});
  append(ids, analysis::measured_finding_ids());
  append(ids, analysis::explain_finding_ids());
  return ids;
}

Description description_of(const analysis::FindingId& known) {
  Description description{
      .id = std::string(known.id), .title = std::string(known.title), .why = std::string(known.why)};
  for (const analysis::Diagnosis& diagnosis : analysis::all_diagnoses()) {
    if (diagnosis.id != known.id) continue;
    description.why = "An error that `railcheck explain` recognises in a log or in a tool's output.";
    for (const analysis::PossibleCause& cause : diagnosis.causes) {
      const Strings checks(cause.checks.begin(), cause.checks.end());
      description.causes.push_back(
          fmt::format("{}{}", cause.text, checks.empty() ? "" : " (" + join(checks, ", ") + ")"));
    }
    description.next = diagnosis.test;
  }
  return description;
}

std::string render_description(const Description& description) {
  std::string text = render::render_paragraph(fmt::format("{}: {}", description.id, description.title), 0) +
                     render::render_paragraph(description.why, 2);
  for (const std::string& cause : description.causes) text += render::render_paragraph("Cause: " + cause, 2);
  return description.next ? text + render::render_paragraph("Next: " + *description.next, 2) : text;
}

Failure neither_file_nor_id(const std::string& given) {
  Strings near;
  for (const analysis::FindingId& known : describable_ids()) {
    if (edit_distance(known.id, given) <= 2 || known.id.starts_with(given + ".")) near.emplace_back(known.id);
  }
  return fail("'{}' is neither a file nor the id of a check{}", given,
              near.empty() ? "" : "; close to it: " + list_of(near));
}

void judge_inventories(const parsers::Capture& capture, const analysis::Background& background,
                       Report& report) {
  const std::vector<Host> hosts = analysis::inventory_hosts(capture.inventories, background.source);
  const std::vector<analysis::Topology> topologies = analysis::survey(hosts, background.policy);
  const checks::Findings checked = checks::run_checks(topologies, background.policy);
  for (size_t i = 0; i < hosts.size(); ++i)
    analysis::explain_inventory(capture.inventories[i], hosts[i], checked, report);
}

class ExplainCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.text("FILE", "FILE|ID|-", input_,
               "A log, a tool's output or a saved report; a check's id; - for standard input");
    flags.parsed("--expect-gbps", "RATE", expect_gbps_, parse_gbps,
                 "The rate that a benchmark's link should reach");
    flags.flag("--parsed", parsed_, "Print what was read, as JSON, and judge nothing");
    options_.declare_targets(flags);
    options_.declare_report(flags);
  }

  Result<ExitCode> run() override {
    if (input_.empty()) return fail("explain needs a file, a check's id, or - for standard input");
    if (expect_gbps_ && *expect_gbps_ <= 0) return fail("--expect-gbps: it must be above 0");
    TRY(check_destinations(options_));
    if (input_ != "-" && !path_exists(input_) && !contains(input_, "/")) return describe();

    parsers::Capture capture = TRY(parsers::read_capture(input_));
    if (!capture.own_document.empty()) {
      if (!capture.left_out.empty()) return fail("{}: {}", source(), capture.left_out.front());
      return render_again(capture.own_document);
    }
    hide_secrets(capture);
    if (parsed_) options_.format = Format::json;
    if (!capture.recognised()) return unrecognised(capture);
    if (!parsed_) return judge(capture);
    const auto json = [&] { return parsers::capture_to_json(capture); };
    return deliver(json, json, options_, nullptr);
  }

 private:
  std::string source() const { return input_ == "-" ? "stdin" : std::string(base_name(input_)); }

  Result<ExitCode> describe() const {
    const std::vector<analysis::FindingId> ids = describable_ids();
    const auto* known = find_where(ids, [&](const analysis::FindingId& each) { return each.id == input_; });
    if (known == nullptr) return neither_file_nor_id(input_);
    const Description description = description_of(*known);
    return deliver([&] { return render_description(description); },
                   [&] { return to_json(description, JsonStyle::indented); }, options_, nullptr);
  }

  Result<ExitCode> render_again(const std::string& document) const {
    if (!contains(document, "\"verdict\""))
      return fail("{}: this is a snapshot; `railcheck check --from` judges it", source());
    Report report = TRY(with_context(source(), report_from_json(document)));
    return deliver(report, options_, nullptr);
  }

  Failure unrecognised(const parsers::Capture& capture) const {
    if (capture.blank && capture.left_out.empty()) {
      return fail(
          "{}: it is empty; was the text on standard error? (`nvidia-smi nvlink --status` is empty without "
          "NVLink)",
          source());
    }
    return fail(
        "{}: not recognised{}. explain reads logs with NCCL, RCCL, UCX, NIXL or NVSHMEM lines; the output of "
        "perftest, nccl-tests, nixlbench, iperf3, nvidia-smi topo -m and nvlink --status, rocm-smi "
        "--showtopo, amd-smi topology, ibstat and ibstatus; a pending pod's events; and railcheck's JSON "
        "reports",
        source(), capture.left_out.empty() ? "" : " (" + capture.left_out.front() + ")");
  }

  // The text may come from anywhere, so this machine is looked at only when it is named.
  Result<ExitCode> judge(const parsers::Capture& capture) const {
    const std::unique_ptr<Session> session =
        options_.names_targets() ? TRY(Session::open(options_)) : nullptr;
    Report report{
        .command = "explain", .version = std::string(version()), .taken_at = utc_timestamp(unix_seconds())};
    analysis::Background background{.source = source()};
    if (session != nullptr) {
      report = session->new_report("explain");
      background.policy = session->policy();
      for (const analysis::Topology& topology : session->topologies()) {
        if (!topology.host->unreachable) background.targets.push_back(&topology);
      }
      background.checked =
          checks::run_checks(session->topologies(), with_logged_stacks(session->policy(), capture.log));
    } else {
      background.policy = TRY(options_.load_policy());
    }
    if (expect_gbps_) background.policy.expect_gbps = expect_gbps_;
    analysis::explain_capture(capture, background, report);
    judge_inventories(capture, background, report);
    return deliver(report, options_, session.get());
  }

  // The log shows which libraries are in use, even where no process is left to show it.
  static Policy with_logged_stacks(Policy policy, const parsers::LibraryLog& log) {
    if (has(log.libraries, "NCCL") || has(log.libraries, "RCCL")) add_unique(policy.stacks, Stack::nccl);
    if (has(log.libraries, "UCX") || has(log.libraries, "NIXL")) add_unique(policy.stacks, Stack::nixl);
    if (has(log.libraries, "NVSHMEM")) add_unique(policy.stacks, Stack::deepep);
    return policy;
  }

  Options options_;
  std::string input_;
  std::optional<double> expect_gbps_;
  bool parsed_ = false;
};

}  // namespace

std::unique_ptr<Command> make_explain_command() { return std::make_unique<ExplainCommand>(); }

}  // namespace railcheck::cli
