#pragma once

// libibverbs, loaded at run time. Posting and polling are inline calls into the provider, and need no symbol.

#include <infiniband/verbs.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/result.h"

namespace railcheck::engines {

struct VerbsApi {
  decltype(&ibv_get_device_list) get_device_list;
  decltype(&ibv_free_device_list) free_device_list;
  decltype(&ibv_open_device) open_device;
  decltype(&ibv_close_device) close_device;
  decltype(&ibv_query_device) query_device;
  int (*query_port)(ibv_context*, uint8_t, ibv_port_attr*);
  decltype(&ibv_query_gid) query_gid;
  decltype(&ibv_alloc_pd) alloc_pd;
  decltype(&ibv_dealloc_pd) dealloc_pd;
  decltype(&ibv_reg_mr) reg_mr;
  decltype(&ibv_reg_mr_iova2) reg_mr_iova2;    // null before rdma-core 28
  decltype(&ibv_reg_dmabuf_mr) reg_dmabuf_mr;  // null before rdma-core 34
  decltype(&ibv_dereg_mr) dereg_mr;
  decltype(&ibv_create_comp_channel) create_comp_channel;
  decltype(&ibv_destroy_comp_channel) destroy_comp_channel;
  decltype(&ibv_create_cq) create_cq;
  decltype(&ibv_destroy_cq) destroy_cq;
  decltype(&ibv_get_cq_event) get_cq_event;
  decltype(&ibv_ack_cq_events) ack_cq_events;
  decltype(&ibv_create_qp) create_qp;
  decltype(&ibv_modify_qp) modify_qp;
  decltype(&ibv_destroy_qp) destroy_qp;
  decltype(&ibv_wc_status_str) wc_status_str;
};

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
