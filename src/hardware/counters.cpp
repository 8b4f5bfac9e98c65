#include "hardware/counters.h"

#include <array>
#include <string>

#include "base/text.h"

namespace railcheck {
namespace {

struct CounterFamily {
  CounterSource source;
  Signal signal;
  std::string_view names;  // separated by spaces; # stands for a priority
  std::string_view meaning;
  int saturating_bits = 0;
};

constexpr auto kStandard = CounterSource::standard;
constexpr auto kHardware = CounterSource::hardware;
constexpr auto kEthtool = CounterSource::ethtool;

// Within a family, the names are those of mlx5, bnxt_re, irdma, rxe, ionic and EFA, where they have one.
constexpr auto kCounterFamilies = std::to_array<CounterFamily>({
    {kStandard, Signal::bytes_sent, "port_xmit_data", "sent", 32},
    {kStandard, Signal::bytes_received, "port_rcv_data", "received", 32},
    {kStandard, Signal::packets_sent, "port_xmit_packets", "sent", 32},
    {kStandard, Signal::packets_received, "port_rcv_packets", "received", 32},
    {kStandard, Signal::credit_wait, "port_xmit_wait", "ticks spent waiting for credits or arbitration", 32},
    {kStandard, Signal::link_down, "link_downed", "the link went down", 8},
    {kStandard, Signal::link_error, "link_error_recovery", "the link had to retrain", 8},
    {kStandard, Signal::link_error, "symbol_error port_rcv_errors", "errors on the wire", 16},
    {kStandard, Signal::link_error, "local_link_integrity_errors", "bursts of errors on the wire", 4},
    {kStandard, Signal::dropped, "port_rcv_remote_physical_errors",
     "packets arrived marked bad by an earlier hop", 16},
    {kStandard, Signal::dropped, "port_xmit_discards",
     "packets dropped unsent: the port was down or congested", 16},
    {kStandard, Signal::dropped, "port_xmit_constraint_errors port_rcv_constraint_errors",
     "packets refused, usually for their partition key", 8},
    {kStandard, Signal::dropped, "excessive_buffer_overrun_errors", "the receive buffer overran", 4},
    {kStandard, Signal::other, "port_rcv_switch_relay_errors VL15_dropped", "", 16},

    {kHardware, Signal::bytes_sent, "tx_bytes ip4OutOctets ip6OutOctets", "sent"},
    {kHardware, Signal::bytes_received, "rx_bytes ip4InOctets ip6InOctets", "received"},
    {kHardware, Signal::packets_sent, "tx_pkts ip4OutPkts ip6OutPkts sent_pkts", "sent"},
    {kHardware, Signal::packets_received, "rx_pkts ip4InPkts ip6InPkts rcvd_pkts", "received"},
    {kHardware, Signal::link_down, "link_downed", "the link went down"},
    {kHardware, Signal::link_error, "rx_icrc_encapsulated", "RoCE packets arrived corrupted"},
    {kHardware, Signal::retries_exhausted,
     "req_transport_retries_exceeded max_retry_exceeded retry_exceeded_err",
     "retries ran out and a queue pair failed"},
    {kHardware, Signal::unready_exhausted, "req_rnr_retries_exceeded retry_rnr_exceeded_err",
     "a receiver stayed unready and a queue pair failed"},
    {kHardware, Signal::resent,
     "local_ack_timeout_err to_retransmits completer_retry_err tx_rdma_ack_timeout",
     "an acknowledgement was missing or late, so packets were sent again"},
    {kHardware, Signal::gap_reported,
     "packet_seq_err implied_nak_seq_err seq_err_naks_rcvd rcvd_seq_err req_rx_pkt_seq_err",
     "packets from this port were lost on the way"},
    {kHardware, Signal::gap_received, "out_of_sequence oos_drop_count out_of_seq_request",
     "packets for this port were lost or reordered"},
    {kHardware, Signal::recovery, "duplicate_request dup_req", "packets arrived twice"},
    {kHardware, Signal::recovery,
     "roce_adp_retrans roce_adp_retrans_to roce_slow_restart roce_slow_restart_cnps roce_slow_restart_trans",
     "loss recovery ran"},
    {kHardware, Signal::dropped,
     "rx_roce_discards tx_roce_discards ip4InDiscards ip6InDiscards send_err rx_drops",
     "packets dropped in the NIC"},
    {kHardware, Signal::work_error,
     "rnr_nak_retry_err out_of_buffer rnr_naks_rcvd rx_out_of_buffer rcvd_rnr_err send_rnr_err "
     "req_rx_rnr_retry_err",
     "the receiving program had posted no buffer"},
    {kHardware, Signal::work_error,
     "req_remote_access_errors resp_remote_access_errors req_remote_invalid_request resp_local_length_error "
     "rdma_read_wr_err rdma_write_wr_err",
     "work requests failed on their key, address or length"},
    {kHardware, Signal::other, "req_cqe_error resp_cqe_error",
     "work requests ended in error, flushed ones included"},
    {kHardware, Signal::other, "req_cqe_flush_error resp_cqe_flush_error",
     "queued work was flushed, as at teardown"},
    {kHardware, Signal::congestion,
     "np_ecn_marked_roce_packets rx_ecn_marked_pkts RxECNMrkd rx_rdma_ecn_pkts",
     "a switch marked packets as congested"},
    {kHardware, Signal::congestion, "np_cnp_sent tx_cnp_pkts cnpSent tx_rdma_cnp_pkts",
     "it told senders to slow down"},
    {kHardware, Signal::congestion, "rp_cnp_handled rx_cnp_pkts cnpHandled rx_rdma_cnp_pkts",
     "it was told to slow down"},
    {kHardware, Signal::notice_ignored, "rp_cnp_ignored cnpIgnored", "congestion notices had no effect"},

    {kEthtool, Signal::priority_bytes_sent, "tx_prio#_bytes", "sent on this priority"},
    {kEthtool, Signal::priority_bytes_received, "rx_prio#_bytes", "received on this priority"},
    {kEthtool, Signal::link_down, "link_down_events_phy", "the link went down"},
    {kEthtool, Signal::link_error, "rx_crc_errors_phy rx_symbol_err_phy", "errors on the wire"},
    {kEthtool, Signal::other, "rx_corrected_bits_phy", "FEC corrected them, which is normal"},
    {kEthtool, Signal::dropped,
     "rx_prio#_discards rx_prio#_buf_discard rx_prio#_cong_discard rx_discards_phy",
     "packets dropped in the NIC for lack of room"},
    {kEthtool, Signal::paused,
     "rx_prio#_pause rx_global_pause rx_pfc_ena_frames_pri# rx_priority_#_xoff.nic frames_rx_pri_#",
     "the switch paused this port"},
    {kEthtool, Signal::paused_usec,
     "rx_prio#_pause_duration rx_global_pause_duration pfc_pri#_rx_duration_us rx_pripause_#_1us_count",
     "time for which the switch paused this port"},
    {kEthtool, Signal::pausing, "tx_prio#_pause tx_global_pause", "this port paused the switch"},
    {kEthtool, Signal::pausing_usec, "tx_prio#_pause_duration tx_global_pause_duration",
     "time for which this port paused the switch"},
    {kEthtool, Signal::pause_storm, "tx_pause_storm_warning_events tx_pause_storm_error_events",
     "this port paused the switch without a break"},
    {kEthtool, Signal::gauge, "outbound_pci_stalled_rd outbound_pci_stalled_wr", ""},
});

std::string_view unit_by_name(std::string_view name) {
  if (contains(name, "bytes") || contains(name, "Octets")) return "bytes";
  if (contains(name, "packets") || contains(name, "pkts") || contains(name, "Pkts")) return "packets";
  return "events";
}

const NameMap<CounterInfo>& counters_of(CounterSource source) {
  static const auto kBySource = [] {
    std::array<NameMap<CounterInfo>, 3> tables;
    for (const CounterFamily& family : kCounterFamilies) {
      NameMap<CounterInfo>& table = tables[static_cast<size_t>(family.source)];
      for (const std::string_view name : split_words(family.names)) {
        CounterInfo info{family.signal, family.meaning, unit_by_name(name), 1, family.saturating_bits};
        if (family.signal == Signal::paused_usec || family.signal == Signal::pausing_usec) info.unit = "usec";
        if (name.ends_with("_data")) {  // in words of four bytes
          info.unit = "bytes";
          info.scale = 4;
        }
        if (!contains(name, "#")) table.emplace(name, info);
        for (int priority = 0; priority < 8 && contains(name, "#"); ++priority) {
          info.priority = priority;
          table.emplace(replace_all(name, "#", std::to_string(priority)), info);
        }
      }
    }
    return tables;
  }();
  return kBySource[static_cast<size_t>(source)];
}

}  // namespace

CounterInfo describe_counter(CounterSource source, std::string_view name) {
  if (const CounterInfo* known = lookup(counters_of(source), name)) return *known;
  const bool level = name.starts_with("active_") || name.starts_with("watermark_") || name == "lifespan";
  return {.signal = level ? Signal::gauge : Signal::other, .unit = unit_by_name(name)};
}

bool is_trouble(Signal signal) { return signal >= Signal::link_down; }

}  // namespace railcheck
