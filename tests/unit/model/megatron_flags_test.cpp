#include "model/megatron_flags.hpp"

#include <doctest/doctest.h>

#include <iterator>
#include <random>
#include <sstream>

#include "model/megatron_model.hpp"

using namespace trainprof::model;

namespace {

std::optional<std::string> kept(const std::string& line) {
  std::istringstream stream(line);
  return megatron_flags(std::vector(std::istream_iterator<std::string>(stream), {}));
}

KeyValues flags(const std::string& line) {
  return KeyValues(kept("--pipeline-model-parallel-size 2 " + line).value());
}

}  // namespace

TEST_CASE("only listed flags and plain values of a command line are kept") {
  CHECK(kept("x.py --token abc --tensor-model-parallel-size=2 --bf16 abc --num-layers abc") ==
        "bf16 num-layers tensor-model-parallel-size=2");
  CHECK(!kept("x.py --num-layers 12 --bf16"));
}

TEST_CASE("virtual stages follow from each of Megatron's three flags") {
  CHECK(megatron_layout(flags("--num-virtual-stages-per-pipeline-rank 3"))->vpp == 3);
  CHECK(megatron_layout(flags("--num-layers 16 --num-layers-per-virtual-pipeline-stage 2"))->vpp ==
        4);
  CHECK(megatron_layout(flags("--pipeline-model-parallel-layout Et*3|(tt|)*4,m|L"))->vpp == 3);
}

TEST_CASE("what the flags do not settle is unknown") {
  CHECK(!megatron_layout(flags("--tensor-parallel-num-weight-shards 2")));
  CHECK(!megatron_layout(flags("--context-parallel-size $CP")));
  const std::string batch = "--seq-length 8 --micro-batch-size 2 ";
  CHECK(megatron_tokens_per_step(flags(batch), 4) == 64);
  CHECK(!megatron_tokens_per_step(flags(batch), std::nullopt));
  CHECK(!megatron_tokens_per_step(flags(batch + "--rampup-batch-size 2 2 100"), 4));
  CHECK(!megatron_model(flags("--num-layers 2 --hidden-size 8 --num-attention-heads 2 "
                              "--hybrid-override-pattern M*"))
             .params);
}

TEST_CASE("published models have their published sizes") {
  const std::string modern =
      "--swiglu --disable-bias-linear --normalization RMSNorm --position-embedding-type rope "
      "--untie-embeddings-and-output-weights ";
  CHECK(megatron_model(flags(modern + "--num-layers 32 --hidden-size 4096 --ffn-hidden-size 14336 "
                                      "--num-attention-heads 32 --group-query-attention "
                                      "--num-query-groups 8 --vocab-size 128256"))
            .params == 8'030'261'248);  // Llama 3 8B
  const MegatronModel deepseek =
      megatron_model(flags(
          modern + "--num-layers 61 --hidden-size 7168 --ffn-hidden-size 18432 --vocab-size 129280 "
                   "--num-attention-heads 128 --multi-latent-attention --q-lora-rank 1536 "
                   "--kv-lora-rank 512 --qk-layernorm --num-experts 256 --moe-router-topk 8 "
                   "--moe-layer-freq [0]*3+[1]*58 --moe-ffn-hidden-size 2048 "
                   "--moe-shared-expert-intermediate-size 2048"));  // V3: 671B, 37B active
  CHECK(static_cast<int>(deepseek.params.value() / 1e9) == 671);
  CHECK(static_cast<int>(deepseek.active_params.value() / 1e9) == 37);
}

TEST_CASE("a repeated group counts as its letters written out") {
  std::mt19937 random(7);
  for (int round = 0; round < 200; ++round) {
    std::string pattern = "t";
    int count = 1;
    for (int depth = 0; depth < 5; ++depth) {
      const auto times = static_cast<int>(random() % 5);
      pattern.insert(0, "(").append("|t)*").append(std::to_string(times)).append("Et*2");
      count = (count + 1) * times + 2;
    }
    CHECK(count_in_pattern(pattern, 't') == count);
  }
  for (const char* malformed : {"(t", "t)", "t*", "((t*60000)*60000)*60000"})
    CHECK(!count_in_pattern(malformed, 't'));
}
