#include "control/fleet/remote_command.h"

#include "base/file.h"
#include "base/process.h"
#include "base/quote.h"
#include "base/text.h"
#include "control/fleet/kubectl.h"

namespace railcheck::fleet {
namespace {

Strings srun_command(const Target& node, const Strings& command) {
  // sbatch exports these, and srun would ask one node for the whole job's GPUs, or give the step one task's.
  Strings argv;
  for (const char* name : {"SLURM_GPUS", "SLURM_GPUS_PER_TASK", "SRUN_CPUS_PER_TASK"}) {
    if (own_variable(name)) append(argv, {"-u", name});
  }
  if (!argv.empty()) argv.insert(argv.begin(), "env");
  // --overlap shares the CPUs and GPUs that the job's own steps hold.
  append(argv, {"srun", "--overlap", "--quiet", "--nodes=1", "--ntasks=1", "--cpu-bind=none",
                "--nodelist=" + node.address});
  append(argv, command);
  return argv;
}

// A line that needs no shell is given as words, which reads better.
Strings words_for(std::string_view line) {
  const Strings words = shell_split(line).value_or(Strings{});
  const bool plain =
      !words.empty() && join(words, " ") == line && shell_join(words) == line && !contains(words[0], "=");
  return plain && words[0] != "ulimit" ? words : Strings{"sh", "-c", std::string(line)};
}

// Points a line's kernel paths into a tree.
std::string under_tree(std::string_view line, const std::string& folder) {
  std::string moved(line);
  if (shell_quote(folder) != folder) return moved;  // it might land inside quotes
  for (const std::string_view top : {"/sys/", "/proc/", "/etc/", "/dev/infiniband"}) {
    moved = replace_all(moved, fmt::format(" {}", top), fmt::format(" {}{}", folder, top));
  }
  return moved;
}

}  // namespace

Result<Strings> stream_command(const Selection& selection, const Target& target, const Strings& command) {
  if (target.kind == TargetKind::pod) return Kubectl(selection, {}).exec_command(target, command, true);
  if (target.kind == TargetKind::slurm) return srun_command(target, command);
  if (target.kind != TargetKind::ssh) return command;

  Strings argv = TRY(with_context("--ssh-command", shell_split(selection.ssh_command)));
  if (argv.empty()) return fail("--ssh-command is empty");
  // ssh keeps an option's first value, so the user's own win. A wrapper may not know these at all.
  if (base_name(argv.front()) == "ssh") {
    append(argv, {"-T", "-o", "BatchMode=yes", "-o", "ServerAliveInterval=15", "-o",
                  "ClearAllForwardings=yes", "-o", "RemoteCommand=none"});
  }
  append(argv, {target.address, "exec " + shell_join(command)});
  return argv;
}

std::string typed_command(const Selection& selection, const Target& target, std::string_view line) {
  switch (target.kind) {
    case TargetKind::pod:
      return shell_join(Kubectl(selection, {}).exec_command(target, words_for(line), false));
    case TargetKind::slurm:
      return shell_join(srun_command(target, words_for(line)));
    case TargetKind::ssh:
      return fmt::format("{} {}", selection.ssh_command, shell_join({target.address, std::string(line)}));
    case TargetKind::root:
      return under_tree(line, target.address);
    case TargetKind::local:
      break;
  }
  return std::string(line);
}

}  // namespace railcheck::fleet
