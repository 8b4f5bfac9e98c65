#include "target/collect/workload.h"

#include <linux/capability.h>

#include "base/text.h"
#include "model/command_line.h"
#include "model/variables.h"

namespace railcheck::collect {
namespace {

constexpr std::string_view kDefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

// Column 0 of /proc/PID/limits is the soft limit, column 1 the hard one.
Fact<int64_t> read_limit(const Fact<std::string>& limits, std::string_view name, size_t column) {
  if (!limits.known()) return limits.gap();
  for (const std::string_view line : split_lines(*limits)) {
    if (!line.starts_with(name)) continue;
    const std::vector<std::string_view> values = split_words(line.substr(name.size()));
    if (values.size() <= column) break;
    if (values[column] == "unlimited") return kUnlimited;
    const std::optional<uint64_t> value = parse_uint(values[column]);
    if (value) return std::in_range<int64_t>(*value) ? static_cast<int64_t>(*value) : kUnlimited;
  }
  return unseen(fmt::format("the process's limits do not give '{}'", name));
}

Fact<int> effective_uid(const Fact<std::string>& status) {
  if (!status.known()) return status.gap();
  const std::vector<std::string_view> ids = split_words(field_of(*status, "Uid").value_or(""));
  const auto id = ids.empty() ? std::nullopt : parse_uint(ids[ids.size() > 1 ? 1 : 0]);
  return id ? Fact<int>(static_cast<int>(*id)) : unseen("the process's status gives no Uid");
}

Fact<bool> holds_ipc_lock(const WorkloadProcess& process) {
  if (!process.status.known()) return process.status.gap();
  const auto effective = parse_uint(field_of(*process.status, "CapEff").value_or(""), 16);
  if (!effective) return unseen("the process's status gives no CapEff");
  // In a user namespace the capability is there, and does not lift the limit.
  const Fact<std::string> map = (process.folder / "uid_map").text();
  const bool initial = map.or_empty().empty() || map->ends_with(" 4294967295");
  return initial && (*effective & (uint64_t{1} << CAP_IPC_LOCK)) != 0;
}

// The last mount on /dev/shm is the one that shows.
Fact<uint64_t> shm_size_in_mounts(const WorkloadProcess& process) {
  const Fact<std::string> mounts =
      first_known(first_known((process.folder / "mountinfo").text(16 * kMiB),
                              (process.root / "proc/self/mountinfo").text(16 * kMiB)),
                  (process.root / "proc/mounts").text(16 * kMiB));
  if (!mounts.known()) return mounts.gap();
  Fact<uint64_t> size = unseen("no mount on /dev/shm is listed");
  for (const std::string_view line : split_lines(*mounts)) {
    if (!contains(line, " /dev/shm ")) continue;
    size = unseen("the mount of /dev/shm gives no size");
    for (const std::string& option : split_list(replace_all(line, " ", ","))) {
      if (!option.starts_with("size=")) continue;
      if (const Result<uint64_t> bytes = parse_bytes(option.substr(5)); bytes && *bytes > 0) size = *bytes;
    }
  }
  return size;
}

void read_shared_memory(const WorkloadProcess& process, Workload& workload) {
  if (process.root.in_tree()) {
    workload.shm_bytes = shm_size_in_mounts(process);
    workload.shm_free_bytes = unseen("a tree does not show free space");
    return;
  }
  Fact<Space> space = (process.root / "dev/shm").space();
  if (space.known() && space->total == 0) space = unseen("/dev/shm does not report a size");
  workload.shm_bytes = transform(space, [](const Space& s) { return s.total; });
  workload.shm_free_bytes = transform(space, [](const Space& s) { return s.free; });
}

Fact<Strings> read_device_nodes(const TargetPath& dev) {
  return transform(dev.source().list(), [&](const Strings& names) {
    Strings nodes;
    for (const std::string& name : names) {
      if (name == "gdrdrv" || name == "kfd") nodes.push_back(name);
      if (name != "infiniband" && name != "nvidia-caps-imex-channels") continue;
      const Fact<Strings> inner = (dev / name).list();
      for (const std::string& node : inner.or_empty()) nodes.push_back(fmt::format("{}/{}", name, node));
    }
    return nodes;
  });
}

Fact<bool> has_program(const WorkloadProcess& process, std::string_view program) {
  if (find_on_path(process, program)) return true;
  const TargetPath usual = process.root / "usr/sbin";
  const bool looked = usual.is_folder() || (process.root / "usr/bin").is_folder() || !process.root.in_tree();
  return looked ? Fact<bool>(false) : usual.missing();
}

}  // namespace

std::optional<TargetPath> find_on_path(const WorkloadProcess& process, std::string_view program) {
  if (contains(program, "/")) return process.path(program);
  const std::string search = process.variable("PATH");
  for (const std::string_view folder : split(search.empty() ? kDefaultPath : std::string_view(search), ':')) {
    if (TargetPath file = process.path(folder) / program; file.is_file()) return file;
  }
  return std::nullopt;
}

Workload read_workload(const WorkloadProcess& process) {
  Workload workload{.origin = process.origin, .pid = process.pid, .caveat = process.caveat};
  workload.program = program_name(process.command);
  workload.hints = command_hints(process.command);
  workload.variables = transform(process.environment, fabric_variables);
  workload.uid = effective_uid(process.status);
  workload.ipc_lock = holds_ipc_lock(process);
  workload.memlock_bytes = read_limit(process.limits, "Max locked memory", 0);
  workload.open_files = read_limit(process.limits, "Max open files", 0);
  workload.open_files_hard = read_limit(process.limits, "Max open files", 1);

  workload.libraries = find_libraries(process);
  // What lies behind a root that cannot be entered is not absent.
  if (const Fact<Strings> top = process.root.source().list(); !top.known()) {
    const Gap gap{top.gap().gap, "the workload's own files cannot be read"};
    for (auto& [name, library] : workload.libraries) library = gap;
    workload.config_files = {{ConfigKind::nccl, "/etc/nccl.conf", gap}};
    workload.topology_file = gap;
    workload.graph_file = gap;
    workload.has_ibstat = gap;
    workload.shm_bytes = workload.shm_free_bytes = gap;
    workload.device_nodes = gap;
    return workload;
  }
  workload.config_files = read_config_files(process, workload);
  // Which files are read depends on NCCL's version, and they in turn may name its plug-in.
  const std::string plugin = nccl_setting(process, workload.config_files, "NCCL_NET_PLUGIN");
  if (plugin != process.variable("NCCL_NET_PLUGIN")) {
    WorkloadProcess configured = process;
    configured.environment = Environment(process.environment.or_empty());
    configured.environment->emplace("NCCL_NET_PLUGIN", plugin);
    workload.libraries["nccl-net"] = find_libraries(configured).at("nccl-net");
  }
  workload.topology_file = read_topology_file(process, workload.config_files);
  workload.graph_file = read_graph_file(process, workload.config_files);
  workload.has_ibstat = has_program(process, "ibstat");
  read_shared_memory(process, workload);
  workload.device_nodes = read_device_nodes(process.root / "dev");
  return workload;
}

}  // namespace railcheck::collect
