#pragma once

// Verbs objects that clean up after themselves.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/clock.h"
#include "target/verbs/api.h"

namespace railcheck::engines {

// A verbs object, with the library's function that destroys it.
template <typename T>
class Owned {
 public:
  Owned() = default;
  Owned(T* object, int (*destroy)(T*)) : object_(object, destroy) {}

  T* get() const { return object_.get(); }
  T* operator->() const { return get(); }
  explicit operator bool() const { return get() != nullptr; }

 private:
  std::unique_ptr<T, int (*)(T*)> object_{nullptr, nullptr};
};

// An open device with its protection domain.
struct Device {
  static Result<Device> open(const std::string& name);

  std::string name;
  VerbsApi verbs{};
  ibv_device_attr attributes{};
  Owned<ibv_context> context;
  Owned<ibv_pd> pd;
};

// A completion queue that can sleep, so that waiting costs no CPU.
class Completions {
 public:
  // It polls for `spin_seconds` before each sleep. The device must outlive it.
  static Result<Completions> create(const Device& device, int entries, double spin_seconds);

  ibv_cq* queue() const { return queue_.get(); }
  // The next completions, valid until the next call. None at the deadline, or once `stop_fd` is readable.
  Result<std::span<const ibv_wc>> wait(Deadline deadline, int stop_fd = -1);

 private:
  const VerbsApi* verbs_ = nullptr;
  double spin_seconds_ = 0;
  Owned<ibv_comp_channel> channel_;
  Owned<ibv_cq> queue_;
  bool armed_ = false;
  std::vector<ibv_wc> polled_;
};

}  // namespace railcheck::engines
