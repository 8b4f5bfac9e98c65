#include "target/engines/tcp_engine.h"

#include <arpa/inet.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <thread>

#include "base/ip.h"
#include "base/parallel.h"
#include "base/units.h"
#include "target/engines/fault.h"
#include "target/engines/memory.h"
#include "target/engines/pacing.h"
#include "target/engines/socket_address.h"

namespace railcheck::engines {
namespace {

// The patience outlasts two lost SYNs, which are sent again after one second and after three.
constexpr Timing kTcpTiming{.horizon = 0.15, .shortest = 0.4, .longest = 1.5, .patience = 3.5};
constexpr int kMostStreams = 256;
constexpr size_t kMostStrangers = 32;
constexpr uint64_t kLargestTcpMessage = 16 * kMiB;
constexpr uint64_t kReceiveBytes = 256 * kKiB;
constexpr uint64_t kReceiptBytes = 8;
constexpr double kAckPollSeconds = 0.002;

Result<Fd> bound_socket(const TcpEnd& end) {
  const SocketAddress address = TRY(socket_address(end.address, end.interface, 0));
  Fd fd(socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd) return fail_errno("cannot make a socket", errno);
  const int on = 1;
  setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  // A reset leaves nothing in TIME_WAIT, and nothing that goes on retrying over a dead path.
  const linger reset{.l_onoff = 1, .l_linger = 0};
  setsockopt(fd.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  if (bind(fd.get(), &address.any, sizeof address) != 0)
    return fail_errno("cannot bind to " + end.address, errno);
  return fd;
}

Result<TcpFlow> within_limits(TcpFlow flow) {
  if (flow.bytes == 0 || flow.streams < 1 || flow.streams > kMostStreams) {
    return fail_as(FlowError::unavailable, "a flow needs a size and 1 to {} streams", kMostStreams);
  }
  flow.bytes = std::min(flow.bytes, kLargestTcpMessage);
  return flow;
}

// Reach is of one direction, so its answer is small.
uint64_t answer_bytes(const TcpFlow& flow) {
  return flow.metric == Metric::reach ? std::min(flow.bytes, kReceiptBytes) : flow.bytes;
}

Failure broken(int error) { return fail_as(FlowError::dead, "{}", errno_text(error)); }
Failure silent() { return fail_as(FlowError::dead, "no answer in {}", format_seconds(kTcpTiming.patience)); }

// Waits until `fd` is ready. A receiver has a `stop_fd` instead of a deadline, since its sender may be
// waiting for other flows.
Result<> await(int fd, short events, int stop_fd) {
  const Deadline deadline = Deadline::after(kTcpTiming.patience);
  std::array<pollfd, 2> fds{{{fd, events, 0}, {stop_fd, POLLIN, 0}}};
  while (poll(fds.data(), fds.size(), stop_fd < 0 ? deadline.poll_ms() : -1) <= 0) {
    if (stop_fd < 0 && deadline.passed()) return silent();
  }
  if (fds[1].revents != 0) return fail("stopped");
  return {};
}

// 0 if the socket takes nothing now.
Result<size_t> send_some(int fd, std::span<const std::byte> bytes) {
  const ssize_t sent = send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (sent < 0 && errno != EAGAIN && errno != EINTR) return broken(errno);
  return std::max<ssize_t>(sent, 0);
}

Result<> send_all(int fd, std::span<const std::byte> bytes, int stop_fd = -1) {
  for (;;) {
    bytes = bytes.subspan(TRY(send_some(fd, bytes)));
    if (bytes.empty()) return {};
    TRY(await(fd, POLLOUT, stop_fd));
  }
}

Result<> receive_all(int fd, std::span<std::byte> bytes, int stop_fd = -1) {
  while (!bytes.empty()) {
    TRY(await(fd, POLLIN, stop_fd));
    const ssize_t received = recv(fd, bytes.data(), bytes.size(), 0);
    if (received == 0) return broken(ECONNRESET);
    if (received < 0 && errno != EAGAIN && errno != EINTR) return broken(errno);
    bytes = bytes.subspan(std::max<ssize_t>(received, 0));
  }
  return {};
}

Result<> serve_stream(int fd, const TcpFlow& flow, int stop_fd) {
  uint64_t token = 0;
  TRY(receive_all(fd, std::as_writable_bytes(std::span(&token, 1)), stop_fd));
  if (token != flow.token) return {};
  const bool answers = flow.metric != Metric::bandwidth;
  std::vector<std::byte> message(answers ? flow.bytes : kReceiveBytes);
  for (;;) {
    TRY(receive_all(fd, message, stop_fd));
    if (answers) TRY(send_all(fd, std::span(message).first(answer_bytes(flow)), stop_fd));
  }
}

Result<Figures> exchange_messages(int fd, const TcpFlow& flow) {
  std::vector<std::byte> message(flow.bytes);
  std::vector<std::byte> answer(answer_bytes(flow));
  fill_pattern(message, flow.token);
  LatencyMeter meter(flow.seconds);
  while (!meter.done()) {
    const double start = monotonic_seconds();
    TRY(send_all(fd, message));
    TRY(receive_all(fd, answer));
    meter.add(monotonic_seconds() - start);
    if (first_mismatch(answer, flow.token))
      return fail_as(FlowError::corrupt, "the echo is not what was sent");
    if (flow.metric == Metric::reach) return Figures{.bytes = flow.bytes};
  }
  return meter.figures(flow.bytes);
}

// Several streams, each on a thread of its own, feeding one meter.
class BulkSender {
 public:
  explicit BulkSender(const TcpFlow& flow)
      : flow_(flow), message_(flow.bytes), meter_(flow.streams, kTcpTiming, flow.seconds) {
    fill_pattern(message_, flow.token);
  }

  Result<Figures> run(const std::vector<Fd>& streams) {
    std::vector<Result<>> outcomes(streams.size());
    parallel_for(streams.size(), streams.size(), [&](size_t lane) {
      outcomes[lane] = send_lane(lane, streams[lane].get());
      finished_ = true;
    });
    for (const Result<>& outcome : outcomes) TRY(outcome);
    return Figures{.bytes = flow_.bytes, .gbps = meter_.gbps()};
  }

 private:
  // TCP would fill a slow port's queue with seconds of data, which the next flow would have to wait for. So
  // no more is handed to it than the path moves within the horizon, and that is waited for at the end.
  Result<> send_lane(size_t lane, int fd) {
    uint64_t sent = 0;
    uint64_t acknowledged = 0;
    for (double progress_at = 0; !finished_ || acknowledged < sent;) {
      int queued = 0;
      if (ioctl(fd, SIOCOUTQ, &queued) != 0) return broken(errno);
      const double elapsed = monotonic_seconds() - start_;
      if (sent > acknowledged + queued) {
        record(lane, sent - queued - acknowledged, elapsed);
        acknowledged = sent - queued;
        progress_at = elapsed;
      } else if (acknowledged < sent && elapsed - progress_at > kTcpTiming.patience) {
        return silent();
      }

      const uint64_t window =
          window_bytes(acknowledged * flow_.streams, elapsed, kTcpTiming.horizon) / flow_.streams;
      const uint64_t room = finished_ ? 0 : window - std::min(window, sent - acknowledged);
      const size_t taken =
          room > 0 ? TRY(send_some(fd, std::span(message_).first(std::min(room, flow_.bytes)))) : 0;
      sent += taken;
      if (room == 0) {
        sleep_seconds(kAckPollSeconds);
      } else if (taken == 0) {
        wait_writable(fd, Deadline::after(kAckPollSeconds));
      }
    }
    return {};
  }

  void record(size_t lane, uint64_t bytes, double elapsed) {
    if (elapsed < kTcpTiming.horizon || finished_) return;
    const std::lock_guard lock(mutex_);
    meter_.add(lane, bytes, elapsed);
    if (meter_.done()) finished_ = true;
  }

  TcpFlow flow_;
  std::vector<std::byte> message_;
  double start_ = monotonic_seconds();
  std::atomic<bool> finished_ = false;
  std::mutex mutex_;
  RateMeter meter_;
};

Result<> connect_stream(int fd, const SocketAddress& peer, uint64_t token) {
  if (::connect(fd, &peer.any, sizeof peer) != 0 && errno != EINPROGRESS) return broken(errno);
  TRY(await(fd, POLLOUT, -1));
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) return broken(error);
  return send_all(fd, std::as_bytes(std::span(&token, 1)));
}

}  // namespace

class TcpReceiver {
 public:
  TcpReceiver(Fd listener, const TcpFlow& flow, Pipe stop)
      : listener_(std::move(listener)),
        flow_(flow),
        stop_(std::move(stop)),
        thread_([this] { accept_all(); }) {}
  TcpReceiver(const TcpReceiver&) = delete;
  TcpReceiver& operator=(const TcpReceiver&) = delete;
  ~TcpReceiver() {
    stop_.write.close();
    thread_.join();
  }

 private:
  void accept_all() const {
    const int stop_fd = stop_.read.get();
    std::vector<std::thread> streams;
    while (streams.size() < flow_.streams + kMostStrangers && await(listener_.get(), POLLIN, stop_fd)) {
      Fd stream(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!stream) continue;
      streams.emplace_back(
          [this, stop_fd, fd = std::move(stream)] { std::ignore = serve_stream(fd.get(), flow_, stop_fd); });
    }
    for (std::thread& stream : streams) stream.join();
  }

  Fd listener_;
  TcpFlow flow_;
  Pipe stop_;
  std::thread thread_;
};

TcpEngine::TcpEngine() = default;
TcpEngine::~TcpEngine() = default;

Result<int> TcpEngine::listen(const TcpEnd& end, const TcpFlow& flow) {
  receiver_.reset();
  const TcpFlow limited = TRY(within_limits(flow));
  pin_.move_to(end.numa_node);
  Fd listener = TRY(bound_socket(end));
  SocketAddress bound{};
  socklen_t size = sizeof bound;
  if (::listen(listener.get(), kMostStreams) != 0 || getsockname(listener.get(), &bound.any, &size) != 0) {
    return fail_errno("cannot listen on " + end.address, errno);
  }
  Pipe stop = TRY(make_pipe());
  receiver_ = std::make_unique<TcpReceiver>(std::move(listener), limited, std::move(stop));
  return ntohs(bound.any.sa_family == AF_INET ? bound.v4.sin_port : bound.v6.sin6_port);
}

Result<> TcpEngine::close() {
  receiver_.reset();
  return {};
}

Result<> TcpEngine::connect(const TcpEnd& end, const TcpFlow& flow, const std::string& address, int port) {
  streams_.clear();
  flow_ = TRY(within_limits(flow));
  peer_ = address;
  pin_.move_to(end.numa_node);
  const SocketAddress peer = TRY(socket_address(address, end.interface, port));
  if (TRY(socket_address(end.address, end.interface, 0)).any.sa_family != peer.any.sa_family) {
    return fail_as(FlowError::dead, "{} and {} are of different IP families", end.address, address);
  }
  std::vector<Fd> streams;
  for (int i = 0; i < flow_.streams; ++i) {
    const Fd& stream = streams.emplace_back(TRY(bound_socket(end)));
    TRY(with_context(fmt::format("cannot connect from {} to {}", end.address, address),
                     connect_stream(stream.get(), peer, flow_.token)));
  }
  streams_ = std::move(streams);
  return {};
}

Result<Figures> TcpEngine::run() {
  const std::vector<Fd> streams = std::exchange(streams_, {});
  if (streams.empty()) return fail("no flow is ready to run");
  return with_context(fmt::format("connected to {}, but then", peer_),
                      flow_.metric == Metric::bandwidth ? BulkSender(flow_).run(streams)
                                                        : exchange_messages(streams.front().get(), flow_));
}

}  // namespace railcheck::engines
