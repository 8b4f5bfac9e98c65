#include "target/engines/rdma_engine.h"

#include <algorithm>
#include <cerrno>
#include <thread>

#include "base/fd.h"
#include "base/units.h"
#include "target/engines/fault.h"
#include "target/engines/limits.h"
#include "target/engines/rdma_link.h"

namespace railcheck::engines {
namespace {

constexpr int kMostQueuePairs = 256;
constexpr uint64_t kLargestMessage = kGiB;
constexpr uint64_t kSmallMessage = 8;
// Enough distinct bytes to catch corruption that comes and goes, and few enough to check in milliseconds.
constexpr uint64_t kHardwareBuffer = 16 * kMiB;
constexpr uint64_t kSoftwareBuffer = 256 * kKiB;

size_t lanes_of(const RdmaLink& link) { return link.flow().queue_pairs; }

size_t waiting_lanes(const RdmaLink& link) {
  size_t count = 0;
  for (size_t lane = 0; lane < lanes_of(link); ++lane) count += link.in_flight(lane) > 0 ? 1 : 0;
  return count;
}

// Silence decides that a path is dead: how long a device's own retries last differs from one to the next,
// and those of Soft-RoCE never end.
Result<std::span<const Completed>> next_completions(RdmaLink& link) {
  const std::span<const Completed> completed = TRY(link.wait(Deadline::after(link.timing().patience)));
  if (!completed.empty()) return completed;
  const size_t waiting = waiting_lanes(link);
  const bool some = waiting > 0 && waiting < lanes_of(link);
  return fail_as(FlowError::dead, "no answer from {} in {}{}", link.peer().gid,
                 format_seconds(link.timing().patience),
                 some ? fmt::format(" on {} of {} queue pairs", waiting, lanes_of(link)) : "");
}

Result<> drain(RdmaLink& link) {
  while (waiting_lanes(link) > 0) TRY(next_completions(link));
  return {};
}

Result<> send_on_every_lane(RdmaLink& link, uint64_t bytes) {
  for (size_t lane = 0; lane < lanes_of(link); ++lane) TRY(link.post(lane, 1, bytes));
  return drain(link);
}

// A small message first, to tell a dead path from one that drops only full packets.
Result<Figures> try_path(RdmaLink& link, uint64_t bytes) {
  TRY(send_on_every_lane(link, std::min(bytes, kSmallMessage)));
  if (bytes > kSmallMessage) {
    const uint64_t packet = std::min<uint64_t>(bytes, link.path_mtu());
    TRY(with_context(fmt::format("small packets pass, but not those of {} bytes", packet),
                     send_on_every_lane(link, bytes)));
  }
  return Figures{.bytes = bytes};
}

Result<> top_up(RdmaLink& link, const Pacer& pacer) {
  for (size_t lane = 0; lane < lanes_of(link); ++lane) {
    while (const int chain = pacer.next_chain(link.in_flight(lane), link.bytes_in_flight(lane))) {
      TRY(link.post(lane, chain, pacer.message_bytes()));
    }
  }
  return {};
}

Result<Figures> stream_messages(RdmaLink& link) {
  TRY(try_path(link, std::min<uint64_t>(link.slot_bytes(), link.path_mtu())));
  Pacer pacer(link.flow(), link.timing(), link.path_mtu(), link.slot_bytes());
  RateMeter meter(lanes_of(link), link.timing(), link.flow().seconds);
  IntervalMeter intervals(link.timing().shortest);
  const double start = monotonic_seconds();
  // A lane that died early gives no figure however long the others run; the drain then names it.
  const double overdue = link.flow().seconds.value_or(link.timing().longest) + (2 * link.timing().patience);
  for (double elapsed = 0; !meter.done() && elapsed < overdue;) {
    TRY(top_up(link, pacer));
    const std::span<const Completed> completed = TRY(next_completions(link));
    elapsed = monotonic_seconds() - start;
    uint64_t bytes = 0;
    for (const Completed& chain : completed) {
      if (pacer.warm()) meter.add(chain.lane, chain.bytes, elapsed);
      pacer.completed(chain.bytes, elapsed);
      bytes += chain.bytes;
    }
    if (pacer.warm()) intervals.add(bytes, elapsed, waiting_lanes(link) == 0);
  }
  TRY(drain(link));
  if (!meter.gbps()) return fail_as(FlowError::dead, "almost nothing reached {}", link.peer().gid);
  return Figures{.bytes = pacer.message_bytes(),
                 .gbps = std::max(*meter.gbps(), intervals.gbps_despite_sender()),
                 .worst_gbps = intervals.worst_gbps(),
                 .lane_gbps = meter.lane_gbps()};
}

// As perftest has it: half the round trip for a write or a send, and the whole of it for a read.
Result<Figures> time_messages(RdmaLink& link) {
  const auto is_answer = [&](const Completed& completed) { return completed.received == link.ping_pong(); };
  LatencyMeter meter(link.flow().seconds);
  while (!meter.done()) {
    const double start = monotonic_seconds();
    TRY(link.post(0, 1, link.slot_bytes()));
    for (bool answered = false; !answered;) {
      const std::span<const Completed> completed = TRY(next_completions(link));
      answered = std::any_of(completed.begin(), completed.end(), is_answer);
    }
    meter.add(monotonic_seconds() - start, link.ping_pong() ? 0.5 : 1);
    if (link.in_flight(0) >= link.flow().depth) TRY(drain(link));
  }
  TRY(drain(link));
  return meter.figures(link.slot_bytes());
}

Result<Figures> measure(RdmaLink& link) {
  if (link.flow().metric == Metric::bandwidth) return stream_messages(link);
  if (link.flow().metric == Metric::latency) return time_messages(link);
  return try_path(link, link.slot_bytes());
}

// Keeps receive requests posted, and answers pings. If it fails, the requester meets silence and says so.
Result<> respond(RdmaLink& link, int stop_fd) {
  constexpr double kUntilStopped = 1e9;
  for (int answers_owed = 0;;) {
    const std::span<const Completed> completed = TRY(link.wait(Deadline::after(kUntilStopped), stop_fd));
    if (completed.empty()) return {};
    for (const Completed& one : completed) answers_owed += one.received && link.ping_pong() ? 1 : 0;
    for (; answers_owed > 0 && link.in_flight(0) < link.flow().depth; --answers_owed) {
      TRY(link.post(0, 1, link.slot_bytes()));
    }
  }
}

class Responder {
 public:
  Responder(RdmaLink& link, Pipe stop)
      : stop_(std::move(stop)),
        thread_([&link, fd = stop_.read.get()] { std::ignore = respond(link, fd); }) {}
  Responder(const Responder&) = delete;
  Responder& operator=(const Responder&) = delete;
  ~Responder() {
    stop_.write.close();
    thread_.join();
  }

 private:
  Pipe stop_;
  std::thread thread_;
};

}  // namespace

// Each member needs those before it.
struct RdmaEngine::State {
  NumaPin pin;
  std::optional<Device> device;
  std::optional<RdmaBuffers> buffers;
  std::optional<RdmaLink> link;
  std::optional<Responder> responder;
  bool requester = false;
  bool connected = false;

  void end_flow() {
    connected = false;
    responder.reset();
    link.reset();
  }
};

RdmaEngine::RdmaEngine() = default;
RdmaEngine::~RdmaEngine() = default;

Result<RdmaAddress> RdmaEngine::open(const RdmaEnd& end, const RdmaFlow& asked) {
  if (asked.bytes == 0 || asked.depth < 1 || asked.queue_pairs < 1 || asked.queue_pairs > kMostQueuePairs) {
    return fail_as(FlowError::unavailable, "a flow needs a size, a depth and 1 to {} queue pairs",
                   kMostQueuePairs);
  }
  RdmaFlow flow = asked;
  flow.bytes = std::min(flow.bytes, kLargestMessage);
  if (!state_) state_ = std::make_unique<State>();
  State& state = *state_;
  state.end_flow();
  state.pin.move_to(end.numa_node);
  state.requester = end.requester;

  if (!state.device || state.device->name != end.device) {
    state.buffers.reset();
    state.device.reset();
    state.device.emplace(TRY(Device::open(end.device)));
  }
  const uint64_t wanted = std::max(flow.bytes, flow.software ? kSoftwareBuffer : kHardwareBuffer);
  if (!state.buffers || !state.buffers->suit(end, wanted)) {
    state.buffers.reset();
    state.buffers.emplace(TRY(RdmaBuffers::create(*state.device, end, wanted)));
  }
  TRY(state.buffers->clear_sink(flow.bytes * kMostSlots));
  // Read after the move: a pod may have many CPUs, and only one or two on this NIC's node.
  const Limits limits = own_limits();
  const bool may_spin = can_spin(limits, end.neighbours);
  Result<RdmaLink> link = RdmaLink::create(*state.device, *state.buffers, end, flow, may_spin);
  // A NIC's queues are locked memory too.
  if (!link && link.error().code == ENOMEM && limits.locked_bytes) {
    return fail_as(FlowError::unavailable, "{}, under a locked-memory limit of {}", link.error().message,
                   format_bytes(*limits.locked_bytes));
  }
  state.link.emplace(TRY(std::move(link)));
  return state.link->address();
}

Result<> RdmaEngine::connect(const RdmaAddress& peer) {
  if (!state_ || !state_->link || state_->connected) return fail("no flow is waiting to be connected");
  RdmaLink& link = *state_->link;
  TRY(link.connect(peer));
  if (!state_->requester && link.receives()) state_->responder.emplace(link, TRY(make_pipe()));
  state_->connected = true;
  return {};
}

Result<RdmaResult> RdmaEngine::run() {
  if (!state_ || !state_->connected || !state_->requester) return fail("no flow is ready to run");
  RdmaLink& link = *state_->link;
  Result<Figures> figures = measure(link);
  if (figures) {
    figures->sent_bytes = link.posted_bytes();
    if (link.longest_wait() >= link.timing().stall) figures->stall_seconds = link.longest_wait();
    return RdmaResult{*figures, link.filled()};
  }
  state_->end_flow();  // at once, or its retries would disturb the flows that still run
  return Failure(figures.error());
}

Result<> RdmaEngine::close(const std::vector<uint64_t>& filled) {
  if (!state_ || !state_->connected) {
    if (state_) state_->end_flow();
    return filled.empty() ? Result<>() : fail("no flow is there to be verified");
  }
  const uint64_t slot_bytes = state_->link->slot_bytes();
  const uint64_t seed = state_->link->peer().seed;
  state_->end_flow();
  for (size_t slot = 0; slot < filled.size(); ++slot) {
    TRY(state_->buffers->verify_sink(slot * slot_bytes, filled[slot], seed));
  }
  return {};
}

}  // namespace railcheck::engines
