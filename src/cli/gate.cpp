#include "cli/gate.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "base/file.h"
#include "base/interrupt.h"
#include "base/process.h"
#include "base/quote.h"
#include "base/secrets.h"
#include "base/text.h"
#include "cli/output.h"
#include "model/env_file.h"
#include "model/variables.h"
#include "protocol/gate.h"
#include "render/summary.h"

namespace railcheck::cli {
namespace {

constexpr double kDefaultHoldSeconds = 3600;
constexpr size_t kTerminationLogBytes = 4096;  // of a longer one, the kubelet keeps only the end
constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;
constexpr int kKilledBySignal = 128;

// Returns the signal that asked it to stop, or 0. Process 1 is spared any signal that it has no handler for,
// unless it blocks it and waits.
int hold(double seconds) {
  sigset_t awaited{};
  sigset_t before{};
  sigemptyset(&awaited);
  for (const int number : {protocol::kReleaseSignal, SIGINT, SIGTERM}) sigaddset(&awaited, number);
  pthread_sigmask(SIG_BLOCK, &awaited, &before);
  std::array<char, 16> own_name{};
  prctl(PR_GET_NAME, own_name.data());
  prctl(PR_SET_NAME, std::string(protocol::kHoldingName).c_str());
  tell(fmt::format("railcheck: holding for up to {}; `railcheck release` ends it", format_seconds(seconds)));

  const Deadline deadline = Deadline::after(seconds);
  int received = -1;
  while (received < 0 && !deadline.passed() && !interrupted()) {
    const int wait_ms = deadline.poll_ms();
    const timespec wait{.tv_sec = wait_ms / 1000, .tv_nsec = wait_ms % 1000 * 1'000'000L};
    received = sigtimedwait(&awaited, nullptr, &wait);
  }
  prctl(PR_SET_NAME, own_name.data());
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (received == SIGINT || received == SIGTERM) return received;
  if (interrupted()) return SIGTERM;
  tell(received < 0 ? "railcheck: the hold has run out" : "railcheck: released");
  return 0;
}

// Standard output belongs to the command, whose reader expects nothing else there.
Result<ExitCode> judge_on_stderr(const std::function<Result<ExitCode>()>& judge) {
  const Fd saved(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  dup2(STDERR_FILENO, STDOUT_FILENO);
  Result<ExitCode> code = judge();
  if (saved) dup2(saved.get(), STDOUT_FILENO);
  return code;
}

// Only where the kubelet has put the file. Lines come worst first, and those that do not fit are left out.
void write_termination_log(const Strings& lines) {
  const Fd log(open("/dev/termination-log", O_WRONLY | O_TRUNC | O_CLOEXEC | O_NONBLOCK));
  if (!log) return;
  std::string text;
  for (const std::string& line : lines) {
    const std::string shown = printable(without_secrets(line).substr(0, kTerminationLogBytes / 8));
    if (text.size() + shown.size() >= kTerminationLogBytes) break;
    text += shown + "\n";
  }
  (void)write_all(log.get(), text);
}

Strings refusal(const Report& report, const std::string& program, ExitCode code) {
  Strings lines{fmt::format("railcheck did not start {}:", program)};
  for (const render::FindingGroup& cause : render::causes(report)) {
    const Finding& finding = cause.first();
    const bool unknown = finding.status == Status::unknown && code == ExitCode::unverified;
    if (finding.status != Status::fail && finding.status != Status::warn && !unknown) continue;
    lines.push_back(fmt::format("{} {}: {}", name_of(finding.status), finding.check, cause.summary()));
    if (!finding.fix.empty()) lines.push_back("  fix: " + finding.fix);
  }
  if (code == ExitCode::unverified) append(lines, render::other_unverified(report));
  return lines;
}

// As the collector judged it: the file's variables, and of our own only those that do not concern the fabric.
Environment command_environment(const WorkloadChoice& workload) {
  return workload.environment ? with_env_file(own_environment(), *workload.environment) : own_environment();
}

ExitCode become(Strings command, const Environment& environment) {
  Error error = replace_process(command, environment).value();
  if (error.code == ENOEXEC) {
    // A shell takes such a file for a script of its own.
    if (!contains(command.front(), "/"))
      command.front() = find_program(command.front(), environment).value_or("");
    command.insert(command.begin(), "/bin/sh");
    error = replace_process(command, environment).value();
  }
  tell("railcheck: " + error.message);
  write_termination_log({"railcheck: " + error.message});
  return static_cast<ExitCode>(error.code == ENOENT ? kNotFound : kCannotExecute);
}

}  // namespace

void Gate::declare(Flags& flags) {
  const auto set_hold = [this](const std::string& given) -> Result<> {
    hold_seconds_ = given.empty() ? kDefaultHoldSeconds : TRY(parse_seconds(given));
    return {};
  };
  flags.group("The gate");
  flags.optional_value("--hold", "DURATION", set_hold,
                       "Wait first, until `railcheck release` or this long (1h)");
  flags.trailing_command(command_, "Become this command if the verdict allows");
}

// Whatever is the user's to mend is found here, before a hold rather than after it.
Result<> Gate::prepare(Options& options) const {
  if (command_.empty()) return fail("--hold needs a command after --");
  if (options.selection.names_remote_targets() || !options.snapshots.empty()) {
    return fail("the gate judges the machine that it runs on, so it takes no pods, hosts or snapshots");
  }
  TRY(check_destinations(options));
  TRY(options.load_policy());
  options.workload.own = true;
  options.workload.command = command_;
  if (options.env_file.empty()) return {};
  // It is read once, as it may be a pipe, and as the command must get what was judged.
  options.workload.environment = TRY(read_env_file(std::exchange(options.env_file, ""), own_environment()));
  return {};
}

Result<ExitCode> Gate::run(Options& options, const Report& report,
                           const std::function<Result<ExitCode>()>& judge) const {
  const Result<> prepared = prepare(options);
  if (const int stopped_by = prepared && hold_seconds_ ? hold(*hold_seconds_) : 0) {
    return static_cast<ExitCode>(kKilledBySignal + stopped_by);
  }
  Result<ExitCode> code = prepared ? judge_on_stderr(judge) : Failure(prepared.error());
  if (!code) write_termination_log({"railcheck: " + code.error().message});
  if (!code) return code;
  if (interrupted()) return ExitCode::unverified;
  if (*code == ExitCode::ok || (*code == ExitCode::unverified && !options.strict)) {
    return become(command_, command_environment(options.workload));
  }
  const std::string program(base_name(command_.front()));
  tell(fmt::format("railcheck: not starting {}", program));
  write_termination_log(refusal(report, program, *code));
  return code;
}

}  // namespace railcheck::cli
