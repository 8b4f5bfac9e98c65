// What libibverbs makes of the devices: the only source of InfiniBand's MTU, and of a provider's complaints.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>

#include "base/file.h"
#include "base/parallel.h"
#include "base/secrets.h"
#include "base/text.h"
#include "target/collect/collect.h"
#include "target/verbs/api.h"

namespace railcheck::collect {
namespace {

constexpr size_t kVerbsProbers = 8;
constexpr size_t kMaxVerbsWarnings = 32;
constexpr size_t kMaxWarningLength = 300;

// Diverts standard error into a pipe that never blocks its writer.
class ErrorCapture {
 public:
  ErrorCapture() : saved_(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)), pipe_(make_pipe()) {
    if (!saved_ || !pipe_) return;
    set_nonblocking(pipe_->read.get());
    set_nonblocking(pipe_->write.get());
    dup2(pipe_->write.get(), STDERR_FILENO);
  }
  ~ErrorCapture() {
    if (saved_) dup2(saved_.get(), STDERR_FILENO);
  }

  Strings lines() const {
    std::string text;
    if (!pipe_ || !read_some(pipe_->read.get(), text)) return {};
    Strings lines;
    for (const std::string_view line : split_lines(text)) {
      if (!trim(line).empty() && lines.size() < kMaxVerbsWarnings) {
        add_unique(lines, without_secrets(trim(line)).substr(0, kMaxWarningLength));
      }
    }
    return lines;
  }

 private:
  Fd saved_;
  Result<Pipe> pipe_;
};

Fact<int> mtu_bytes(ibv_mtu mtu) {
  return mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 ? Fact<int>(128 << mtu) : absent();
}

VerbsPort probe_port(const VerbsApi& api, ibv_context* context, uint8_t number) {
  VerbsPort port{.number = number, .effective_gbps = absent("ibv_query_port_speed is not supported")};
  ibv_port_attr attributes{};
  if (const int code = api.query_port(context, number, &attributes); code != 0) {
    port.active_mtu = port.max_mtu = failed("ibv_query_port: " + errno_text(code));
    return port;
  }
  port.active_mtu = mtu_bytes(attributes.active_mtu);
  port.max_mtu = mtu_bytes(attributes.max_mtu);
  uint64_t speed = 0;  // in units of 100 Mb/s
  if (api.query_port_speed != nullptr && api.query_port_speed(context, number, &speed) == 0 && speed > 0) {
    port.effective_gbps = static_cast<double>(speed) / 10;
  }
  return port;
}

// NCCL's own test: a driver that knows the call complains of the descriptor instead.
Fact<bool> probe_dmabuf(const VerbsApi& api, ibv_context* context) {
  if (api.reg_dmabuf_mr == nullptr) return false;
  ibv_pd* domain = api.alloc_pd(context);
  if (domain == nullptr) return failed("ibv_alloc_pd: " + errno_text(errno));
  errno = 0;
  api.reg_dmabuf_mr(domain, 0, 0, 0, -1, 0);
  const bool supported = errno != EOPNOTSUPP && errno != EPROTONOSUPPORT;
  api.dealloc_pd(domain);
  return supported;
}

// libmlx5 refuses the devices of other providers, as it does its own that lack the function.
Fact<std::string> probe_data_direct(const VerbsApi& api, ibv_context* context) {
  if (api.get_data_direct_sysfs_path == nullptr || api.reg_mlx5_dmabuf_mr == nullptr)
    return absent("libmlx5 is missing, or older than Data Direct");
  std::array<char, PATH_MAX> path{};
  if (api.get_data_direct_sysfs_path(context, path.data(), path.size() - 1) != 0)
    return absent("the driver reports no Data Direct function");
  return std::string(base_name(path.data()));
}

// Nothing if the library is older than the call, or the entries do not fit.
std::vector<GidQuery> gid_tables(const VerbsApi& api, ibv_context* context, const VerbsDevice& device) {
  constexpr size_t kMostEntries = 256;
  if (api.query_gid_table == nullptr) return {};
  std::vector<ibv_gid_entry> entries(kMostEntries);
  const ssize_t count =
      api.query_gid_table(context, entries.data(), entries.size(), 0, sizeof(ibv_gid_entry));
  if (count < 0) return {};
  entries.resize(static_cast<size_t>(count));
  std::vector<GidQuery> tables;
  for (const VerbsPort& port : device.ports) {
    int slots = 0;
    for (const ibv_gid_entry& entry : entries) {
      if (std::cmp_equal(entry.port_num, port.number))
        slots = std::max(slots, static_cast<int>(entry.gid_index) + 1);
    }
    if (slots > 0) tables.push_back({{device.name, port.number}, slots});
  }
  return tables;
}

VerbsDevice probe_device(const VerbsApi& api, ibv_device* handle, std::vector<GidQuery>& tables) {
  VerbsDevice device{.name = handle->name};
  errno = 0;
  ibv_context* context = api.open_device(handle);
  if (context == nullptr) {
    device.open_error = errno == 0 ? "the provider refused it" : errno_text(errno);
    return device;
  }
  if (ibv_device_attr attributes{}; api.query_device(context, &attributes) == 0) {
    for (int number = 1; number <= attributes.phys_port_cnt; ++number) {
      device.ports.push_back(probe_port(api, context, static_cast<uint8_t>(number)));
    }
  }
  device.dmabuf = probe_dmabuf(api, context);
  device.data_direct = probe_data_direct(api, context);
  tables = gid_tables(api, context, device);
  api.close_device(context);
  return device;
}

}  // namespace

VerbsProbe probe_verbs(bool open_devices, const Strings& leave_alone) {
  const ErrorCapture errors;
  const Result<Library> library = Library::open({kVerbsLibrary});
  if (!library) {
    // The loader's message starts with what it could not find, which may be a dependency.
    const std::string& message = library.error().message;
    // Running out of descriptors or memory says nothing about the image.
    const bool missing = message.starts_with(kVerbsLibrary) && message.ends_with(errno_text(ENOENT));
    return {missing ? absent(message) : failed(message)};
  }
  const Result<VerbsApi> api = VerbsApi::bind(*library);
  if (!api) return {failed(api.error().message)};

  Verbs verbs{.library = real_path(library->path()).value_or(library->path())};
  // Listing would make the kernel load ib_core where nothing has.
  if (!is_directory("/sys/class/infiniband")) return {verbs};
  std::vector<std::vector<GidQuery>> tables;
  int count = 0;
  if (ibv_device** handles = api->get_device_list(&count)) {
    // Opening a device takes many firmware commands, and a host may have a thousand virtual functions.
    verbs.devices.resize(open_devices ? static_cast<size_t>(count) : 0);
    tables.resize(verbs.devices.size());
    parallel_for(verbs.devices.size(), kVerbsProbers, [&](size_t i) {
      const std::string name = handles[i]->name;
      verbs.devices[i] =
          has(leave_alone, name) ? VerbsDevice{.name = name} : probe_device(*api, handles[i], tables[i]);
    });
    api->free_device_list(handles);
  }
  std::sort(verbs.devices.begin(), verbs.devices.end(),
            [](const VerbsDevice& a, const VerbsDevice& b) { return natural_less(a.name, b.name); });
  verbs.warnings = errors.lines();
  VerbsProbe probe{std::move(verbs)};
  for (std::vector<GidQuery>& more : tables) append(probe.gid_tables, std::move(more));
  return probe;
}

}  // namespace railcheck::collect
