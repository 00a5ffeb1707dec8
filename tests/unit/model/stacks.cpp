#include "model/awaited_samples.hpp"
#include "model/line_finder.hpp"
#include "support.hpp"

using namespace trainprof;

namespace {

const std::string library = "/env/lib/python3.12/";
const std::string packages = library + "site-packages/";

model::StackId stack_in(model::StackTable& stacks, const std::vector<std::string>& files) {
  model::Stack stack;
  for (const std::string& file : files) stack.push_back({file, 1, "f"});
  return stacks.add(stack);
}

}  // namespace

TEST_CASE("a stack's line is the innermost of the user's, or else of a package") {
  model::StackTable stacks;
  model::LineFinder finder(stacks);
  const auto line = [&](const std::vector<std::string>& files) {
    return std::string(model::short_path(stacks.frame(finder.find(stack_in(stacks, files))).file));
  };
  const std::string torch = packages + "torch/nn/module.py";
  CHECK(line({"/a/train.py", torch, "/a/net/__init__.py", torch, "<string>"}) == "net/__init__.py");
  CHECK(line({"/a/train.py", "/tmp/torchinductor_x/ab/c.py"}) == "train.py");
  CHECK(line({"/env/bin/fit", packages + "fit/cli.py", torch, library + "re.py"}) == "fit/cli.py");
  CHECK(line({"/usr/lib/python3/dist-packages/torch/a.py", library + "re.py"}) == "torch/a.py");
  CHECK(line({"<frozen runpy>", library + "json/tool.py", "<frozen abc>"}) == "json/tool.py");
  CHECK(line({"<string>", torch}) == "<string>");
  CHECK(line({"/a/bin/train.py", torch}) == "train.py");
}

TEST_CASE("a waiting rank's time goes to those that it waits for, and to no others") {
  using enum model::ThreadState;
  using model::ThreadRole;
  model::StackTable stacks;
  model::AwaitedSamples awaited(stacks);
  const auto thread = stack_in(stacks, {library + "threading.py", "/a/upload.py"});
  const auto holders = [&](const std::vector<std::string>& files, model::ThreadState state) {
    const std::vector<model::StackSample> moment{
        {.stack = stack_in(stacks, files), .state = state},
        {.stack = thread, .role = ThreadRole::thread, .state = running, .is_awaited = true},
        {.stack = stack_in(stacks, {"/a/hook.py"}), .role = ThreadRole::thread, .state = blocked},
        {.stack = thread, .role = ThreadRole::loader_worker, .state = waiting_for_disk},
        {.stack = thread, .role = ThreadRole::loader_worker, .state = waiting_for_gil}};
    const auto found = awaited.find(moment);
    return std::vector(found.begin(), found.end());
  };
  using Indices = std::vector<std::size_t>;
  const std::string loader = packages + "torch/utils/data/dataloader.py";
  const std::string queue = library + "multiprocessing/connection.py";
  CHECK(holders({"/a/train.py", loader, queue}, blocked) == Indices{3});
  CHECK(holders({"/a/train.py", loader, queue}, running) == Indices{0});
  CHECK(holders({"/a/train.py", loader, "/a/dataset.py", library + "threading.py"}, blocked) ==
        Indices{1});
  CHECK(holders({"/a/train.py", queue}, blocked) == Indices{0});
  CHECK(holders({"/a/train.py", library + "subprocess.py", library + "selectors.py"}, blocked) ==
        Indices{0});
  CHECK(holders({"/a/train.py", loader, "/a/dataset.py"}, blocked) == Indices{0});
  CHECK(holders({"/a/train.py"}, waiting_for_gil) == Indices{1});
  CHECK(holders({"/a/train.py", packages + "torch/autograd/graph.py"}, blocked) == Indices{2});
}
