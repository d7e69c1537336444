"""Runs inside vLLM, whose CPU offloading needs a GPU only to copy blocks.

With this worker, which copies nothing, its scheduler, tier, events and metrics all run on a CPU.
"""

from vllm.v1.kv_offload.base import OffloadingWorker, TransferResult
from vllm.v1.kv_offload.cpu.spec import CPUOffloadingSpec


class Worker(OffloadingWorker):
    def __init__(self):
        self._done = []

    def submit_store(self, job_id, src_spec, dst_spec):
        self._done.append(TransferResult(job_id, success=True))
        return True

    submit_load = submit_store

    def get_finished(self):
        done, self._done = self._done, []
        return done

    def wait(self, job_ids):
        pass


class Spec(CPUOffloadingSpec):
    def get_worker(self, kv_caches):
        return Worker()
