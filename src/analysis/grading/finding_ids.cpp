#include "analysis/grading/finding_ids.h"

namespace railcheck::analysis {

const std::vector<FindingId>& measured_finding_ids() {
  static const std::vector<FindingId> kIds{
      {"test.setup", "Every NIC can be used",
       "A port that is down, has no GID or refuses a queue pair fails the workload in the same way."},
      {"test.gpu-memory", "GPU memory can be registered for RDMA",
       "Without GPUDirect RDMA, NCCL copies through the host, and NIXL and DeepEP slow down or do not "
       "start."},
      {"test.reachability", "Every rail carries traffic",
       "One dead path stops a whole collective, and shows only as a retry error minutes into the job."},
      {"test.coverage", "Traffic crossed from one node to another",
       "Traffic between the NICs of one node may never reach a cable or a switch."},
      {"test.mtu", "Full-size packets pass",
       "A hop with a smaller MTU passes ping and the handshake, and then drops every packet that carries "
       "data."},
      {"test.integrity", "What arrives is what was sent",
       "A corrupt KV cache or gradient gives wrong answers, and no error."},
      {"test.bandwidth", "Bandwidth is what the hardware and the peers promise",
       "A collective runs at the pace of its slowest rail, and a NIC can be slow while its link looks "
       "right."},
      {"test.loss", "No packets are lost",
       "RDMA resends everything after a lost packet, so a loss of 1% can cost most of the bandwidth."},
      {"test.intermittent", "A path that worked once always works",
       "A path that fails and then passes its retest will fail again in the middle of a long job."},
      {"test.latency", "Small messages arrive quickly",
       "Expert-parallel decoding sends small messages in every layer, and waits for them."},
      {"test.cross-rail", "NICs on different rails reach each other",
       "DeepEP, NIXL between different GPU positions and NCCL without PXN all send from one rail to "
       "another."},
      {"test.all-rails", "The rails keep their speed when all are loaded",
       "A shared PCIe link, memory bus or switch uplink shows only when the rails send together."},
      {"test.gpu-copy", "GPUs copy as fast as their links promise",
       "A PCIe link or an NVLink can look right and still be slow, and every transfer of that GPU waits for "
       "it."},
      {"test.collectives", "NCCL's collectives run, and as fast as the links promise",
       "This is the workload's own library with its own settings: what fails here fails the model."},
      {"test.nccl-transport", "NCCL really uses RDMA between nodes",
       "NCCL falls back to TCP, or to copies through the host, without a word at its usual log level."},
      {"test.udp", "UDP arrives", "RoCE v2 is UDP: a filter or a lossy link that TCP rides out can stop it."},
      {"counters.link", "The link stays up and clean",
       "Drops of the link, and symbol and CRC errors, point to the cable, the optics or the switch port."},
      {"counters.retries", "No connection runs out of retries",
       "A queue pair that has used up its retries is dead, and the job that owns it fails."},
      {"counters.loss", "No packets are lost or resent",
       "RDMA resends everything after a lost packet, so a loss of 1% can cost most of the bandwidth."},
      {"counters.drops", "The NIC drops nothing",
       "Packets that a NIC drops for lack of room show that pause frames do not protect their priority."},
      {"counters.pause", "Pause frames do not stall a port",
       "A paused port sends nothing. One rail that is paused more than the rest holds up every collective."},
      {"counters.congestion", "Congestion notices are acted on",
       "Marks and notices are congestion control at work; a sender that ignores them causes pauses or loss."},
      {"counters.priority", "Traffic uses a lossless priority",
       "The bytes counted on each priority prove whether the traffic class leads where PFC is on."},
      {"counters.application", "Work requests succeed",
       "A receiver without buffers, or a bad key or length, is a fault of the program and not of the "
       "fabric."},
      {"counters.traffic", "RDMA traffic passes",
       "Counters that stand still while a job runs show that it has fallen back to TCP."},
      {"counters.readable", "Counters can be read and compared",
       "A counter that is hidden, was reset or has stopped at its maximum cannot show new errors."},
  };
  return kIds;
}

}  // namespace railcheck::analysis
