#include "target/collect/collect.h"

#include "base/file.h"
#include "base/parallel.h"
#include "target/collect/ethtool.h"
#include "target/collect/machine.h"
#include "target/collect/rtnetlink.h"
#include "target/collect/workload.h"

namespace railcheck::collect {
namespace {

void read_machine(const TargetPath& files, const TargetPath& workload_root, Host& host) {
  host.system = read_system_info(files);
  host.drivers = read_drivers(files);
  PciBus bus(files);
  host.rdma = read_rdma_devices(files, workload_root, host.drivers, bus);
  host.network = read_network(files, host.rdma.or_empty(), bus);
  host.network.hostname_addresses = read_hostname_addresses(files, host.system.hostname);
  host.pci = bus.devices();
  host.nvidia_gpus = read_nvidia_gpus(files, workload_root, host.drivers);
  host.kfd_gpus = read_kfd_gpus(files, workload_root, host.drivers, host.pci.or_empty());
}

}  // namespace

TargetPath root_path(const std::string& root) {
  return root == "/" ? TargetPath::live() : TargetPath::tree(root);
}

Result<Host> read_host(const std::string& root, const WorkloadChoice& choice) {
  if (!is_directory(root)) return fail("{} is not a folder", root);
  const TargetPath files = root_path(root);
  const WorkloadProcess process = TRY(find_workload_process(files, choice));
  Host host;
  // The search for libraries waits on the image's file system, and the rest on the kernel and firmware.
  parallel_for(2, 2, [&](size_t part) {
    if (part == 0) {
      host.workload = read_workload(process);
      host.kernel_log = read_kernel_log(files);
    } else {
      read_machine(files, process.root, host);
    }
  });
  return host;
}

Details read_details(const std::string& root, const DetailQuery& query) {
  const TargetPath files = root_path(root);
  Details details;
  details.ports = read_port_counters(files, query.ports);
  for (const std::string& name : query.bytes_of) {
    const TargetPath folder = files / "sys/class/net" / name / "statistics";
    const Fact<uint64_t> sent = (folder / "tx_bytes").count();
    const Fact<uint64_t> received = (folder / "rx_bytes").count();
    if (sent.known() && received.known()) details.bytes.push_back({name, *sent, *received});
  }
  if (files.in_tree()) {
    for (const std::string& name : query.interfaces) {
      details.interfaces.push_back({name, unseen("ethtool answers only on a live machine")});
    }
    for (const RouteQuery& route : query.routes) {
      details.routes.push_back({route, unseen("only a live kernel can look up a route")});
    }
  } else {
    const Ethtool ethtool;
    for (const std::string& name : query.interfaces)
      details.interfaces.push_back({name, ethtool.statistics(name)});
    details.routes = look_up_routes(query.routes);
  }
  details.monotonic_seconds = monotonic_seconds();
  return details;
}

bool workload_is_elsewhere(const WorkloadChoice& choice) {
  if (!choice.pid) return choice.debug_container;
  const Result<WorkloadProcess> process = find_workload_process(TargetPath::live(), choice);
  return process && process->elsewhere;
}

}  // namespace railcheck::collect
