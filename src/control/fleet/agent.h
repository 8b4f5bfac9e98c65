#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "model/target.h"
#include "protocol/frame.h"
#include "protocol/message.h"

namespace railcheck::fleet {

// A process on the target, started by its first request. Requests to one worker are served in order and
// share its state; different workers run at the same time.
struct Worker {
  std::string name;
  bool as_workload = true;          // with the workload's environment, so that its own libraries are loaded
  bool keeps_user = false;          // it needs root more than another user's environment
  bool outlasts_interrupt = false;  // after Ctrl-C its requests are still served, if they are quick
};

// Error::code values that say why a request got no reply. Any other error came from the handler.
using protocol::kTimedOut;
using protocol::kWorkerDied;
inline constexpr int kAgentLost = -3;    // the stream to the target is gone
inline constexpr int kInterrupted = -4;  // Ctrl-C

template <protocol::Request R>
struct Pending {
  uint64_t id = 0;
};

// The controller's end of one target's stream. Safe to use from several threads.
class Agent {
 public:
  Agent() = default;
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  virtual ~Agent() = default;

  // Returns at once. The deadline runs from now, even while earlier requests keep the worker busy.
  template <protocol::Request R>
  Pending<R> start(const Worker& worker, const R& request, double seconds) {
    return {send(worker, R::kMethod, to_json(request), seconds)};
  }

  template <protocol::Request R>
  Result<typename R::Reply> finish(Pending<R> pending) {
    const std::string body = TRY(receive(pending.id));
    return with_context("bad reply from the agent", from_json<typename R::Reply>(body));
  }

  template <protocol::Request R>
  Result<typename R::Reply> call(const Worker& worker, const R& request, double seconds) {
    return finish(start(worker, request, seconds));
  }

  // Kills a worker and whatever it started. Its name can be used again.
  virtual void stop(const Worker& worker) = 0;

 protected:
  virtual uint64_t send(const Worker& worker, std::string_view method, std::string body, double seconds) = 0;
  virtual Result<std::string> receive(uint64_t id) = 0;
};

// Reaches targets. A simulated fleet implements this too.
class Fleet {
 public:
  Fleet() = default;
  Fleet(const Fleet&) = delete;
  Fleet& operator=(const Fleet&) = delete;
  virtual ~Fleet() = default;

  // The most streams that may be open at once (--parallel).
  virtual size_t capacity() const = 0;

  // What a person would type here to run a shell line on a target.
  virtual std::string typed_command(const Target& /*target*/, std::string_view line) const {
    return std::string(line);
  }

  // Opens a stream, or hands back the one that is still open. Idle streams are closed to make room, so
  // hold no more than capacity() agents at a time. Safe to call from several threads.
  virtual Result<std::shared_ptr<Agent>> connect(const Target& target) = 0;
};

}  // namespace railcheck::fleet
