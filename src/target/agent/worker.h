#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/fd.h"
#include "base/waiting.h"
#include "protocol/frame.h"

namespace railcheck::agent {

// The worker's side: serves the requests on stdin until it ends. Returns the exit code.
int run_worker();

// The agent's side of a worker process, which leads its own process group.
struct WorkerProcess {
  struct OpenRequest {
    uint64_t id;
    std::string method;
    double seconds;
    Deadline deadline;
  };

  static Result<WorkerProcess> start(const WorkloadChoice& workload, const protocol::Frame& request);

  pid_t pid = -1;
  WaitBoard waits;
  Fd requests;
  Fd replies;
  Fd errors;
  std::string unsent;
  protocol::FrameReader reader;
  std::string error_tail;
  std::vector<OpenRequest> open;
};

}  // namespace railcheck::agent
