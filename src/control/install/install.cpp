#include "control/install/install.h"

#include <atomic>
#include "base/file.h"
#include "base/parallel.h"
#include "base/text.h"
#include "control/output/output.h"
#include "protocol/archives.h"

namespace railcheck::control {
namespace {

constexpr size_t kMaxArchiveBytes = 64 * kMiB;
constexpr size_t kArchivePieceBytes = 256 * kKiB;
// A package, a download, the build's packages, and the build.
constexpr double kInstallToolSeconds = 4 * protocol::kInstallStepSeconds;

fleet::Worker install_worker() { return {.name = "install", .keeps_user = true}; }

std::string hex_of_bytes(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : bytes) hex.append({kDigits[byte / 16], kDigits[byte % 16]});
  return hex;
}

class Installation {
 public:
  Installation(const std::vector<Host>& hosts, fleet::Fleet& fleet, double timeout, std::string source_dir)
      : fleet_(fleet), timeout_(timeout), source_dir_(std::move(source_dir)) {
    for (const Host& host : hosts) {
      if (!host.unreachable) targets_.push_back({.target = &host.target});
    }
  }

  // True if there is something to do.
  bool show_plan(const Strings& tools) {
    on_each_target("Plan for", [&](TargetPlan& plan, fleet::Agent& agent) -> Result<Strings> {
      Strings lines;
      for (const auto& step : TRY(agent.call(install_worker(), protocol::PlanInstall{tools}, 2 * timeout_))) {
        const bool possible = step.obstacle.empty();
        lines.push_back(step.tool + ": " + (possible ? step.how : "cannot be installed: " + step.obstacle));
        if (possible) plan.steps.push_back(step);
        if (!possible) complete_ = false;
      }
      return lines.empty() ? Strings{"nothing to install"} : lines;
    });
    std::erase_if(targets_, [](const TargetPlan& plan) { return plan.steps.empty(); });
    return !targets_.empty();
  }

  void carry_out() {
    on_each_target("On", [&](const TargetPlan& plan, fleet::Agent& agent) -> Result<Strings> {
      Strings lines;
      for (const protocol::InstallStep& step : plan.steps) {
        const Result<std::string> done = install(agent, step);
        if (!done) complete_ = false;
        lines.push_back(step.tool + ": " + (done ? *done : "not installed: " + done.error().message));
      }
      return lines;
    });
  }

  bool complete() const { return complete_; }

 private:
  struct TargetPlan {
    const Target* target = nullptr;
    std::vector<protocol::InstallStep> steps;
  };

  // Prints the lines that `work` returns. Targets with the same lines share one heading.
  void on_each_target(std::string_view heading,
                      const std::function<Result<Strings>(TargetPlan&, fleet::Agent&)>& work) {
    std::vector<Strings> outcomes(targets_.size());
    parallel_for(targets_.size(), fleet_.capacity(), [&](size_t i) {
      const auto lines = fleet_.connect(*targets_[i].target).and_then([&](const auto& agent) {
        auto result = work(targets_[i], *agent);
        agent->stop(install_worker());
        return result;
      });
      if (!lines) complete_ = false;
      outcomes[i] = lines ? *lines : Strings{lines.error().message};
    });
    std::map<Strings, Strings> names_by_lines;
    for (size_t i = 0; i < outcomes.size(); ++i)
      names_by_lines[outcomes[i]].push_back(targets_[i].target->name);
    for (const auto& [lines, names] : names_by_lines) {
      tell(fmt::format("{} {}:", heading, list_of(names)));
      for (const std::string& line : lines) tell("  " + line);
    }
  }

  Result<std::string> install(fleet::Agent& agent, const protocol::InstallStep& step) const {
    // The name comes from the target, which must not get to choose any other file of this machine.
    const bool pinned = protocol::is_pinned_archive(step.archive);
    if (const std::string path = source_dir_ + "/" + step.archive;
        !source_dir_.empty() && pinned && path_exists(path)) {
      const std::string bytes = TRY(read_file(path, kMaxArchiveBytes));
      for (size_t at = 0; at < bytes.size(); at += kArchivePieceBytes) {
        const protocol::SendArchive piece{
            hex_of_bytes(std::string_view(bytes).substr(at, kArchivePieceBytes))};
        TRY(agent.call(install_worker(), piece, timeout_));
      }
    }
    const protocol::InstallTool request{.tool = step.tool, .may_download = source_dir_.empty()};
    return agent.call(install_worker(), request, kInstallToolSeconds);
  }

  fleet::Fleet& fleet_;
  double timeout_;
  std::string source_dir_;
  std::vector<TargetPlan> targets_;
  std::atomic<bool> complete_ = true;
};

}  // namespace

Result<bool> install_tools(Targets& targets, const InstallOptions& options,
                           const protocol::InstallPurpose& purpose) {
  if (!options.wanted) return true;
  Installation installation(targets.inspection.hosts(),
                            *TRY(targets.connections.live_fleet("--install-deps")),
                            targets.connections.selection.timeout_seconds, options.source_dir);
  if (installation.show_plan(protocol::tools_needed(purpose)) && !options.plan_only) {
    installation.carry_out();
    // A new library changes what can be seen of a target.
    targets.inspection = inspect(targets.connections, targets.inspection.policy());
  }
  return installation.complete();
}

}  // namespace railcheck::control
