#include <gtest/gtest.h>

#include "parsers/capture.h"

namespace railcheck::parsers {
namespace {

std::string_view logged_symptom(std::string_view line) {
  const LibraryLog log = parse_capture(line).log;
  return log.events.empty() ? "" : log.events.front().symptom->id;
}

TEST(LibraryLog, NamesTheSymptomInEachLibrarysWords) {
  const std::vector<std::pair<std::string_view, std::string_view>> lines{
      {"a:1:2 [0] net_ib.cc:9 NCCL WARN NET/IB : Got completion with error 12, opcode 0, len 0",
       "log.retry-exceeded"},
      {"a:1:2 [0] net_ib.cc:9 NCCL WARN NET/IB: Got completion from peer 192.0.2.9<1> with status=4 opcode=0",
       "log.protection"},
      {"a:1:2 [0] x.cc:9 NCCL WARN NET/IB: Got completion with status=IBV_WC_RNR_RETRY_EXC_ERR(13)",
       "log.receiver-not-ready"},
      {"a:1:2 [0] x.cc:9 NCCL WARN Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory",
       "log.pinned-memory"},
      {"a:1:2 [0] x.cc:9 NCCL WARN Call to ibv_reg_mr failed with error Bad address", "log.gpu-registration"},
      {"a:1:2 [0] x.cc:9 NCCL WARN socketPollConnect: connect to 192.0.2.9<1> returned Connection refused",
       "log.tcp-connect"},
      {"a:1:2 [0] x.cc:9 NCCL WARN connect returned Connection refused, retrying (1/34)", "log.warning"},
      {"[1.5] [a:7  :0] ib_mlx5_log.c:1 UCX  ERROR Transport retry count exceeded on mlx5_2:1/RoCE",
       "log.retry-exceeded"},
      {"[1.5] [a:7  :0] ucp_context.c:1 UCX  WARN  network device 'mlx5_9:1' is not available, please use "
       "one",
       "log.ucx-selection"},
      {"/src/nvshmem/ibgda.cpp:22: NULL value Unable to create ah.", "log.queue-pair"},
      {"/src/nvshmem/init.cu:98: non-zero status: 7 team setup failed", "log.error"},
      {"RuntimeError: Remote NIXL agent engine ID mismatch. Expected a, received b.", "log.side-channel"},
  };
  for (const auto& [line, symptom] : lines) EXPECT_EQ(logged_symptom(line), symptom) << line;
}

TEST(NcclLog, TellsTheRoutesAndWhetherTheyAreDirect) {
  const NcclTransport transport =
      read_nccl_process_log(
          "a:1:2 [0] NCCL INFO Using network AWS Libfabric\n"
          "a:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM\n"
          "a:1:2 [0] NCCL INFO Channel 01 : 0[0] -> 2[2] via direct shared memory\n"
          "a:1:2 [0] NCCL INFO Channel 02/0 : 8[0] -> 0[0] [receive] via NET/AWS Libfabric/0/GDRDMA\n"
          "a:1:2 [0] NCCL INFO Channel 02/0 : 0[0] -> 8[0] [send] via NET/AWS Libfabric/0\n"
          "a:1:2 [0] NCCL INFO Loaded via dlopen\n"
          "a:1:2 [0] NCCL INFO Connected NVLS tree\n")
          .transport;
  EXPECT_EQ(transport.network, "AWS Libfabric");
  EXPECT_EQ(transport.routes, (Strings{"P2P", "SHM", "NET", "NVLS"}));
  EXPECT_EQ(transport.network_connections, 2);
  EXPECT_EQ(transport.gpudirect_connections, 1);
}

TEST(NcclLog, GivesTheFirstWarning) {
  EXPECT_EQ(read_nccl_process_log(
                "a NCCL INFO fine\n\na:1 init.cc:9 NCCL WARN Duplicate GPU detected\nb NCCL WARN later\n")
                .first_warning,
            "Duplicate GPU detected");
  EXPECT_EQ(read_nccl_process_log("a NCCL INFO fine\n").first_warning, "");
}

TEST(LibraryLog, CommonWordsAloneAreNotItsBusiness) {
  for (const std::string_view text :
       {"the GPU may run out of memory", "curl: (7) Connection refused", "Couldn't connect to the database",
        "Port 1: State: fine", "GPU0 GPU1 are hot", "the write BW Test was slow", "Failed status update (12)",
        "{\"start\": 1, \"gpu\": 2}", "1024 256 float sum", "# RNR retry count", "Test timeout set to 300"}) {
    EXPECT_FALSE(parse_capture(text).recognised()) << text;
  }
}

TEST(LibraryLog, GathersHostsDevicesAndPeers) {
  const LibraryLog log =
      parse_capture(
          "loading\n"
          "12:00:01 3: gpu-7:10:11 [3] a.cc:1 NCCL WARN Got completion from peer 192.0.2.1<9> with status=12 "
          "hca mlx5_4\n"
          "[1.5] [gpu-8:20  :0]  b.c:1  UCX  ERROR Transport retry count exceeded on mlx5_5:1/RoCE\n")
          .log;
  ASSERT_EQ(log.events.size(), 1);
  EXPECT_EQ(log.events[0].line, 2);
  EXPECT_EQ(log.events[0].count, 2);
  EXPECT_EQ(log.events[0].hosts, (Strings{"gpu-7", "gpu-8"}));
  EXPECT_EQ(log.events[0].devices, (Strings{"mlx5_4", "mlx5_5"}));
  EXPECT_EQ(log.events[0].peers, Strings{"192.0.2.1"});
}

TEST(LibraryLog, AChannelLineThatWasCutIntoShowsNothing) {
  std::string text;
  for (const char* route : {"NET/IB/0/GDRDMA", "NET/IB/1(2)", "NET/IB/1/Shared", "NET/IB/1/GDLoading",
                            "NET/IB/1Loading", "NET/Socket/0", "P2P/IPC"}) {
    text += fmt::format("a:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 8[0] [send] via {}\n", route);
  }
  const LibraryLog log = parse_capture(text).log;
  EXPECT_EQ(log.net_channels, 6);
  EXPECT_EQ(log.gdr_channels, 1);
  EXPECT_EQ(log.garbled_channels, 2);
  EXPECT_EQ(log.socket_channels, 1);
}

constexpr std::string_view kMatrix =
    R"(	GPU0	GPU1	NIC0	CPU Affinity	NUMA Affinity	GPU NUMA ID
GPU0	 X 	NV4	PIX	0-15	0		N/A
GPU1	NV4	 X 	SOC	16-31	1		N/A
NIC0	PIX	SOC	 X
NIC Legend:
  NIC0: ibp3s0
)";

TEST(Inventory, ReadsNvidiaSmisMatrixWithItsLegend) {
  const LinkMatrix matrix = *parse_capture(kMatrix).inventories.at(0).matrix;
  ASSERT_TRUE(matrix.complete());
  EXPECT_EQ(matrix.rows[1].links, (Strings{"NV4", "X", "SYS"}));
  EXPECT_EQ(matrix.rows[1].numa_node, 1);
  EXPECT_EQ(matrix.rows[2].name, "ibp3s0");
  EXPECT_FALSE(parse_capture(kMatrix.substr(0, kMatrix.find("SOC"))).inventories.at(0).matrix->complete());
  EXPECT_EQ(parse_capture(fmt::format("{0}{0}", kMatrix)).inventories.size(), 2);
}

TEST(Inventory, ListsGpusOnlyWithTheirLinks) {
  const Capture capture = parse_capture(
      "GPU 0: NVIDIA H200 (UUID: GPU-a)\nGPU 1: NVIDIA H200 (UUID: GPU-b)\n"
      "GPU 0: NVIDIA H200 (UUID: GPU-a)\n\t Link 0: 26.562 GB/s\n\t Link 1: <inactive>\n");
  const std::vector<NvlinkStatus>& gpus = capture.inventories.at(0).nvlinks;
  ASSERT_EQ(gpus.size(), 1);
  EXPECT_EQ(gpus[0].model, "NVIDIA H200");
  EXPECT_EQ(gpus[0].links.at(0).gbs, 26.562);
  EXPECT_FALSE(gpus[0].links.at(1).gbs);
}

TEST(Inventory, KeepsApartTheHostsThatPdshMixes) {
  const Capture capture = parse_capture(
      "a: CA 'mlx5_0'\nb: CA 'mlx5_0'\na: \tPort 1:\nb: \tPort 1:\nb: \t\tState: Initializing\na: \t\tState: "
      "Active\n"
      "a: \t\tPhysical state: LinkUp\na: \t\tRate: 400\na: \t\tLink layer: InfiniBand\nb: \t\tLink layer: "
      "InfiniBand\n");
  ASSERT_EQ(capture.inventories.size(), 2);
  EXPECT_EQ(capture.inventories[0].ports.at(0).state, "active");
  EXPECT_EQ(capture.inventories[0].ports.at(0).rate_gbps, 400);
  EXPECT_EQ(capture.inventories[1].label, "b");
  EXPECT_EQ(capture.inventories[1].ports.at(0).state, "init");
}

TEST(Inventory, AGarbledLinkIsNotAnInactiveOne) {
  const Capture capture =
      parse_capture("GPU 0: NVIDIA H200 (UUID: GPU-a)\nLink 0: nan GB/s\nLink 1: 26.562 GB/s\n");
  const std::vector<NvlinkLine>& links = capture.inventories.at(0).nvlinks.at(0).links;
  ASSERT_EQ(links.size(), 1);
  EXPECT_EQ(links[0].index, 1);
}

TEST(PodEvents, OnePodsStartDoesNotClearAnother) {
  const std::string pending = "0/4 nodes are available: 4 Insufficient rdma/ib.";
  const std::string placed = "Successfully assigned llm/b to gpu-1";
  const std::vector<std::function<std::string(char, const std::string&)>> forms{
      [](char pod, const std::string& event) {
        return fmt::format("1m Normal Event Pod/{} {}\n", pod, event);
      },
      [](char pod, const std::string& event) {
        return fmt::format("Name: {}\nNamespace: llm\nVolumes:\n  Name: config\nEvents:\n  {}\n", pod, event);
      },
      [](char pod, const std::string& event) {
        return fmt::format("  involvedObject:\n    name: {}\n  message: '{}'\n  metadata:\n    name: e.1\n",
                           pod, event);
      },
      [](char pod, const std::string& event) {
        return fmt::format("\"involvedObject\": {{\n\"name\": \"{}\"\n}},\n\"message\": \"{}\",\n", pod,
                           event);
      }};
  for (const auto& form : forms) {
    const std::string text = form('b', placed) + form('a', pending) + form('c', placed);
    const std::vector<PodEvents> pods = parse_capture(text).pods;
    ASSERT_EQ(pods.size(), 1) << text;
    EXPECT_EQ(pods[0].pod, "a") << text;
    EXPECT_FALSE(pods[0].started) << text;
  }
}

TEST(PodEvents, BeingAssignedDoesNotClearARefusedDevice) {
  const std::string text =
      "1m Warning UnexpectedAdmissionError pod/a Allocate failed: cannot allocate unhealthy devices rdma/ib\n"
      "1m Normal Scheduled pod/a Successfully assigned llm/a to gpu-1\n";
  EXPECT_FALSE(parse_capture(text).pods.at(0).started);
  EXPECT_TRUE(parse_capture(text + "1m Normal Started pod/a Started container main\n").pods.at(0).started);
}

TEST(PodEvents, KeepsTheSchedulersLatestWord) {
  const PodEvents events =
      parse_capture(
          "Name:         decode-0\n  Warning  FailedScheduling  9m  default-scheduler  0/4 nodes are "
          "available: 4 Insufficient cpu.\n"
          "  Warning  FailedScheduling  1m  default-scheduler  0/4 nodes are available: 1 Insufficient cpu, "
          "3 Insufficient "
          "nvidia.com/roce_hca_0. no new claims to deallocate, preemption: 0/4 nodes are available: 4 No "
          "preemption victims found.\n")
          .pods.at(0);
  EXPECT_EQ(events.pod, "decode-0");
  EXPECT_TRUE(events.message.ends_with("roce_hca_0.")) << events.message;
  EXPECT_EQ(events.nodes, 4);
  ASSERT_EQ(events.shortages.size(), 2);
  EXPECT_EQ(events.shortages[1].resource, "nvidia.com/roce_hca_0");
  EXPECT_EQ(events.shortages[1].nodes, 3);
  EXPECT_TRUE(is_rdma_resource("rdma/ib"));
  EXPECT_FALSE(is_rdma_resource("nvidia.com/gpu"));
}

}  // namespace
}  // namespace railcheck::parsers
