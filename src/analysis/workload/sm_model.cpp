#include "analysis/workload/sm_model.h"

#include <algorithm>
#include <cmath>

namespace railcheck::analysis {
namespace {

struct RevisionConstants {
  double read_gbs;  // of one SM
  double write_gbs;
  double margin;
  int multiple;
};

constexpr RevisionConstants kRevisionA{200, 50, 1.25, 2};
constexpr RevisionConstants kRevisionB{180, 45, 1.3, 4};
constexpr int kLeastSms = 4;
constexpr int kLeastSmsWithoutOverlap = 64;

// Bytes moved for each byte delivered.
struct Volumes {
  double read = 0;
  double write = 0;
  double nvlink = 0;
  double rdma = 0;
};

// How many of `groups` equal groups of experts a token reaches, on average, under a balanced gate.
double groups_reached(const SmInputs& inputs, int groups) {
  const int elsewhere = inputs.experts - inputs.experts / groups;
  double missed = 1;
  for (int i = 0; i < inputs.topk; ++i) {
    missed *= static_cast<double>(std::max(elsewhere - i, 0)) / (inputs.experts - i);
  }
  return groups * (1 - missed);
}

Volumes volumes_of(const SmInputs& inputs) {
  const double nodes = inputs.nodes;
  const double gpus = inputs.gpus;
  const double ranks_reached = groups_reached(inputs, inputs.nodes * inputs.gpus);
  if (!inputs.needs_rdma()) {
    return {.read = 1 / ranks_reached,
            .write = 1 / nodes + (inputs.nodes > 1 ? 1 / ranks_reached : 0),
            .nvlink = (gpus - 1) / (nodes * gpus)};
  }
  const double nodes_reached = groups_reached(inputs, inputs.nodes);
  return {.read = (1 + nodes_reached) / ranks_reached,
          .write = 1 + (1 + nodes_reached / nodes) / ranks_reached,
          .nvlink = 1 - 1 / gpus,
          .rdma = nodes_reached * (1 - 1 / nodes) / ranks_reached};
}

// The SMs that each GB/s of flow takes.
double sms_per_gbs(const Volumes& volumes, SmRevision revision, const RevisionConstants& sm) {
  const double dispatch = std::max(volumes.read / sm.read_gbs, volumes.write / sm.write_gbs);
  if (revision == SmRevision::a) return dispatch;
  return std::max({dispatch, (volumes.write - volumes.nvlink) / sm.read_gbs,
                   (volumes.read + volumes.nvlink) / sm.write_gbs});
}

Result<> check_sm_inputs(const SmInputs& inputs) {
  if (std::min({inputs.nodes, inputs.gpus, inputs.experts, inputs.topk, inputs.sms}) < 1) {
    return fail("nodes, GPUs, experts, top-k and SMs must each be at least 1");
  }
  const int64_t ranks = int64_t{inputs.nodes} * inputs.gpus;
  if (inputs.experts % ranks != 0) {
    return fail("{} experts cannot be divided evenly among {} ranks ({} x {} GPUs)", inputs.experts, ranks,
                inputs.nodes, inputs.gpus);
  }
  if (inputs.topk > inputs.experts)
    return fail("top-k {} exceeds the {} experts", inputs.topk, inputs.experts);
  if (inputs.needs_rdma() && inputs.rdma_gbs <= 0) return fail("the RDMA bandwidth must be above 0");
  if (inputs.gpus > 1 && inputs.nvlink_gbs <= 0) return fail("the NVLink bandwidth must be above 0");
  return {};
}

}  // namespace

Result<SmChoice> choose_sms(const SmInputs& inputs) {
  TRY(check_sm_inputs(inputs));
  const RevisionConstants& sm = inputs.revision == SmRevision::a ? kRevisionA : kRevisionB;
  const Volumes volumes = volumes_of(inputs);
  const double rdma_time = inputs.needs_rdma() ? volumes.rdma / inputs.rdma_gbs : 0;
  const double nvlink_time = inputs.gpus > 1 ? volumes.nvlink / inputs.nvlink_gbs : 0;

  SmChoice choice{.raw_sms = static_cast<double>(inputs.sms)};
  if (const double time = std::max(rdma_time, nvlink_time); time > 0) {
    choice.bound = rdma_time > nvlink_time ? SmBound::rdma : SmBound::nvlink;
    choice.raw_sms = sms_per_gbs(volumes, inputs.revision, sm) / time;
  }

  const double with_margin = std::min<double>(std::ceil(sm.margin * choice.raw_sms), inputs.sms);
  const int least = inputs.overlap ? kLeastSms : kLeastSmsWithoutOverlap;
  const int wanted = std::max(static_cast<int>(with_margin), least);
  const int most = inputs.revision == SmRevision::a ? inputs.sms : inputs.sms / 2 * 2;
  choice.num_sms = std::min((wanted + sm.multiple - 1) / sm.multiple * sm.multiple, most);
  choice.num_qps = inputs.hybrid ? 16 * choice.num_sms + 1 : std::min(choice.num_sms, 9);
  return choice;
}

}  // namespace railcheck::analysis
