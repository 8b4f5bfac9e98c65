#include "control/fleet/stream.h"

#include <poll.h>

#include <array>

#include "base/text.h"

namespace railcheck::fleet {

bool Stream::pump(int wait_ms, int wake_fd) {
  constexpr size_t kUploadPiece = 256 * kKiB;
  if (unsent.empty() && !upload.empty()) {
    unsent = upload.substr(uploaded, kUploadPiece);
    uploaded += unsent.size();
    if (uploaded == upload.size()) std::string().swap(upload);
  }
  std::array<pollfd, 4> fds{{{process.output().get(), POLLIN},
                             {process.errors().get(), POLLIN},
                             {unsent.empty() ? -1 : process.input().get(), POLLOUT},
                             {wake_fd, POLLIN}}};
  poll(fds.data(), fds.size(), wait_ms);
  // A failed write means that it is closing; the read side will say why.
  if (!unsent.empty() && !write_some(process.input().get(), unsent)) unsent.clear();
  read_tail(process.errors(), error_tail);
  return read_some(process.output().get(), reader.buffer()).value_or(false);
}

std::string Stream::why_closed() {
  process.input().close();
  const std::optional<int> code = process.wait(Deadline::after(2));
  read_tail(process.errors(), error_tail);
  // These only repeat that the remote command failed; its own words come before them.
  std::vector<std::string_view> lines = split_lines(trim(error_tail));
  while (lines.size() > 1 && (lines.back().starts_with("command terminated with exit code") ||
                              contains(lines.back(), "Exited with exit code"))) {
    lines.pop_back();
  }
  std::string words(lines.empty() ? "" : trim(lines.back()));
  if (words.ends_with("exit code 137"))
    return "it was killed (exit code 137): deleted, restarted or out of memory";
  // After a reset, ssh may say only that its goodbye could not be sent.
  if (words.starts_with("client_loop: send disconnect"))
    return fmt::format("the ssh connection broke ({})", words);
  if (!words.empty()) return words;
  return code ? fmt::format("the stream closed with exit code {}", *code) : "the stream closed";
}

}  // namespace railcheck::fleet
