#include "control/fleet/connection.h"

#include <chrono>
#include <csignal>
#include <system_error>

#include "base/interrupt.h"

namespace railcheck::fleet {

using protocol::Frame;
using protocol::FrameType;

Result<std::shared_ptr<Connection>> Connection::over(Stream stream, const WorkloadChoice& workload) {
  Pipe wake = TRY(make_pipe());
  set_nonblocking(wake.read.get());
  set_nonblocking(wake.write.get());
  try {
    return std::make_shared<Connection>(std::move(stream), std::move(wake), workload);
  } catch (const std::system_error& error) {
    return fail("cannot start a thread ({}); lower --parallel", error.what());
  }
}

Connection::Connection(Stream stream, Pipe wake, const WorkloadChoice& workload)
    : stream_(std::move(stream)),
      wake_(std::move(wake)),
      queued_(encode(protocol::hello_frame(workload))),
      thread_([this] { carry_frames(); }) {}

Connection::~Connection() {
  begin_closing();
  thread_.join();
}

void Connection::begin_closing() {
  const std::scoped_lock lock(mutex_);
  closing_ = true;
  queue({.type = FrameType::lease});
}

bool Connection::lost() const {
  const std::scoped_lock lock(mutex_);
  return lost_.has_value();
}

void Connection::stop(const Worker& worker) {
  const std::scoped_lock lock(mutex_);
  queue({.type = FrameType::stop, .worker = worker.name});
}

uint64_t Connection::send(const Worker& worker, std::string_view method, std::string body, double seconds) {
  const std::scoped_lock lock(mutex_);
  // The agent keeps the deadline. This one only catches an agent that renews its lease and answers nothing.
  calls_.emplace(++last_id_, Call{.deadline = Deadline::after(seconds + protocol::kLeaseSeconds + 5),
                                  .grace = Deadline::after(worker.outlasts_interrupt ? 3 : 0)});
  queue({.type = FrameType::request,
         .id = last_id_,
         .worker = worker.name,
         .as_workload = worker.as_workload,
         .keeps_user = worker.keeps_user,
         .method = std::string(method),
         .seconds = seconds,
         .body = std::move(body)});
  return last_id_;
}

Result<std::string> Connection::receive(uint64_t id) {
  std::unique_lock lock(mutex_);
  const auto call = calls_.find(id);
  if (call == calls_.end()) return fail("request {} was already answered", id);
  std::optional<Result<std::string>>& answer = call->second.answer;
  while (!answer) {
    if (interrupted() && call->second.grace.passed()) {
      answer = Failure(Error{"interrupted", kInterrupted});
    } else if (lost_) {
      answer = Failure(*lost_);
    } else if (call->second.deadline.passed()) {
      answer = Failure(Error{"the agent did not answer", kAgentLost});
    } else {
      changed_.wait_for(lock, std::chrono::milliseconds(100));
    }
  }
  Result<std::string> taken = *std::move(answer);
  calls_.erase(call);
  return taken;
}

void Connection::queue(const Frame& frame) {
  if (lost_) return;
  queued_ += encode(frame);
  std::string nudge = "!";
  (void)write_some(wake_.write.get(), nudge);
}

void Connection::carry_frames() {
  const Result<> ended = exchange();
  {
    const std::scoped_lock lock(mutex_);
    lost_ = Error{ended ? "the stream was closed" : "lost the agent: " + ended.error().message, kAgentLost};
  }
  changed_.notify_all();
  if (ended) say_goodbye();
  stream_.process.signal(SIGKILL);
}

Result<> Connection::exchange() {
  Deadline renewal = Deadline::after(protocol::kRenewalSeconds);
  Deadline silence = Deadline::after(protocol::kLeaseSeconds);
  for (;;) {
    std::string nudges;
    TRY(read_some(wake_.read.get(), nudges));
    {
      const std::scoped_lock lock(mutex_);
      if (closing_) return {};
      stream_.unsent += std::exchange(queued_, {});
    }
    if (renewal.passed()) {
      stream_.unsent += encode(Frame{.type = FrameType::lease});
      renewal = Deadline::after(protocol::kRenewalSeconds);
    }
    const bool open = stream_.pump(renewal.poll_ms(), wake_.read.get());
    if (TRY(deliver_answers())) silence = Deadline::after(protocol::kLeaseSeconds);
    if (!open) return fail("{}", stream_.why_closed());
    if (silence.passed()) return fail("it has been silent for {}", format_seconds(protocol::kLeaseSeconds));
  }
}

// True if any frame arrived.
Result<bool> Connection::deliver_answers() {
  bool heard = false;
  while (std::optional<Frame> frame = TRY(stream_.reader.next())) {
    heard = true;
    const std::scoped_lock lock(mutex_);
    const auto call = calls_.find(frame->id);
    if (call == calls_.end()) continue;
    if (frame->type == FrameType::reply) call->second.answer = std::move(frame->body);
    if (frame->type == FrameType::error) call->second.answer = Failure(Error{frame->error, frame->code});
    changed_.notify_all();
  }
  return heard;
}

// The end of stdin tells the agent to end its workers and exit.
void Connection::say_goodbye() {
  const Deadline patience = Deadline::after(3);
  stream_.unsent.clear();
  stream_.process.input().close();
  while (stream_.pump(patience.poll_ms()) && !patience.passed()) stream_.reader = {};
  stream_.process.wait(patience);
}

}  // namespace railcheck::fleet
