"""Running a matrix: check everything first, then make the runs that are still missing."""

import os
import shutil
import signal
from pathlib import Path

from agentmem_bench import headroom
from agentmem_bench.report import print_table, progress
from agentmem_bench.suite import bfcl, machine, matrix, results, workloads
from agentmem_bench.suite.matrix import Run
from agentmem_bench.suite.measuring import measure
from agentmem_bench.suite.workloads import Workload
from agentmem_kv.errors import AgentMemError, StartupError
from agentmem_kv.text import JsonObject


def run(file: Path, data: Path, out: Path, only: list[str], *, dry: bool) -> bool:
    """Whether every run was made. One that fails does not stop the others."""
    planned = matrix.load(file)
    runs = [each for each in planned.runs() if not only or any(part in each.id for part in only)]
    if not runs:
        raise AgentMemError(f"No run's name holds {' or '.join(only)}")
    loaded = {
        name: _load(planned.workloads[name], data, planned.seed)
        for name in dict.fromkeys(each.workload_name for each in runs)
    }
    inputs = {each.id: _inputs(each, loaded[each.workload_name]) for each in runs}
    missing = [each for each in runs if not results.has_run(out, each.id, inputs[each.id])]
    peers = {each.id: _check_programs(each) for each in missing}
    if dry:
        rows = (
            [each.id, loaded[each.workload_name].size, "to do" if each in missing else "done"]
            for each in runs
        )
        print_table(["Run", "Questions or episodes", "State"], rows)
        return True
    # The engine is in a session of its own, so only this process can stop it.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    failed = []
    for number, each in enumerate(missing, 1):
        progress(f"[{number}/{len(missing)}] {each.id}")
        try:
            setting = machine.describe()
            setting["versions"] |= peers[each.id]
            measured = measure(each, loaded[each.workload_name], results.private_folder(out, each.id))
        except AgentMemError as error:
            progress(f"{each.id} failed: {error}")
            failed.append(each.id)
            continue
        names = {"workload": each.workload_name, "model": each.model_name, "arm": each.arm_name}
        names["baseline"] = each.workload.arms[0]
        results.save_run(out, each.id, names | inputs[each.id] | setting | measured)
        results.publish(out)
    if len(failed) < len(runs):
        results.show(results.publish(out))
    if failed:
        progress(f"These failed, and the same command tries them again: {', '.join(failed)}")
    return not failed


def _load(spec: matrix.WorkloadSpec, data: Path, seed: int) -> Workload:
    workload: Workload
    match spec:
        case matrix.Locomo():
            workload = workloads.of_locomo(spec, data, seed)
        case matrix.LongMemEval():
            workload = workloads.of_longmemeval(spec, data, seed)
        case matrix.Bfcl():
            workload = bfcl.Harness(spec)
        case matrix.Replay():
            workload = workloads.Replayed(spec, data)
    if not workload.size:
        raise AgentMemError(f"A workload of the kind {spec.kind} finds nothing to ask in {data}")
    return workload


def _inputs(run: Run, workload: Workload) -> JsonObject:
    hashes = {name: machine.sha256(path) for name, path in workload.files.items()}
    return {"settings": run.settings(), "data": hashes}


def _check_programs(run: Run) -> dict[str, str]:
    """Returns the versions of the outside programs that this run uses."""
    if run.model.name != matrix.GROUND_TRUTH and (engine := run.matrix.engine):
        if not shutil.which(engine.command[0]):
            raise StartupError(f"engine.command: there is no program {engine.command[0]}")
        if not os.path.isfile(os.path.join(engine.plugin, "agentmem_block_trace.py")):
            raise StartupError(f"engine.plugin: {engine.plugin} does not hold agentmem_block_trace.py")
    versions = {"bfcl-eval": bfcl.VERSION} if isinstance(run.workload, matrix.Bfcl) else {}
    if isinstance(run.arm, matrix.HeadroomSpec):
        versions["headroom"] = headroom.version(Path(run.arm.program))
    return versions
