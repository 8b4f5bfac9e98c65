#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "control/fleet/agent.h"
#include "control/fleet/stream.h"

namespace railcheck::fleet {

// A live Agent: a thread that moves frames over a stream whose agent has greeted, and renews its lease.
class Connection final : public Agent {
 public:
  static Result<std::shared_ptr<Connection>> over(Stream stream, const WorkloadChoice& workload);

  Connection(Stream stream, Pipe wake, const WorkloadChoice& workload);
  ~Connection() override;

  void stop(const Worker& worker) override;
  bool lost() const;
  // Starts the orderly end that the destructor waits for, so that many can end at once.
  void begin_closing();

 private:
  struct Call {
    Deadline deadline;
    Deadline grace;  // until then an interrupt leaves it alone
    std::optional<Result<std::string>> answer;
  };

  uint64_t send(const Worker& worker, std::string_view method, std::string body, double seconds) override;
  Result<std::string> receive(uint64_t id) override;

  void queue(const protocol::Frame& frame);
  void carry_frames();
  Result<> exchange();
  Result<bool> deliver_answers();
  void say_goodbye();

  Stream stream_;  // the thread's alone
  Pipe wake_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::string queued_;
  std::map<uint64_t, Call> calls_;
  uint64_t last_id_ = 0;
  std::optional<Error> lost_;
  bool closing_ = false;

  std::thread thread_;
};

}  // namespace railcheck::fleet
