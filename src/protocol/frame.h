#pragma once

// One frame is one line: a JSON envelope, a tab, and a JSON body that the agent passes on unread. A stream
// that loses its tail therefore loses whole frames, and srun's line buffering never holds one back.

#include <cstdint>
#include <optional>
#include <string>

#include "base/result.h"
#include "base/units.h"
#include "model/workload.h"

namespace railcheck::protocol {

// Both ends are normally the same binary; this guards --agent-path.
inline constexpr int kProtocol = 1;
inline constexpr size_t kMaxFrameBytes = 64 * kMiB;

// Either end gives the other up after this long without a frame.
inline constexpr double kLeaseSeconds = 20;
inline constexpr double kRenewalSeconds = 2;

// Error::code values that say why a request got no reply. Any other error came from the handler.
inline constexpr int kTimedOut = -1;    // the worker has been killed
inline constexpr int kWorkerDied = -2;  // it crashed, or was stopped

// In the message of a request that timed out, if its worker could not be killed.
inline constexpr std::string_view kStuckInKernel = "is stuck inside the kernel";

// hello    the first frame to an agent or a worker; its body is a WorkloadChoice
// lease    renews the lease, and is echoed
// request  for `worker`, which is killed after `seconds`; answered by a reply or an error with its id
// stop     kills `worker`
RAILCHECK_ENUM(FrameType, hello, lease, request, reply, error, stop);

struct Frame {
  FrameType type = FrameType::lease;
  uint64_t id = 0;
  std::string worker;
  bool as_workload = false;
  bool keeps_user = false;
  std::string method;
  double seconds = 0;
  std::string error;
  int code = 0;
  std::string body;
  RAILCHECK_FIELDS(type, id, worker, as_workload, keeps_user, method, seconds, error, code, body | kNotInJson)
};

std::string encode(const Frame& frame);
Frame hello_frame(const WorkloadChoice& workload);
Result<WorkloadChoice> read_hello(const Frame& frame);
Frame answer_frame(uint64_t id, Result<std::string> answer);

// The line with which an agent starts, after whatever a login or the bootstrap printed.
std::string greeting();
inline constexpr std::string_view kGreetingPrefix = "railcheck-agent ";

// Cuts a stream into lines and frames.
class FrameReader {
 public:
  std::string& buffer() { return buffer_; }  // append what arrives

  // Nothing until a whole one has arrived.
  Result<std::optional<std::string>> next_line();
  Result<std::optional<Frame>> next();

 private:
  std::string buffer_;
  size_t searched_ = 0;
};

}  // namespace railcheck::protocol
