#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/clock.h"
#include "base/result.h"

namespace railcheck {

// An owned file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept;
  ~Fd() { close(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void close();

 private:
  int fd_ = -1;
};

struct Pipe {
  Fd read;
  Fd write;
};

Result<Pipe> make_pipe();  // close-on-exec
void set_nonblocking(int fd);

// False when the deadline passes first. A closed other end counts as ready.
bool wait_readable(int fd, Deadline deadline);
bool wait_writable(int fd, Deadline deadline);

// One read, appended to buffer. False at the end of the stream; true, with nothing added, if it would block.
Result<bool> read_some(int fd, std::string& buffer);
// The same, keeping only the last few kilobytes: for a stderr whose end may explain a failure.
// Closes the descriptor at the end of the stream.
void read_tail(Fd& fd, std::string& tail);
// One write; removes from buffer what was taken, which is nothing if it would block.
Result<> write_some(int fd, std::string& buffer);
// The deadline binds only on a non-blocking descriptor.
Result<> write_all(int fd, std::string_view bytes, Deadline deadline = Deadline::after(60));

}  // namespace railcheck
