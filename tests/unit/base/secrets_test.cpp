#include "base/secrets.h"

#include <gtest/gtest.h>

#include "base/text.h"

namespace railcheck {
namespace {

TEST(Secrets, AreHiddenInEveryForm) {
  for (const std::string_view text : {
           "http://root:hunter2@etcd:2379",
           "redis://:hunter2@a/0",
           "http://root:a hunter2@etcd:2379",
           "http://root:a?hunter2@etcd:2379",
           "root:hunter2@etcd:2379",
           "GET https://s3/b?X-Amz-Signature=hunter2&a=b failed",
           "https://a/b?mail=a@b&s=hunter2",
           "HF_TOKEN=hunter2 vllm serve",
           "HF_TOKEN='a hunter2'",
           "'HF_TOKEN=a hunter2'",
           "AWS_ACCESS_KEY_ID = hunter2",
           "PGPASSWORD=hunter2",
           "--api-key hunter2",
           "--api-key first hunter2 --port 1",
           "--api_key=hunter2",
           "['vllm', '--hf-token', 'hunter2']",
           R"([\"--api-key\",\"hunter2\"])",
           "{'api_key': ['a]', 'hunter2']}",
           R"({"clientSecret":"a\"hunter2"})",
           R"({\"token\": \"a hunter2\"})",
           "Namespace(api_key='hunter2', port=1)",
           "env['HF_TOKEN'] = 'hunter2'",
           "('HF_TOKEN', 'hunter2')",
           R"({"name": "HF_TOKEN", "value": "hunter2"})",
           "{Name:HF_TOKEN,Value:hunter2,}",
           "password: hunter2",
           "API key: hunter2",
           "Authorization: Basic hunter2",
           "-H 'Authorization: Bearer hunter2'",
           "X-Api-Key: hunter2",
           "Cookie: a=b; session=hunter2",
           "with Bearer hunter2",
           "sshpass -p hunter2 ssh",
           "docker login -u me -p hunter2 a",
           "['helm', 'registry', 'login', '-p', 'hunter2']",
           "/usr/bin/mysql -h a -phunter2",
           "mysql -p'a hunter2'",
           "redis-cli -p 6379 -a hunter2 ping",
           "ipmitool -U a -P hunter2",
           "Incorrect API key provided: hunter2",
           "the password is: hunter2",
           "S3_SK=hunter2",
           "curl -u me:hunter2 a",
           "setenv HF_TOKEN hunter2",
           "NCCL INFO NCCL_AUTH_TOKEN set by environment to hunter2",
           "bad hf_Abhunter2",
           "ghp_hunter2hunter2hunter2",
           "eyJhbGciOiJIUzI1NiJ9.hunter2.hunter2",
           "-----BEGIN RSA PRIVATE KEY----- hunter2",
       }) {
    const std::string filtered = without_secrets(text);
    EXPECT_FALSE(contains(filtered, "hunter2")) << filtered;
    EXPECT_EQ(without_secrets(filtered), filtered);
  }
}

TEST(Secrets, LeaveTheRestOfTheLine) {
  EXPECT_EQ(without_secrets("Command '['vllm','--api-key','k','--port','1']' failed: NCCL error"),
            "Command '['vllm','--api-key','...','--port','1']' failed: NCCL error");
  EXPECT_EQ(without_secrets("HF_TOKEN=k NCCL_IB_TC=106 http://u:p@a/b"),
            "HF_TOKEN=... NCCL_IB_TC=106 http://...@a/b");
}

TEST(Secrets, LookAlikesStay) {
  for (const std::string_view text : {
           "max_num_batched_tokens=8192 NUM_MAX_DISPATCH_TOKENS=128 eos_token='</s>' token_id=12",
           "--tokenizer meta/llama --tokenizer-mode=auto --max-tokens 5 --api-key --port 1",
           "NCCL_IB_PKEY=0x8001 rkey=0x1a2b lkey 0x3 P_Key: ffff key=7",
           "{'api_key': None, 'hf_token': None, 'hf_overrides': {}}",
           "wait timeout after 600000ms, keys: /default_pg/0",
           "Permission denied (publickey,password).",
           "secret-llm-0: not reached; sk-decode-0 in hf_hub_download at credentials.py:45",
           "tcp://10.0.0.1:29500 docker://vllm:v1@sha256:0a1b ops@gpu-1 mlx5_0:1,mlx5_1:1",
           "docker run -u 1000:1000",
           "docker login a && docker run -p 80:80; srun -w login -p gpu; redis-cli -p 6379",
           "the port is: down; sk_buff=a1; memory used: much",
       }) {
    EXPECT_EQ(without_secrets(text), text);
  }
}

}  // namespace
}  // namespace railcheck
