#include "session/secrets.hpp"

#include <doctest/doctest.h>

using trainprof::session::mask_secrets;
using Words = std::vector<std::string>;

TEST_CASE("secret values are masked in each way that people pass them") {
  CHECK(mask_secrets({"--hf-token", "a b", "--apiKey=a b", "HF_TOKEN=a", "wandb.api_key=a"}) ==
        Words{"--hf-token", "***", "--apiKey=***", "HF_TOKEN=***", "wandb.api_key=***"});
  CHECK(mask_secrets({"s3://user:pw@bucket/a@b", "https://host/x?token=a&b=1"}) ==
        Words{"s3://***@bucket/a@b", "https://host/x?token=***&b=1"});
  CHECK(mask_secrets({"export PASSWORD='a b'; train --secret c --lr 1"}) ==
        Words{"export PASSWORD=***; train --secret *** --lr 1"});
  CHECK(mask_secrets({R"({"api_key": "a", "lr": 1})", "Authorization: Bearer abc"}) ==
        Words{R"({"api_key": ***, "lr": 1})", "Authorization: Bearer ***"});
  CHECK(mask_secrets({"hf_" + std::string(30, 'x')}) == Words{"***"});
}

TEST_CASE("a tokenizer's tokens and a data set's keys are no secrets, but their look-alikes are") {
  const Words command{"--eos-token",
                      "</s>",
                      "--pad_token=<pad>",
                      "tokenizer.bos_token=<s>",
                      "--num-experts-per-token",
                      "2",
                      "--input-key",
                      "text"};
  CHECK(mask_secrets(command) == command);
  CHECK(mask_secrets({"--backend-token=a", "--developer-token=a", "--videos-token=a"}) ==
        Words{"--backend-token=***", "--developer-token=***", "--videos-token=***"});
}

TEST_CASE("ordinary training arguments are left as they are") {
  const Words command{"train.py",   "--tokenizer", "gpt2",  "--max-tokens=8",
                      "--use-auth", "--lr",        "[1,2]", "hf_trainer_with_long_name.py",
                      "",           "token"};
  CHECK(mask_secrets(command) == command);
}
