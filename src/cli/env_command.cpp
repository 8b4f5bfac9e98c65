#include "analysis/topology/essentials.h"
#include "base/name_ranges.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "render/env_advice.h"

namespace railcheck::cli {
namespace {

class EnvCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.parsed("--gpu", "N", gpu_, whole_number(0, 1023), "For the rank on this GPU alone");
    flags.group("Output");
    flags.option(
        "--format", "FORMAT", [this](const std::string& name) { return set_format(name); },
        "shell, kubernetes or json (shell)");
    flags.repeated("-o,--output", "FILE", options_.outputs, "Write to this file");
    options_.declare_targets(flags);
  }

  Result<ExitCode> run() override {
    const std::unique_ptr<Session> session = TRY(Session::open(options_));
    std::vector<render::TargetAdvice> targets;
    Strings without_rails;
    for (const analysis::Topology& topology : session->topologies()) {
      if (topology.host->unreachable) continue;
      analysis::Advice advice = TRY(analysis::advise(topology, session->policy(), gpu_));
      targets.push_back({topology.host->target.name, std::move(advice.variables), std::move(advice.notes)});
      if (analysis::unseen_rails(topology) || (topology.rails().empty() && !session->policy().stacks.empty()))
        without_rails.push_back(targets.back().name);
    }
    const std::string text = options_.format == Format::json ? "" : TRY(one_text(targets));
    const ExitCode code =
        TRY(deliver([&] { return std::string(text); }, [&] { return render::advice_as_json(targets); },
                    options_, session.get()));
    if (without_rails.empty()) return code;
    // eval shows neither the comments nor the exit code.
    tell(fmt::format("railcheck: no RDMA rail, or one that is not seen, on {}; `railcheck check` says why",
                     list_of(fold_names(without_rails))));
    return ExitCode::unverified;
  }

 private:
  Result<> set_format(const std::string& name) {
    kubernetes_ = name == "kubernetes" || name == "k8s" || name == "yaml";
    if (!kubernetes_ && !has(Strings{"shell", "text", "json"}, name))
      return fail("'{}' is not shell, kubernetes or json", name);
    options_.format = name == "json" ? Format::json : Format::text;
    return {};
  }

  // One script or one list serves several targets only if it is the same for each.
  Result<std::string> one_text(const std::vector<render::TargetAdvice>& targets) const {
    const auto render = kubernetes_ ? render::advice_as_kubernetes : render::advice_as_shell;
    for (const render::TargetAdvice& target : targets) {
      const Strings names = render::differing_variables(targets.front(), target, render);
      if (names.empty()) continue;
      return fail("{} and {} need different settings ({}); run env on each, or use --format json",
                  targets.front().name, target.name, list_of(names));
    }
    return targets.empty() ? "" : render(targets.front());
  }

  Options options_;
  std::optional<int> gpu_;
  bool kubernetes_ = false;
};

}  // namespace

std::unique_ptr<Command> make_env_command() { return std::make_unique<EnvCommand>(); }

}  // namespace railcheck::cli
