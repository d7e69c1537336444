"""The model of a GPU, against figures that can be worked out by hand."""

import math

import pytest

from agentmem_cli.simulation.gpu import Gpu, Hardware, Job


def serve(gpu, *parts, output_tokens=1):
    gpu.submit(job := Job(parts, output_tokens), gpu.clock)
    while gpu.is_busy:
        gpu.run(gpu.clock + 1000)
    return job


def test_a_lost_prefix_costs_seconds_and_a_cached_one_does_not():
    gpu = Gpu(Hardware())
    serve(gpu, ("a", 100_000))
    cold_s = gpu.clock
    assert cold_s == pytest.approx(math.ceil(100_000 / 8192) * 9.2e-3 + 1.18 + 1.22e-9 * 100_000**2 / 2)
    assert serve(gpu, ("a", 100_000), ("b", 700)).cached_tokens == 100_000
    assert gpu.clock - cold_s == pytest.approx(0.103, abs=0.001)


def test_the_least_recently_used_goes_first_and_of_a_prompt_its_tail():
    gpu = Gpu(Hardware(cache_tokens=1001))
    for parts in ([("a", 300), ("a2", 200)], [("b", 400)], [("c", 350)]):
        serve(gpu, *parts)
    assert serve(gpu, ("b", 400)).cached_tokens == 399
    assert serve(gpu, ("a", 300), ("a2", 200)).cached_tokens == 250


def test_a_request_waits_until_it_fits_beside_those_that_run():
    gpu = Gpu(Hardware(cache_tokens=1000))
    for job in (jobs := [Job([(name, 600)], 10) for name in "ab"]):
        gpu.submit(job, 0)
    assert [gpu.run(100) for _ in range(4)] == [[jobs[0]], [jobs[0]], [jobs[1]], [jobs[1]]]


def test_the_host_tier_gives_back_what_the_device_lost():
    gpu = Gpu(Hardware(cache_tokens=1001, host_tokens=5000))
    serve(gpu, ("a", 800))
    serve(gpu, ("b", 800))
    job = serve(gpu, ("a", 800), ("a2", 10))
    assert (job.cached_tokens, job.host_tokens) == (800, 600)
