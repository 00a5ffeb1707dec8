#include "cli/arguments.hpp"

#include "base/error.hpp"
#include "support.hpp"

using namespace trainprof;
using cli::parse_arguments;
using Words = std::vector<std::string>;

namespace {

std::string refusal(const Words& words) {
  try {
    parse_arguments(words);
  } catch (const base::Error& error) {
    return error.what();
  }
  return "accepted";
}

}  // namespace

TEST_CASE("the command is never parsed, with or without the two dashes") {
  const Words command{"train", "[a,b]", "--session", "", "--", "-h", "\u2013x"};
  for (Words words : {Words{"run", "-o", "x", "--"}, Words{"run", "-o", "x"}}) {
    words.insert(words.end(), command.begin(), command.end());
    CHECK(parse_arguments(words).settings.command == command);
  }
}

TEST_CASE("values follow a space or an equals sign, and arrive whole") {
  for (const Words& option : {Words{"-o", "[a,b]"}, Words{"-o[a,b]"}, Words{"--output=[a,b]"},
                              Words{"--output", "[a,b]"}}) {
    Words words{"run"};
    words.insert(words.end(), option.begin(), option.end());
    CHECK(parse_arguments(words).settings.output == "[a,b]");
  }
}

TEST_CASE("a switch takes true or false, but not the command") {
  CHECK_FALSE(
      parse_arguments({"run", "--force-overwrite", "False", "bash"}).settings.force_overwrite);
  CHECK(parse_arguments({"run", "--force-overwrite", "true", "bash"}).settings.command ==
        Words{"bash"});
  CHECK(parse_arguments({"run", "-f", "bash"}).settings.force_overwrite);
  CHECK(parse_arguments({"run", "-f", "true"}).settings.command == Words{"true"});
}

TEST_CASE("a pasted dash is named, with the option as it should be") {
  const std::string message = refusal({"run", "\u2013-session-new=x", "true"});
  CHECK(test::contains(message, "en dash"));
  CHECK(message.ends_with(": --session-new"));
  CHECK(test::contains(refusal({"stop", "\u2014kill"}), "em dash"));
}

TEST_CASE("a slip gets the nearest name") {
  CHECK(test::contains(refusal({"run", "--sesion", "x", "true"}), "did you mean \"--session\""));
  CHECK(test::contains(refusal({"run", "-session", "x", "true"}), "did you mean \"--session\""));
  CHECK(test::contains(refusal({"stop", "--kil"}), "did you mean \"--kill\""));
  CHECK(test::contains(refusal({"stat"}), "did you mean \"status\""));
}
