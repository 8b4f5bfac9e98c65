#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/traffic.h"
#include "target/engines/pacing.h"
#include "target/engines/rdma_buffers.h"
#include "target/engines/verbs.h"

namespace railcheck::engines {

// Messages take turns over this many slots of the buffers at most, and every slot is verified.
inline constexpr uint64_t kMostSlots = 64;

// What a completion stands for: a chain that this end posted, or one message from the peer.
struct Completed {
  size_t lane = 0;
  int messages = 0;
  uint64_t bytes = 0;
  bool received = false;
};

// Where and how a queue pair's packets go.
ibv_ah_attr route_to(const RdmaAddress& peer, const RdmaAddress& own, const RdmaEnd& end, size_t lane);

// One end's reliable-connected queue pairs, its lanes, for one flow. The device and buffers must outlive it.
class RdmaLink {
 public:
  static Result<RdmaLink> create(const Device& device, const RdmaBuffers& buffers, const RdmaEnd& end,
                                 const RdmaFlow& flow, bool may_spin);

  const RdmaAddress& address() const { return own_; }
  Result<> connect(const RdmaAddress& peer);

  const RdmaFlow& flow() const { return flow_; }
  const RdmaAddress& peer() const { return peer_; }
  const Timing& timing() const { return flow_.software ? kSoftwareTiming : kHardwareTiming; }
  // Each message of the requester is answered by one of the responder.
  bool ping_pong() const { return flow_.metric == Metric::latency && flow_.verb != Verb::read; }
  // Messages from the peer use up receive requests here.
  bool receives() const { return ping_pong() || (flow_.verb == Verb::send && !end_.requester); }

  // These four are known once connected.
  int path_mtu() const { return std::min(own_.mtu, peer_.mtu); }
  uint64_t slot_bytes() const { return slot_bytes_; }
  const std::vector<uint64_t>& filled() const { return filled_; }
  int in_flight(size_t lane) const { return lanes_[lane].messages_in_flight; }
  uint64_t bytes_in_flight(size_t lane) const { return lanes_[lane].bytes_in_flight; }

  uint64_t posted_bytes() const { return posted_bytes_; }
  double longest_wait() const { return longest_wait_; }

  // Posts a chain of messages, of which only the last is signalled.
  Result<> post(size_t lane, int messages, uint64_t bytes);
  // As Completions::wait(). A failed work request is an error, and used receive requests are replaced.
  Result<std::span<const Completed>> wait(Deadline deadline, int stop_fd = -1);

 private:
  struct Lane {
    Owned<ibv_qp> queue_pair;
    uint64_t posted = 0;
    uint64_t receives_posted = 0;
    int receives_owed = 0;
    int messages_in_flight = 0;
    uint64_t bytes_in_flight = 0;
  };

  RdmaLink(const Device& device, const RdmaBuffers& buffers, RdmaEnd end, const RdmaFlow& flow);

  Result<> describe_port();
  Result<> add_lane();
  Result<> connect_lane(size_t lane);
  Result<> post_receives(size_t lane);
  int receive_depth() const;
  uint64_t slot_of(size_t lane, uint64_t message) const;
  Failure failure_of(const ibv_wc& completion) const;

  const Device* device_;
  const RdmaBuffers* buffers_;
  RdmaEnd end_;
  RdmaFlow flow_;
  RdmaAddress own_;
  RdmaAddress peer_;
  uint32_t inline_bytes_ = 0;
  uint64_t slot_bytes_ = 0;
  uint64_t posted_bytes_ = 0;
  double longest_wait_ = 0;
  std::vector<uint64_t> filled_;

  Completions completions_;
  std::vector<Lane> lanes_;  // destroyed before their completion queue
  std::vector<Completed> completed_;
  std::vector<ibv_send_wr> sends_;
  std::vector<ibv_recv_wr> receives_;
  std::vector<ibv_sge> pieces_;
};

}  // namespace railcheck::engines
