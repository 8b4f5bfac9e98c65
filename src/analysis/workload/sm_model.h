#pragma once

// DeepEP's model of how many SMs its dispatch and combine kernels need to fill the slower of their links.

#include "base/reflect.h"
#include "base/result.h"

namespace railcheck::analysis {

RAILCHECK_ENUM(SmRevision, a, b);
RAILCHECK_ENUM(SmBound, none, rdma, nvlink);

struct SmInputs {
  SmRevision revision = SmRevision::b;
  int nodes = 2;  // NVLink domains
  int gpus = 8;   // in each
  int experts = 256;
  int topk = 8;
  double rdma_gbs = 0;
  double nvlink_gbs = 0;
  int sms = 0;
  bool hybrid = true;
  bool overlap = true;
  RAILCHECK_FIELDS(revision, nodes, gpus, experts, topk, rdma_gbs, nvlink_gbs, sms, hybrid, overlap)

  bool needs_rdma() const { return hybrid && nodes > 1; }
};

struct SmChoice {
  int num_sms = 0;
  double raw_sms = 0;  // before the margin and the rounding
  SmBound bound = SmBound::none;
  int num_qps = 0;  // wanted; DeepEP caps it at what it has allocated
  RAILCHECK_FIELDS(num_sms, raw_sms, bound, num_qps)
};

// Fails on inputs that DeepEP itself rejects.
Result<SmChoice> choose_sms(const SmInputs& inputs);

}  // namespace railcheck::analysis
