#include "target/collect/netlink.h"

#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>

#include <cerrno>
#include <cstdlib>

#include "base/fd.h"

namespace railcheck::collect {
namespace {

constexpr double kReplySeconds = 5;
constexpr size_t kMaxReplies = 100'000;  // enough for any host, but not for a router's full table
constexpr int kDumpTries = 3;

struct Replies {
  Strings payloads;
  bool done = false;
  bool disturbed = false;  // the table changed during the dump
};

struct FreeBuffer {
  void operator()(unsigned char* buffer) const { std::free(buffer); }
};

Result<> receive(nl_sock* socket, Replies& replies) {
  sockaddr_nl sender{};
  unsigned char* received = nullptr;
  int left = nl_recv(socket, &sender, &received, nullptr);
  if (left <= 0) return fail("netlink: {}", nl_geterror(left));
  const std::unique_ptr<unsigned char, FreeBuffer> buffer(received);
  for (auto* header = reinterpret_cast<nlmsghdr*>(received); nlmsg_ok(header, left) != 0;
       header = nlmsg_next(header, &left)) {
    const std::string_view payload(static_cast<const char*>(nlmsg_data(header)),
                                   static_cast<size_t>(nlmsg_datalen(header)));
    replies.disturbed |= (header->nlmsg_flags & NLM_F_DUMP_INTR) != 0;
    if (header->nlmsg_type == NLMSG_ERROR || header->nlmsg_type == NLMSG_DONE) {
      replies.done = true;
      if (const int code = struct_at<int>(payload).value_or(0); code < 0) return fail_errno("netlink", -code);
    } else {
      replies.payloads.emplace_back(payload);
    }
  }
  return {};
}

}  // namespace

std::string attribute(int type, std::string_view payload) {
  const int length = static_cast<int>(payload.size());
  std::string bytes =
      bytes_of(nlattr{static_cast<uint16_t>(nla_attr_size(length)), static_cast<uint16_t>(type)});
  bytes += payload;
  bytes.resize(static_cast<size_t>(nla_total_size(length)));
  return bytes;
}

Attributes::Attributes(std::string_view bytes, size_t header_size) {
  bytes.remove_prefix(std::min<size_t>(bytes.size(), NLMSG_ALIGN(header_size)));
  while (const std::optional<nlattr> header = struct_at<nlattr>(bytes)) {
    if (header->nla_len < sizeof(nlattr) || header->nla_len > bytes.size()) break;
    found_.emplace_back(nla_type(&*header), bytes.substr(sizeof(nlattr), header->nla_len - sizeof(nlattr)));
    bytes.remove_prefix(std::min<size_t>(bytes.size(), NLA_ALIGN(header->nla_len)));
  }
}

std::vector<std::string_view> Attributes::all(int type) const {
  const auto entries = filtered(found_, [&](const auto& entry) { return entry.first == type; });
  return transformed(entries, [](const auto& entry) { return entry.second; });
}

std::optional<std::string_view> Attributes::find(int type) const {
  const auto* found = find_where(found_, [&](const auto& entry) { return entry.first == type; });
  return found == nullptr ? std::nullopt : std::optional(found->second);
}

std::string Attributes::text(int type) const {
  const std::string_view payload = find(type).value_or("");
  return std::string(payload.substr(0, payload.find('\0')));
}

Netlink::Netlink(int protocol) : socket_(nl_socket_alloc(), nl_socket_free) {
  if (!socket_ || nl_connect(socket_.get(), protocol) < 0) {
    broken_ = fail_errno("cannot open a netlink socket", errno).value();
    return;
  }
  nl_socket_disable_auto_ack(socket_.get());
  nl_socket_enable_msg_peek(socket_.get());
}

Result<Strings> Netlink::exchange(int type, int flags, std::string& request) {
  if (broken_) return Failure(*broken_);
  for (int tries = 1;; ++tries) {
    const int sent = nl_send_simple(socket_.get(), type, flags, request.data(), request.size());
    if (sent < 0) return fail("netlink: {}", nl_geterror(sent));
    const Deadline deadline = Deadline::after(kReplySeconds);
    Replies replies;
    while (!replies.done && (flags == NLM_F_DUMP || replies.payloads.empty())) {
      // Replies left unread would be taken for the next request's.
      if (replies.payloads.size() > kMaxReplies) {
        broken_ = Error{fmt::format("netlink: more than {} entries", kMaxReplies)};
      } else if (!wait_readable(nl_socket_get_fd(socket_.get()), deadline)) {
        broken_ = Error{"netlink: the kernel did not answer"};
      }
      if (broken_) return Failure(*broken_);
      TRY(receive(socket_.get(), replies));
    }
    if (!replies.disturbed || tries == kDumpTries) return std::move(replies.payloads);
  }
}

Result<std::string> Netlink::ask(int type, std::string request) {
  Strings replies = TRY(exchange(type, 0, request));
  if (replies.empty()) return fail("netlink: an empty reply");
  return std::move(replies.front());
}

Result<Strings> Netlink::dump(int type, std::string request) { return exchange(type, NLM_F_DUMP, request); }

}  // namespace railcheck::collect
