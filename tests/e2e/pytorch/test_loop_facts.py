"""What ranks report of their loaders, backward passes and garbage collection."""

import os

import pytest
from detected import TWO_RANKS, seen_by_ranks
from harness import WORKLOADS, torch_python
from pages import listed_facts


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    command = [torch_python(), *TWO_RANKS, WORKLOADS / "loop_facts.py"]
    return seen_by_ranks(tmp_path_factory.mktemp("loops"), *command)[0]


def values(facts, prefix, *names):
    return [facts.get(f"{prefix}.{name}") for name in names]


def test_the_loader_is_the_one_that_training_waits_for(loops):
    expected = {
        "restarted_workers": ["1", "0", "3"],
        "persistent_workers": ["1", "1", "1"],
        "new_loader_each_epoch": ["1", "1", "3"],
        "slow_validation": ["0", "0", "0"],
        "only_validation_has_a_loader": [None, None, None],
        "distillation": ["0", "0", "0"],
    }
    names = "workers", "persistent_workers", "worker_starts"
    assert {case: values(loops[case], "loader", *names) for case in expected} == expected
    restarted = loops["restarted_workers"]
    # Each of three workers sleeps for 0.02 s. The fact is rounded to a millisecond.
    assert 0.06 <= float(restarted["loader.worker_startup_seconds"]) <= restarted["result"] + 0.001
    assert float(loops["slow_validation"]["loader.worker_startup_seconds"]) == 0


def test_the_validation_loader_has_facts_of_its_own(loops):
    facts = loops["slow_validation"]
    # The third evaluation follows the last step.
    assert values(facts, "eval_loader", "workers", "worker_starts") == ["1", "2"]
    assert float(facts["eval_loader.wait_seconds"]) >= 0.04
    assert "eval_loader.workers" not in loops["distillation"]


def test_an_iterator_that_is_made_in_each_step_is_noticed(loops):
    expected = {
        "iterator_in_each_step": ["1", "0"],
        "workers_in_each_step": ["1", "4"],
        "restarted_workers": ["0", "3"],
    }
    names = "new_iterator_each_step", "worker_starts"
    assert {case: values(loops[case], "loader", *names) for case in expected} == expected


def test_compressed_gradients_and_a_fused_optimizer_are_noticed(loops):
    names = "step.compressed_gradients", "optimizer.fused"
    assert [loops["compressed_and_fused"][name] for name in names] == ["1", "1"]
    assert [loops["with_no_sync"][name] for name in names] == ["0", "0"]


def test_only_exchanges_that_no_sync_would_spare_are_counted(loops):
    expected = {
        "without_no_sync": ["3", "3"],
        "with_no_sync": ["3", "1"],
        "no_sync_around_backward_only": ["3", "3"],
        "static_graph": ["3", None],
        "sharded": ["3", None],
        "gan": ["2", "1"],
        "sharpness_aware": ["2", "1"],
        "penalty_and_recomputation": ["1", None],
    }
    names = "backward_passes", "gradient_syncs"
    assert {case: values(loops[case], "step", *names) for case in expected} == expected


def test_collections_and_cpus_are_as_the_script_set_them(loops):
    assert values(loops["automatic_collections"], "gc", "explicit_share", "frozen") == ["0.00", "0"]
    assert float(loops["explicit_collections"]["gc.explicit_share"]) > 0.5
    assert values(loops["pinned_and_frozen"], "gc", "frozen", "automatic") == ["1", "0"]
    assert loops["gan"]["gc.automatic"] == "1"
    assert loops["pinned_and_frozen"]["host.cpu_affinity"] == str(min(os.sched_getaffinity(0)))
    assert loops["pinned_and_frozen"]["host.usable_cpus"] == "1"
    assert 1 <= int(loops["gan"]["host.usable_cpus"]) <= len(os.sched_getaffinity(0))


def test_a_killed_rank_has_reported_its_latest_facts(trainprof):
    code = """if True:
        import os, torch
        model = torch.nn.Linear(4, 4)
        optimizer = torch.optim.SGD(model.parameters(), 0.001)
        loader = torch.utils.data.DataLoader(torch.ones(70, 4), num_workers=1)
        for epoch in range(4):
            for batch in loader:
                model(batch).sum().backward()
                optimizer.step()
        os.kill(os.getpid(), 9)
    """
    assert trainprof.run("--", torch_python(), "-c", code).returncode == 137
    facts = listed_facts(trainprof)
    assert (facts["loader.worker_starts"], facts["step.backward_passes"]) == ("3", "1")


def test_the_steps_that_wait_for_an_earlier_save_are_reported(trainprof):
    code = """if True:
        import io, threading, torch
        model = torch.nn.Linear(4, 4)
        optimizer = torch.optim.SGD(model.parameters(), 0.001)
        has_begun, may_end = threading.Semaphore(0), threading.Semaphore(0)

        class Slow:
            def __reduce__(self):
                has_begun.release()
                may_end.acquire()
                return int, ()

        def finish(saver):
            may_end.release()
            saver.join()

        saver = None
        for step in range(1, 14):
            if step == 9:  # in good time
                saver = finish(saver)
            if step % 3 == 1:
                saver and finish(saver)
                saver = threading.Thread(target=torch.save, args=(Slow(), io.BytesIO()))
                saver.start()
                has_begun.acquire()
            model(torch.ones(4)).sum().backward()
            optimizer.step()
        finish(saver)
    """
    assert trainprof.run("--", torch_python(), "-c", code).returncode == 0
    assert listed_facts(trainprof)["checkpoint.awaited_in_steps"] == "4 7 13"
