#include "target/verbs/api.h"

namespace railcheck {

Result<VerbsApi> VerbsApi::bind(const Library& library) {
  VerbsApi api{};
  TRY(library.require("ibv_get_device_list", api.get_device_list));
  TRY(library.require("ibv_free_device_list", api.free_device_list));
  TRY(library.require("ibv_open_device", api.open_device));
  TRY(library.require("ibv_close_device", api.close_device));
  TRY(library.require("ibv_query_device", api.query_device));
  TRY(library.require("ibv_query_port", api.query_port));
  TRY(library.require("ibv_query_gid", api.query_gid));
  TRY(library.require("ibv_alloc_pd", api.alloc_pd));
  TRY(library.require("ibv_dealloc_pd", api.dealloc_pd));
  TRY(library.require("ibv_reg_mr", api.reg_mr));
  TRY(library.require("ibv_dereg_mr", api.dereg_mr));
  TRY(library.require("ibv_create_comp_channel", api.create_comp_channel));
  TRY(library.require("ibv_destroy_comp_channel", api.destroy_comp_channel));
  TRY(library.require("ibv_create_cq", api.create_cq));
  TRY(library.require("ibv_destroy_cq", api.destroy_cq));
  TRY(library.require("ibv_get_cq_event", api.get_cq_event));
  TRY(library.require("ibv_ack_cq_events", api.ack_cq_events));
  TRY(library.require("ibv_create_qp", api.create_qp));
  TRY(library.require("ibv_modify_qp", api.modify_qp));
  TRY(library.require("ibv_destroy_qp", api.destroy_qp));
  TRY(library.require("ibv_wc_status_str", api.wc_status_str));
  library.bind("ibv_reg_mr_iova2", api.reg_mr_iova2);
  library.bind("ibv_reg_dmabuf_mr", api.reg_dmabuf_mr);
  library.bind("_ibv_query_gid_table", api.query_gid_table);
  library.bind("ibv_query_port_speed", api.query_port_speed);
  return api;
}

}  // namespace railcheck
