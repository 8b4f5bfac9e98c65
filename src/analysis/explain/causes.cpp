#include "analysis/explain/causes.h"

#include "base/containers.h"

namespace railcheck::analysis {
namespace {

using S = parsers::LogSymptom;

// Causes that several errors share.
PossibleCause wrong_gid() {
  return {"a GID that is not routable RoCE v2, or not this pod's",
          {"port.gid", "nccl.gid", "ucx.gid", "nvshmem.gid"}};
}
PossibleCause no_route() {
  return {"no route between the two NICs, as between rails that are not routed",
          {"route.egress", "route.cross-rail"},
          true};
}
PossibleCause device_not_given() {
  return {"the container was not given the device", {"container.device-nodes"}};
}
PossibleCause acs_or_iommu() {
  return {"ACS or the IOMMU redirects traffic between the GPU and the NIC", {"pcie.acs", "pcie.iommu"}};
}

std::vector<Diagnosis> device_diagnoses() {
  return {
      {S::no_device,
       "log.no-device",
       Weight::fatal,
       "no RDMA device was found",
       {device_not_given(),
        {"the host has none, or its driver is not loaded", {"rdma.devices"}},
        {"the image lacks libibverbs or the NIC's provider", {"container.verbs"}},
        {"the device's name is wrong", {"nccl.devices"}, true}},
       "run railcheck check there, which compares sysfs, /dev/infiniband and libibverbs"},
      {S::open_device,
       "log.open-device",
       Weight::lead,
       "RDMA devices cannot be opened",
       {device_not_given(), {"they are other tenants', which does no harm while the pod's own open"}},
       "run railcheck check there, which lists the devices that open"},
      {S::provider_abi,
       "log.provider-abi",
       Weight::lead,
       "the verbs provider does not match the kernel driver",
       {{"the image's rdma-core is not the one for the host's driver", {"container.verbs"}, true}},
       "install the provider of the host's driver release in the image; railcheck check shows when they "
       "agree"},
      {S::port_down,
       "log.port-down",
       Weight::lead,
       "a port is down",
       {{"the cable, the optics or the switch port", {"port.state", "counters.lifetime-errors"}, true},
        {"a spare port that was not left out", {"nccl.devices"}}},
       "run railcheck counters --duration 60s, which shows whether the link flaps"},
      {S::pinned_memory,
       "log.pinned-memory",
       Weight::fatal,
       "memory cannot be registered",
       {{"the limit on locked memory is too low", {"container.memlock"}},
        {"GPU memory, with neither peer memory nor DMA-BUF", {"gpu.gpudirect"}},
        {"the buffer is larger than the GPU's BAR1 window", {"gpu.bar1"}}},
       "run railcheck test --memory gpu: if it passes, the limit of the failing process is to blame"},
      {S::gpu_registration,
       "log.gpu-registration",
       Weight::fatal,
       "GPU memory cannot be registered",
       {{"neither nvidia_peermem nor DMA-BUF works, or the old nv_peer_mem is loaded", {"gpu.gpudirect"}},
        {"the library was built without DMA-BUF, and the host offers nothing else"},
        {"the buffer is larger than the GPU's BAR1 window", {"gpu.bar1"}}},
       "run railcheck test --memory gpu: if it passes, the library's build is to blame"},
      {S::skipped_device,
       "log.skipped-device",
       Weight::lead,
       "NVSHMEM skips a NIC because of its name",
       {{"the NIC was renamed, and NVSHMEM_HCA_PREFIX is still mlx5", {"nvshmem.devices"}, true}},
       "run railcheck env, which prints the prefix that fits"},
      {S::ibgda,
       "log.ibgda",
       Weight::lead,
       "NVSHMEM cannot start IBGDA",
       {{"the driver has neither PeerMappingOverride nor GDRCopy", {"nvshmem.ibgda"}},
        {"neither peer memory nor DMA-BUF works", {"gpu.gpudirect"}},
        {"no NIC is an mlx5 device by name", {"nvshmem.devices"}},
        {"the container may not map the NIC's doorbell"}},
       "run railcheck check --for deepep, which sees the first three"},
  };
}

std::vector<Diagnosis> path_diagnoses() {
  return {
      {S::gid_table,
       "log.gid-table",
       Weight::fatal,
       "the GID cannot be used",
       {{"the GID table has holes, as with macvlan, and NCCL is older than 2.26",
         {"nccl.gid", "ucx.gid", "nvshmem.gid"},
         true},
        {"one end has an IPv4 GID and the other an IPv6 one", {"port.gid"}, true}},
       "run railcheck show gids on both ends"},
      {S::queue_pair,
       "log.queue-pair",
       Weight::fatal,
       "a queue pair cannot be connected",
       {wrong_gid(),
        no_route(),
        {"a NIC was chosen that this pod cannot use", {"nccl.devices"}},
        {"a RoCE setting, such as a traffic class, on InfiniBand", {"settings.harmful"}}},
       "run railcheck test on both ends: it connects every rail with the workload's GID, and then across "
       "rails"},
  };
}

std::vector<Diagnosis> transfer_diagnoses() {
  return {
      {S::retry_exceeded,
       "log.retry-exceeded",
       Weight::fatal,
       "packets went unanswered until the retries ran out",
       {wrong_gid(),
        no_route(),
        {"a bad NIC, cable or switch port", {"port.state", "bond.members", "counters.lifetime-errors"}, true},
        {"traffic in a class without PFC, which drops under load",
         {"nccl.traffic-class", "ucx.traffic-class", "nvshmem.traffic-class", "deepep.traffic-class",
          "qos.pfc", "qos.trust", "qos.host-override"}},
        {"several NICs in one subnet answer each other's ARP", {"route.arp"}},
        {"a hop with a smaller MTU", {"port.mtu", "fleet.mtu"}, true},
        {"too few retries, or too short a timeout", {"nccl.retry-count"}},
        {"the peer died first"}},
       "run railcheck test on both ends. A dead path is the GID or the route, one that only large packets "
       "miss is the "
       "MTU, and loss under load is the link or the class"},
      {S::protection,
       "log.protection",
       Weight::fatal,
       "the NIC was refused access to memory",
       {acs_or_iommu(), {"the two ends disagree on the size of the buffer"}},
       "run railcheck test --memory gpu, which fails only in the first case"},
      {S::receiver_not_ready,
       "log.receiver-not-ready",
       Weight::fatal,
       "the receiver had no buffer ready",
       {{"the program at the other end stalled or died; the fabric delivered the packets"}},
       "run railcheck explain on the other end's log"},
      {S::mtu_mismatch,
       "log.mtu-mismatch",
       Weight::fatal,
       "a packet was larger than the receiver expected",
       {{"the two ends have different MTUs", {"port.mtu", "fleet.mtu"}}},
       "run railcheck check on both ends together, which compares their MTUs"},
      {S::rdma_cm,
       "log.rdma-cm",
       Weight::fatal,
       "RDMA CM cannot connect",
       {{"nobody listens at that address and port yet"},
        {"the address does not belong to an RDMA interface"},
        no_route()},
       "run railcheck test --rdma-cm on both ends"},
      {S::efa,
       "log.efa",
       Weight::lead,
       "EFA cannot be used",
       {{"the security group lacks the outbound rule to itself"}, device_not_given()},
       "run fi_info -p efa there: if it lists the device, it is the security group"},
      {S::ucx_selection,
       "log.ucx-selection",
       Weight::lead,
       "a device or transport that was asked for is missing",
       {{"UCX_NET_DEVICES or UCX_TLS names what is not there", {"ucx.devices", "ucx.transport"}},
        {"UCX was built without RDMA or GPU support", {"ucx.transport", "ucx.gpu-memory"}},
        device_not_given()},
       "run railcheck check --for nixl there"},
      {S::ucx_unreachable,
       "log.ucx-unreachable",
       Weight::fatal,
       "no transport reaches the peer",
       {{"UCX_TLS or UCX_NET_DEVICES leaves the two ends nothing in common",
         {"ucx.devices", "ucx.transport"},
         true},
        no_route(),
        wrong_gid()},
       "run railcheck test on both ends: if it passes, UCX's settings are to blame"},
      {S::no_interface,
       "log.no-interface",
       Weight::fatal,
       "there is no interface to bootstrap over",
       {{"NCCL_SOCKET_IFNAME matches no interface that has an address", {"nccl.bootstrap"}}},
       "run railcheck env, which prints a value that fits"},
      {S::tcp_connect,
       "log.tcp-connect",
       Weight::fatal,
       "a TCP connection failed",
       {{"the other end had not started, or had died"},
        {"it gave an address that others cannot reach", {"nccl.bootstrap"}, true},
        {"a firewall or a network policy"}},
       "run railcheck test -t tcp on both ends: if it passes, read the other end's log"},
      {S::loopback_address,
       "log.loopback-address",
       Weight::fatal,
       "Gloo gave its peers the loopback address",
       {{"GLOO_SOCKET_IFNAME is unset, and the host's name does not resolve to one of its addresses",
         {"gloo.interface"},
         true}},
       "set GLOO_SOCKET_IFNAME; railcheck env prints a value that fits"},
      {S::side_channel,
       "log.side-channel",
       Weight::fatal,
       "NIXL's handshake reached the wrong engine",
       {{"VLLM_NIXL_SIDE_CHANNEL_HOST is unset or 0.0.0.0, so decode talks to itself", {"nixl.side-channel"}},
        {"the prefill pod has restarted"}},
       "run railcheck check --for nixl on the prefill pods"},
  };
}

std::vector<Diagnosis> host_diagnoses() {
  return {
      {S::shared_memory,
       "log.shared-memory",
       Weight::fatal,
       "a shared memory segment cannot be made",
       {{"/dev/shm is too small, or full of old segments", {"container.shm"}, true}},
       "run railcheck check there; mount a memory-backed volume of 1 GiB or more at /dev/shm"},
      {S::open_files,
       "log.open-files",
       Weight::fatal,
       "the process has run out of file descriptors",
       {{"the limit on open files is too low", {"container.open-files"}, true}},
       "run railcheck show workload, which has the serving process's limit"},
      {S::fabric_manager,
       "log.fabric-manager",
       Weight::fatal,
       "the NVSwitch fabric is not ready",
       {{"Fabric Manager, or NVLSM on Blackwell, is not running or is of another version than the driver",
         {"gpu.fabric"}},
        {"Fabric Manager was restarted without a reset of the GPUs"}},
       "run railcheck check there; if it passes and NCCL_NVLS_ENABLE=0 helps, reset the GPUs"},
      {S::imex,
       "log.imex",
       Weight::fatal,
       "NVLink between nodes cannot be used",
       {{"the pod has no IMEX channel", {"gpu.imex"}}, {"the IMEX daemon is not running on every node"}},
       "run railcheck check there, which sees the first"},
      {S::nvlink,
       "log.nvlink",
       Weight::fatal,
       "an NVLink failed",
       {{"a bad link or NVSwitch port", {"nvlink.state", "nvlink.errors"}, true}},
       "run railcheck check on every node of the NVLink domain, which reads each link's errors"},
      {S::gpu_count,
       "log.gpu-count",
       Weight::fatal,
       "there are fewer GPUs than ranks",
       {{"the pod was given fewer GPUs than the job starts ranks"},
        {"a GPU has fallen off the bus", {"gpu.count"}}},
       "run railcheck show topo there"},
      {S::gpu_memory,
       "log.gpu-memory",
       Weight::fatal,
       "the GPU is out of memory",
       {{"the model or another process leaves no room for the library's buffers"}},
       "run nvidia-smi or rocm-smi there, which lists what holds the memory"},
      {S::gpu_driver,
       "log.gpu-driver",
       Weight::fatal,
       "the GPU driver does not fit the CUDA libraries",
       {{"the image's CUDA is newer than the host's driver"}},
       "run railcheck show drivers there"},
      {S::iommu,
       "log.iommu",
       Weight::harmless,
       "iommu=pt is missing from the kernel's command line",
       {{"the IOMMU translates the GPUs' DMA, which can hang a collective", {"pcie.iommu"}}},
       "run railcheck check on the node, which reads the IOMMU's real mode"},
      {S::numa_balancing,
       "log.numa-balancing",
       Weight::harmless,
       "automatic NUMA balancing is on",
       {{"kernel.numa_balancing is 1, which makes timing uneven", {"host.numa-balancing"}}},
       "run railcheck fix on the node, which prints the line that turns it off"},
      {S::sharp,
       "log.sharp",
       Weight::harmless,
       "SHARP did not start, and the job goes on without it",
       {{"the fabric has no SHARP manager, or no SHARP resources are free"}},
       "unset NCCL_COLLNET_ENABLE, unless the fabric is meant to offer SHARP"},
  };
}

std::vector<Diagnosis> program_diagnoses() {
  return {
      {S::port_taken,
       "log.port-taken",
       Weight::fatal,
       "its TCP port is taken",
       {{"a server is left over from an earlier run"}},
       "run ss -ltnp there, or choose another port"},
      {S::options_differ,
       "log.options-differ",
       Weight::fatal,
       "the two ends did not agree",
       {{"the other end failed first"}, {"the two ends run different programs, versions or options"}},
       "run railcheck test -t perftest, which starts both ends alike"},
      {S::no_gpu_support,
       "log.no-gpu-support",
       Weight::fatal,
       "this build cannot use that memory",
       {{"it was built without CUDA or ROCm, or the NVSHMEM worker was given host memory"}},
       "run railcheck test --memory gpu, which needs no such build"},
      {S::rendezvous,
       "log.rendezvous",
       Weight::fatal,
       "the two processes did not meet",
       {{"etcd cannot be reached, or holds the keys of a killed run"}, {"the other process failed to start"}},
       "run railcheck test -t nixlbench, which starts an etcd of its own"},
      {S::wrong_data,
       "log.wrong-data",
       Weight::fatal,
       "the data that arrived is wrong",
       {acs_or_iommu(), {"a bad NIC, NVLink or GPU", {"nvlink.state", "nvlink.errors"}, true}},
       "run railcheck test -t rdma,gpu, which checks the content on each path"},
      {S::flushed,
       "log.flushed",
       Weight::aftermath,
       "queued work was flushed after an earlier error",
       {{"an error before this one, on this rank or another"}},
       "give railcheck explain the logs of all ranks, from their start"},
      {S::peer_gone,
       "log.peer-gone",
       Weight::aftermath,
       "a peer exited, or the path to it failed",
       {{"another rank failed first, and this one may be healthy"},
        {"a bad NIC, cable or switch port", {"port.state", "counters.lifetime-errors"}, true}},
       "run railcheck test on all the job's nodes: if it passes, the first error is in another rank's log"},
      {S::timeout,
       "log.timeout",
       Weight::aftermath,
       "an operation timed out",
       {{"one rank crashed, or is stuck outside the collective"},
        {"a path drops large packets", {"port.mtu", "fleet.mtu"}, true},
        {"traffic in a class without PFC, or a port that is paused for good",
         {"nccl.traffic-class", "ucx.traffic-class", "nvshmem.traffic-class", "deepep.traffic-class",
          "qos.pfc", "qos.trust", "qos.host-override"},
         true},
        acs_or_iommu()},
       "run railcheck test on all the job's nodes: if it passes, it is the program"},
      {S::other_error,
       "log.error",
       Weight::aftermath,
       "it failed, in words that railcheck does not know",
       {},
       "run railcheck check there, and the job again with NCCL_DEBUG=INFO, UCX_LOG_LEVEL=info or "
       "NVSHMEM_DEBUG=INFO"},
      {S::other_warning,
       "log.warning",
       Weight::lead,
       "it warns, in words that railcheck does not know",
       {},
       "run railcheck check there; a warning alone does not mean that the job failed"},
  };
}

std::vector<Diagnosis> join_diagnoses() {
  std::vector<Diagnosis> all = device_diagnoses();
  append(all, path_diagnoses());
  append(all, transfer_diagnoses());
  append(all, host_diagnoses());
  append(all, program_diagnoses());
  std::sort(all.begin(), all.end(),
            [](const Diagnosis& a, const Diagnosis& b) { return a.symptom < b.symptom; });
  return all;
}

}  // namespace

const std::vector<Diagnosis>& all_diagnoses() {
  static const std::vector<Diagnosis> kDiagnoses = join_diagnoses();
  return kDiagnoses;
}

const Diagnosis& diagnosis_of(parsers::LogSymptom symptom) {
  return all_diagnoses().at(static_cast<size_t>(symptom));
}

std::vector<std::string_view> checks_behind_tcp_fallback() {
  return {"rdma.devices",    "port.state",   "container.device-nodes",
          "container.verbs", "nccl.devices", "nccl.transport"};
}

std::vector<std::string_view> checks_behind_missing_gpudirect() {
  return {"gpu.gpudirect", "gpu.nic-distance", "gpu.guest-topology", "settings.gpudirect"};
}

}  // namespace railcheck::analysis
