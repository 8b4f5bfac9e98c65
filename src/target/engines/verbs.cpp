#include "target/engines/verbs.h"

#include <poll.h>

#include <array>
#include <cerrno>
#include <cstdlib>

#include "target/engines/fault.h"

namespace railcheck::engines {
namespace {

constexpr int kPollBatch = 64;

Result<VerbsApi> load_verbs_api() {
  // mlx5 would have the CPU copy small payloads out of the completion, which faults on GPU memory.
  setenv("MLX5_SCATTER_TO_CQE", "0", 1);  // NOLINT(concurrency-mt-unsafe): no thread of ours runs yet
  return VerbsApi::bind(TRY(Library::open({kVerbsLibrary})));
}

Result<Owned<ibv_context>> open_context(const VerbsApi& verbs, const std::string& name) {
  int count = 0;
  const std::unique_ptr<ibv_device*, decltype(verbs.free_device_list)> list(verbs.get_device_list(&count),
                                                                            verbs.free_device_list);
  if (!list) return fail_errno("libibverbs cannot list devices", errno);
  for (ibv_device* device : std::span(list.get(), count)) {
    if (name != device->name) continue;
    if (device->transport_type == IBV_TRANSPORT_IWARP) {
      return fail_as(FlowError::unavailable, "{} is an iWARP device, which connects only through RDMA CM",
                     name);
    }
    ibv_context* context = verbs.open_device(device);
    if (context == nullptr) return fail_errno("cannot open " + name, errno);
    return Owned(context, verbs.close_device);
  }
  return fail("libibverbs does not list {}: its provider or its node in /dev/infiniband is missing", name);
}

}  // namespace

Result<Device> Device::open(const std::string& name) {
  const Result<VerbsApi> api = load_verbs_api();
  if (!api) return fail_as(FlowError::unavailable, "cannot load libibverbs: {}", api.error().message);

  Device device{.name = name, .verbs = *api};
  device.context = TRY(open_context(*api, name));
  if (const int error = api->query_device(device.context.get(), &device.attributes)) {
    return fail_errno("cannot query " + name, error);
  }
  device.pd = Owned(api->alloc_pd(device.context.get()), api->dealloc_pd);
  if (!device.pd) return fail_errno("cannot make a protection domain on " + name, errno);
  return device;
}

Result<Completions> Completions::create(const Device& device, int entries, double spin_seconds) {
  const VerbsApi& verbs = device.verbs;
  Completions made;
  made.verbs_ = &verbs;
  made.spin_seconds_ = spin_seconds;
  made.polled_.resize(kPollBatch);
  made.channel_ = Owned(verbs.create_comp_channel(device.context.get()), verbs.destroy_comp_channel);
  if (!made.channel_) return fail_errno("cannot make a completion channel on " + device.name, errno);
  made.queue_ = Owned(verbs.create_cq(device.context.get(), entries, nullptr, made.channel_.get(), 0),
                      verbs.destroy_cq);
  if (!made.queue_) return fail_errno("cannot make a completion queue on " + device.name, errno);
  return made;
}

Result<std::span<const ibv_wc>> Completions::wait(Deadline deadline, int stop_fd) {
  const Deadline spinning = Deadline::after(spin_seconds_);
  for (;;) {
    // The clock is read before the queue, so that a process that was held up does not miss what came
    // meanwhile.
    const bool late = armed_ && deadline.passed();
    const int count = ibv_poll_cq(queue(), kPollBatch, polled_.data());
    if (count < 0) return fail("cannot poll the completion queue");
    if (count > 0 || late) return std::span<const ibv_wc>(polled_.data(), count);
    if (!spinning.passed()) continue;

    if (!armed_) {
      if (const int error = ibv_req_notify_cq(queue(), 0)) return fail_errno("cannot ask for events", error);
      armed_ = true;
      continue;  // what came just before this raises no event
    }
    std::array<pollfd, 2> fds{{{channel_->fd, POLLIN, 0}, {stop_fd, POLLIN, 0}}};
    if (poll(fds.data(), fds.size(), deadline.poll_ms()) <= 0) continue;
    if (fds[1].revents != 0) return std::span<const ibv_wc>();
    ibv_cq* signalled = nullptr;
    void* unused = nullptr;
    if (verbs_->get_cq_event(channel_.get(), &signalled, &unused) != 0) {
      return fail_errno("cannot read a completion event", errno);
    }
    verbs_->ack_cq_events(signalled, 1);
    armed_ = false;
  }
}

}  // namespace railcheck::engines
