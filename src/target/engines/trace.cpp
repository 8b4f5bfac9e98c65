#include "target/engines/trace.h"

#include <arpa/inet.h>
#include <linux/errqueue.h>
#include <poll.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/fd.h"
#include "target/engines/socket_address.h"

namespace railcheck::engines {
namespace {

constexpr int kRocePort = 4791;
constexpr int kTraceroutePort = 33434;
constexpr int kMostHops = 8;
constexpr int kAnswerMs = 500;

// The router at which a probe with this hop limit ran out; empty if it arrived, or if nothing answered.
Result<std::string> router_at(const SocketAddress& source, const SocketAddress& destination, int hop_limit) {
  const bool v4 = source.any.sa_family == AF_INET;
  const Fd fd(socket(source.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  const int level = v4 ? int{IPPROTO_IP} : int{IPPROTO_IPV6};
  if (!fd || setsockopt(fd.get(), level, v4 ? IP_RECVERR : IPV6_RECVERR, &on, sizeof on) != 0 ||
      setsockopt(fd.get(), level, v4 ? IP_TTL : IPV6_UNICAST_HOPS, &hop_limit, sizeof hop_limit) != 0 ||
      bind(fd.get(), &source.any, sizeof source) != 0 ||
      sendto(fd.get(), "", 0, 0, &destination.any, sizeof destination) < 0) {
    return fail_errno("cannot send a probe", errno);
  }
  struct Answer {
    sock_extended_err error;
    SocketAddress sender;
  } answer{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof answer)> control{};
  msghdr message{.msg_control = control.data(), .msg_controllen = control.size()};
  pollfd waiting{fd.get(), 0, 0};
  if (poll(&waiting, 1, kAnswerMs) <= 0 || recvmsg(fd.get(), &message, MSG_ERRQUEUE) < 0) return "";
  std::memcpy(&answer, &control[CMSG_LEN(0)], sizeof answer);
  constexpr int kTimeExceeded = 11;
  constexpr int kTimeExceededV6 = 3;
  if (answer.error.ee_type != (v4 ? kTimeExceeded : kTimeExceededV6)) return "";
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(source.any.sa_family,
            v4 ? static_cast<void*>(&answer.sender.v4.sin_addr) : &answer.sender.v6.sin6_addr, text.data(),
            text.size());
  return text.data();
}

}  // namespace

Result<Strings> trace_route(const std::string& from, const std::string& to, int source_port) {
  const SocketAddress source = TRY(socket_address(from, "", source_port));
  const SocketAddress harmless = TRY(socket_address(to, "", kTraceroutePort));
  const SocketAddress roce = TRY(socket_address(to, "", kRocePort));
  Strings routers;
  // Equal-cost paths are equally long, so a probe to another port shows whether there is a router at this
  // distance.
  for (int hop = 1; hop <= kMostHops && !TRY(router_at(source, harmless, hop)).empty(); ++hop) {
    std::string router = TRY(router_at(source, roce, hop));
    if (router.empty()) break;
    routers.push_back(std::move(router));
  }
  return routers;
}

}  // namespace railcheck::engines
