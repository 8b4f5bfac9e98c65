#include <bit>

#include "base/clock.h"
#include "control/fabric/builtin_tests.h"
#include "control/fabric/engine_call.h"
#include "protocol/tcp.h"

namespace railcheck::fabric {
namespace {

// One stream is held to what one core can copy, which hides a slow link.
constexpr int kUsualStreams = 4;

TcpEnd tcp_end(const FlowEnd& end) {
  return {end.address, end.interface, end.nic != nullptr ? end.nic->numa_node : std::nullopt};
}

Reading connect_and_send(const EngineEnd& from, const std::string& address, int port, const TcpFlow& flow,
                         const std::function<void()>& ready) {
  const auto connected =
      from.finish(from.start(protocol::ConnectTcp{tcp_end(from.end), flow, address, port}));
  if (!connected) return connected.error();
  ready();
  const Step<Figures> figures =
      from.finish(from.start(protocol::RunTcp{}, kEngineStepSeconds + flow.seconds.value_or(0)));
  return figures ? reading_of(*figures) : figures.error();
}

Reading probe_tcp(const Flow& flow, const TestOptions& options) {
  const TcpFlow shared{
      .metric = flow.metric,
      .bytes = flow.bytes,
      .streams = flow.metric == Metric::bandwidth ? options.queue_pairs.value_or(kUsualStreams) : 1,
      .seconds = flow.seconds,
      .token = std::bit_cast<uint64_t>(monotonic_seconds())};
  return run_flow(flow, options, "tcp", [&](const EngineEnd& from, const EngineEnd& to, const auto& ready) {
    const Step<int> port = to.finish(to.start(protocol::ListenTcp{tcp_end(to.end), shared}));
    if (!port) return port.error();
    Reading reading = connect_and_send(from, to.end.address, *port, shared, ready);
    // A receiver that was lost in mid-flow looks like a dead path from the other end.
    const auto closed = to.finish(to.start(protocol::CloseTcp{}));
    return reading.error && !closed ? closed.error() : reading;
  });
}

}  // namespace

PairwiseTest tcp_test() { return {.probe = probe_tcp, .judged = Judged::tcp, .usual_seconds = 0.6}; }

}  // namespace railcheck::fabric
