#include <unistd.h>

#include <cerrno>

#include "base/file.h"
#include "base/text.h"
#include "model/command_line.h"
#include "protocol/gate.h"
#include "target/agent/handlers.h"
#include "target/collect/path.h"

namespace railcheck::agent {
namespace {

constexpr double kReleaseSeconds = 5;

std::string process_file(int pid, std::string_view name) {
  return read_file(fmt::format("/proc/{}/{}", pid, name), kMiB).value_or("");
}

Strings arguments_of(int pid) { return to_strings(split(trim(process_file(pid, "cmdline")), '\0')); }

// The name alone could be anyone's: it must also have been started as a gate that holds.
bool is_holding(int pid) {
  if (trim(process_file(pid, "comm")) != protocol::kHoldingName) return false;
  const Strings argv = arguments_of(pid);
  const auto command = std::find(argv.begin(), argv.end(), "--");
  const auto holds = [](std::string_view word) { return word == "--hold" || word.starts_with("--hold="); };
  return command != argv.end() && std::find(argv.begin(), command, "check") != command &&
         std::any_of(argv.begin(), command, holds);
}

Result<std::vector<int>> process_ids() {
  const Fact<Strings> names = (collect::TargetPath::live() / "proc").list();
  std::vector<int> pids;
  for (const std::string& name : names.or_empty()) {
    if (const std::optional<int64_t> pid = parse_int(name)) pids.push_back(static_cast<int>(*pid));
  }
  if (pids.empty()) return fail("cannot list the processes in /proc");
  return pids;
}

// Also those in other containers: they use this machine's NICs too.
Result<Strings> running_servers(const protocol::ListServers& request) {
  Strings servers;
  for (const int pid : TRY(process_ids())) {
    const Strings command = effective_command(arguments_of(pid));
    if (server_name(command).empty() && titled_worker_name(command).empty()) continue;
    if (!is_holding(pid)) servers.push_back(fmt::format("{} (process {})", program_name(command), pid));
    if (servers.size() >= request.most) break;
  }
  return servers;
}

// A pod that shares the node's process table sees the gates of other pods too.
bool shares_our_mounts(int pid) {
  const auto mounts_of = [](const std::string& process) {
    return (collect::TargetPath::live() / "proc" / process / "ns").link("mnt").value_or("");
  };
  const std::string theirs = mounts_of(std::to_string(pid));
  return theirs.empty() || theirs == mounts_of("self");
}

Result<std::vector<int>> holding_gates(const WorkloadChoice& workload) {
  return filtered(TRY(process_ids()), [&](int pid) {
    if (workload.pid.value_or(pid) != pid || !is_holding(pid)) return false;
    return !workload.in_pod || workload.debug_container || shares_our_mounts(pid);
  });
}

protocol::HeldGate release_gate(int pid) {
  if (kill(pid, protocol::kReleaseSignal) != 0 && errno != ESRCH) return {pid, errno_text(errno)};
  const Deadline deadline = Deadline::after(kReleaseSeconds);
  while (is_holding(pid) && !deadline.passed()) sleep_seconds(0.002);
  return {pid, is_holding(pid) ? "it still holds" : ""};
}

}  // namespace

void add_gate_handlers(Handlers& handlers, const WorkloadChoice& workload) {
  handlers.on<protocol::ListServers>(running_servers);
  handlers.on<protocol::ReleaseGates>(
      [workload](const protocol::ReleaseGates& request) -> Result<std::vector<protocol::HeldGate>> {
        const std::vector<int> pids = TRY(holding_gates(workload));
        return transformed(
            pids, [&](int pid) { return request.list_only ? protocol::HeldGate{pid} : release_gate(pid); });
      });
}

}  // namespace railcheck::agent
