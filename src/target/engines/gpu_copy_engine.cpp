#include "target/engines/gpu_copy_engine.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/clock.h"
#include "base/units.h"
#include "target/engines/fault.h"
#include "target/engines/pacing.h"

namespace railcheck::engines {
namespace {

// An idle GPU has lowered its clocks and its link's speed, and takes a moment to raise them.
constexpr double kWakeSeconds = 0.03;
constexpr double kCopySeconds = 0.08;
constexpr size_t kLeastBatches = 5;
// Queued together, so that the time to start and to wait is spread over several.
constexpr int kCopiesInBatch = 4;
constexpr uint64_t kTinyCopy = 8;

struct CopyJob {
  const Gpu& gpu;
  std::byte* to;
  const std::byte* from;

  Result<double> time(uint64_t bytes, int copies) const {
    const double start = monotonic_seconds();
    for (int i = 0; i < copies; ++i) TRY(gpu.start_copy(to, from, bytes));
    TRY(gpu.wait());
    return (monotonic_seconds() - start) / copies;
  }
};

Result<Figures> time_copies(const CopyJob& job, uint64_t bytes) {
  for (const Deadline awake = Deadline::after(kWakeSeconds); !awake.passed();) TRY(job.time(bytes, 1));

  LatencyMeter latency(std::nullopt);
  while (!latency.done()) latency.add(TRY(job.time(std::min(bytes, kTinyCopy), 1)));

  std::vector<double> times;
  for (const Deadline end = Deadline::after(kCopySeconds); times.size() < kLeastBatches || !end.passed();) {
    times.push_back(TRY(job.time(bytes, kCopiesInBatch)));
  }
  std::sort(times.begin(), times.end());
  Figures figures = latency.figures(bytes);
  figures.gbps = static_cast<double>(bytes) * 8 / 1e9 / times[times.size() / 2];
  return figures;
}

}  // namespace

Result<const GpuCopyEngine::Buffers*> GpuCopyEngine::on_gpu(const GpuRef& ref, uint64_t wanted) {
  const auto kept = gpus_.find(ref.pci);
  if (kept != gpus_.end() && kept->second.wanted >= wanted) return &kept->second;
  const Gpu gpu = kept != gpus_.end() ? kept->second.gpu : TRY(Gpu::open(ref));
  gpus_.erase(ref.pci);

  Buffers buffers{.gpu = gpu, .wanted = wanted, .seed = fresh_seed()};
  // The two take half of what is free, at most; in whole words, for the fill.
  buffers.bytes = (std::max(std::min(wanted, TRY(gpu.free_bytes()) / 4), kSmallestBuffer) + 3) / 4 * 4;
  buffers.source = TRY(gpu.allocate(buffers.bytes));
  buffers.sink = TRY(gpu.allocate(buffers.bytes));
  TRY(gpu.upload_pattern(buffers.source.get(), buffers.bytes, buffers.seed));
  return &gpus_.emplace(ref.pci, std::move(buffers)).first->second;
}

Result<const GpuCopyEngine::Buffers*> GpuCopyEngine::on_host(const Gpu& gpu, const GpuCopy& copy) {
  if (host_ && host_->wanted >= copy.bytes && host_node_ == copy.numa_node) return &*host_;
  host_.reset();
  Limits limits = own_limits();
  limits.locked_bytes.reset();  // what the GPU's driver pins is not counted against it

  Buffers buffers{.gpu = gpu, .wanted = copy.bytes, .seed = fresh_seed()};
  buffers.bytes = TRY(fit_host_buffers(copy.bytes, limits, 1));
  buffers.source = TRY(gpu.allocate_pinned(buffers.bytes));
  buffers.sink = TRY(gpu.allocate_pinned(buffers.bytes));
  fill_pattern({buffers.source.get(), buffers.bytes}, buffers.seed);
  host_node_ = copy.numa_node;
  return &host_.emplace(std::move(buffers));
}

Result<GpuCopyResult> GpuCopyEngine::run(const GpuCopy& copy) {
  if (copy.from == copy.to || copy.bytes == 0) return fail("a copy needs a size and two different ends");
  pin_.move_to(copy.numa_node);
  const Buffers* from = copy.from ? TRY(on_gpu(*copy.from, copy.bytes)) : nullptr;
  const Buffers* to = copy.to ? TRY(on_gpu(*copy.to, copy.bytes)) : TRY(on_host(from->gpu, copy));
  if (from == nullptr) from = TRY(on_host(to->gpu, copy));
  // Between GPUs the sender pushes: writes are faster than reads on every link.
  const Gpu& gpu = copy.from ? from->gpu : to->gpu;
  const uint64_t bytes = std::min({copy.bytes, from->bytes, to->bytes});

  GpuCopyResult result;
  if (copy.from && copy.to) result.direct = TRY(gpu.reach(to->gpu)) && TRY(to->gpu.reach(gpu));
  if (copy.to) {
    TRY(to->gpu.start_fill(to->sink.get(), 0, to->bytes / 4));
    TRY(to->gpu.wait());
  } else {
    std::memset(to->sink.get(), 0, bytes);
  }
  result.figures = TRY(time_copies({gpu, to->sink.get(), from->source.get()}, bytes));

  const std::optional<uint64_t> wrong = copy.to
                                            ? TRY(to->gpu.find_mismatch(to->sink.get(), bytes, from->seed))
                                            : first_mismatch({to->sink.get(), bytes}, from->seed);
  if (wrong) return fail_as(FlowError::corrupt, "byte {} of a {} copy is wrong", *wrong, format_bytes(bytes));
  return result;
}

}  // namespace railcheck::engines
