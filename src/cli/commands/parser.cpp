#include "commands/parser.hpp"

#include "base/error.hpp"
#include "config/nsys_options.hpp"
#include "config/options.hpp"
#include "config/values.hpp"
#include "config/yaml.hpp"

namespace trainprof::commands {
namespace {

// Calls `take` with each value as it is parsed, so in the order of the command line.
CLI::Option* add_in_order(CLI::App& command, const std::string& names, bool is_switch,
                          const std::function<void(std::string)>& take) {
  CLI::Option* added = is_switch ? command.add_flag(names) : command.add_option(names);
  return added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->trigger_on_parse()
      ->each(take);
}

// The value is only collected: it is checked later, together with the job file's.
CLI::Option* add_run_option(CLI::App& command, const config::Option& option,
                            std::vector<config::Flag>& flags) {
  const auto take = [&](const std::string& value) { flags.push_back({&option, value}); };
  std::string names = "--" + option.name;
  for (const std::string& alias : option.aliases) {
    if (alias.find('_') == std::string::npos) {
      names += "," + alias;
    } else {
      add_in_order(command, alias, option.is_switch(), take)->group("");
    }
  }
  return add_in_order(command, names, option.is_switch(), take)
      ->description(option.help)
      ->type_name(option.value_name);
}

void declare_run(CLI::App& run, CLI::App& demo, Parser& parser) {
  run.prefix_command()->footer("The command comes last: trainprof run [OPTIONS] -- COMMAND...");
  demo.prefix_command();
  for (const config::Option& option : config::run_options()) {
    const auto add_to = [&](CLI::App& command) {
      CLI::Option* added = add_run_option(command, option, parser.flags)->group(option.group);
      if (option.is_switch()) added->type_name("[true|false]");
    };
    add_to(run);
    if (option.name == "output" || option.name == "session" || option.name == "force-overwrite")
      add_to(demo);
  }
  for (const config::NsysOption& option : config::nsys_options()) {
    if (option.harmless_value.empty()) continue;
    const std::string names =
        fmt::format("{}{}{}", option.flag, option.short_flag.empty() ? "" : ",", option.short_flag);
    add_in_order(run, names, false, [&](const std::string& value) {
      if (value != option.harmless_value) config::refuse_nsys_option(option.flag, value);
      parser.nsys_options.push_back(fmt::format("{}={}", option.flag, value));
    })->group("");
  }
}

CLI::Option* add_parsed(CLI::App& command, const std::string& flag, const char* value_name,
                        const char* help, const std::function<void(std::string_view)>& set) {
  const auto set_or_refuse = [=](const std::string& text) {
    config::in_context(flag, [&] { set(text); });
  };
  return command.add_option(flag)->description(help)->each(set_or_refuse)->type_name(value_name);
}

void declare_start(CLI::App& command, config::StartSettings& start) {
  CLI::Option* steps = add_parsed(
      command, "--steps", "N", "Capture this many whole steps",
      [&](auto text) { start.steps = config::parse_integer(text, 1, config::max_step); });
  add_parsed(command, "--duration", "TIME", "Capture for this long", [&](auto text) {
    start.duration = config::parse_seconds(text);
    if (start.duration == 0) config::refuse_value(text, "a time above 0");
  })->excludes(steps);
  add_parsed(command, "--ranks", "LIST", "Who captures, such as 0,4-7 (as the session was told)",
             [&](auto text) {
               start.ranks = config::parse_ranks(text);
               // An empty list would mean the session's choice here.
               if (start.ranks.empty()) start.ranks = {{0, config::max_ranks - 1}};
             });
  add_parsed(command, "--backend", "NAME", "native, torch or nsys (the session's)",
             [&](auto text) { start.backend = config::parse_named<config::Backend>(text); });
}

double parse_percent(std::string_view text) {
  if (text.ends_with('%')) text.remove_suffix(1);
  try {
    return text == "0" ? 0 : config::parse_amount(text);
  } catch (const base::Error&) {
    throw base::Error("\"{}\" is not a percentage; give one such as 5 or 2.5", text);
  }
}

// Lets another command take --config, and the options of `run` that are in `groups`.
void share_options(CLI::App& command, std::initializer_list<std::string_view> groups,
                   std::vector<config::Flag>& flags) {
  for (const config::Option& option : config::run_options()) {
    const bool is_file = option.name == "config";
    if (!is_file && std::ranges::count(groups, option.group) == 0) continue;
    CLI::Option* added = add_run_option(command, option, flags);
    if (is_file) {
      added->description("Take layout and model options from this job file");
    } else {
      added->group(option.group);
    }
  }
}

void declare_mfu(CLI::App& command, Measured& measured) {
  add_parsed(command, "--devices", "N", "How many devices trained", [&](auto text) {
    measured.devices = config::parse_integer(text, 1, 1 << 30);
  })->required();
  add_parsed(command, "--tokens", "N", "Tokens that they trained on, all together",
             [&](auto text) { measured.tokens = config::parse_amount(text); });
  add_parsed(command, "--seconds", "TIME", "How long that took", [&](auto text) {
    measured.seconds = config::parse_seconds(text);
    if (measured.seconds < 1e-9) config::refuse_value(text, "a time above 0");
  })->required();
}

void declare_topology(CLI::App& command, Invocation& call) {
  add_parsed(command, "--world-size", "N", "How many ranks the job has", [&](auto text) {
    call.world_size = config::parse_integer(text, 1, config::max_ranks);
  })->required();
  add_parsed(command, "--rank", "K", "Only this rank, with its groups",
             [&](auto text) { call.rank = config::parse_integer(text, 0, config::max_ranks - 1); });
}

}  // namespace

Parser::Parser() {
  app.set_version_flag("--version", "trainprof " TRAINPROF_VERSION);
  app.allow_extras()->require_subcommand(0, 1);

  const auto verb = [&](Verb which, const char* name, const char* help) {
    return app.add_subcommand(name, help)->allow_extras()->callback([this, which] {
      call.verb = which;
    });
  };
  const auto session_option = [&](CLI::App* command) {
    command->add_option("--session", call.session, "Which session, if you have more than one")
        ->type_name("NAME");
  };
  const auto json_flag = [&](CLI::App* command) {
    command->add_flag("--json", call.json, "Print one JSON document");
  };

  CLI::App* run = verb(Verb::run, "run", "Run a command and record its ranks");
  CLI::App* demo = verb(Verb::demo, "demo", "Record a small job that has one slow rank");
  declare_run(*run, *demo, *this);

  // Declared before `start`, so that the suggestion for "stat" is the harmless command.
  CLI::App* status = verb(Verb::status, "status", "Show a live session's ranks");
  session_option(status);
  json_flag(status);
  status->add_flag("--stacks", call.stacks, "Also show where each rank is, with its Python stack");

  session_option(verb(Verb::top, "top", "Watch a live session, and start and stop captures"));

  CLI::App* start = verb(Verb::start, "start", "Open a capture in a live session");
  session_option(start);
  declare_start(*start, call.start);

  CLI::App* stop = verb(Verb::stop, "stop", "End the capture on every rank, and wait for the disk");
  session_option(stop);
  stop->add_flag("--kill", call.kill, "End the job too");
  for (CLI::App* command : {status, stop})
    command->add_flag("--full", call.full, "List every rank and node, not one screen");

  CLI::App* sessions = verb(Verb::sessions, "sessions", "List your live sessions on this host");
  sessions->add_subcommand("list", "The same")->fallthrough();
  json_flag(sessions);

  const auto paths_argument = [&](CLI::App* command) {
    command->add_option("path", call.paths, "A run, a trace, or a folder of those")
        ->type_name("PATH");
  };
  CLI::App* report = verb(Verb::report, "report", "Summarise a run, traces or telemetry files");
  paths_argument(report);
  json_flag(report);
  report->add_option("--csv", call.csv, "Also write the table of ranks")->type_name("FILE");
  report->add_option("--html", call.html, "Also write the report as one page")->type_name("FILE");
  report->add_flag("--full", call.full, "Print every finding, rank and table, not one screen");
  report->add_flag("--samples", call.samples, "Print a run's timers and readings value by value");
  report->add_option("--select", call.select, "Narrow the cross-rank tree, as timers.forward.mean")
      ->type_name("KEYS")
      ->allow_extra_args(false);

  CLI::App* exporting =
      verb(Verb::export_file, "export", "Write one timeline of all ranks, or their sampled stacks");
  paths_argument(exporting);
  exporting
      ->add_option("-o,--output", call.output,
                   ".pftrace, .json, .json.gz or .sqlite; of stacks, .pprof or .folded")
      ->type_name("FILE");
  add_parsed(*exporting, "--ranks", "LIST", "Only these ranks, such as 0,4-7",
             [&](auto text) { call.ranks = config::parse_ranks(text); });
  add_parsed(*exporting, "--steps", "A-B[,C-D]", "Only these steps",
             [&](auto text) { call.steps = config::parse_recorded_steps(text); });

  CLI::App* diff = verb(Verb::diff, "diff", "Compare the step time of two runs, and explain it");
  diff->add_option("path", call.paths, "BEFORE and AFTER: each a run, a trace, or a folder")
      ->type_name("PATH");
  json_flag(diff);
  diff->add_option("--html", call.html, "Also write the comparison as one page")->type_name("FILE");
  add_parsed(*diff, "--fail-slower", "PERCENT",
             "Exit with 1 if AFTER is slower by more, failed, or cannot be compared",
             [&](auto text) { call.fail_slower = parse_percent(text); });

  for (CLI::App* command : {report, exporting, diff}) {
    add_parsed(*command, "--attempt", "N", "Only this attempt of a job that restarted, from 1",
               [&](auto text) { call.attempt = config::parse_integer(text, 1, 1 << 30); });
    share_options(*command, {config::layout_group, config::model_group}, flags);
  }

  CLI::App* mfu = verb(Verb::mfu, "mfu", "Work out model FLOPs utilisation from a rate of tokens");
  declare_mfu(*mfu, call.measured);
  json_flag(mfu);
  share_options(*mfu, {config::model_group}, flags);

  CLI::App* topology =
      verb(Verb::topology, "topology", "Show a parallel layout as a grid of ranks");
  declare_topology(*topology, call);
  json_flag(topology);
  share_options(*topology, {config::layout_group}, flags);

  json_flag(
      verb(Verb::doctor, "doctor", "Say what works on this machine, and how to mend the rest"));

  verb(Verb::print_text, "schema", "Print the JSON schema of job files, for editors")
      ->parse_complete_callback([this] { call.text = config::job_schema(); });
}

}  // namespace trainprof::commands
