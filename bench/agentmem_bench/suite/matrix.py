"""The matrix file, and the runs that it asks for."""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, model_validator

from agentmem_kv.errors import AgentMemError
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject

# Names become parts of file names, joined by "+".
Name = Annotated[str, Field(pattern=r"^\w[\w.-]{0,59}$")]
Names = Annotated[list[Name], Field(min_length=1)]
GROUND_TRUTH = "bfcl-ground-truth"
BfclCategory = Literal[
    "multi_turn_base",
    "multi_turn_long_context",
    "multi_turn_miss_func",
    "multi_turn_miss_param",
    "memory_kv",
    "memory_vector",
    "memory_rec_sum",
]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class EngineSpec(_Strict):
    # It starts vLLM, with {model} and {port} filled in.
    command: Annotated[list[str], Field(min_length=1)]
    environment: dict[str, str] = {}
    plugin: str = "vllm_plugin"
    start_timeout_s: PositiveInt = 3600


class ModelSpec(_Strict):
    name: str
    flags: list[str] = []
    environment: dict[str, str] = {}
    # Members added to every request.
    options: dict[str, Any] = {}


class Direct(_Strict):
    kind: Literal["direct"]


class GatewaySpec(_Strict):
    kind: Literal["gateway"]
    settings: dict[str, Any] = {}

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if unknown := self.settings.keys() - Settings.model_fields.keys():
            raise ValueError(f"there is no setting {', '.join(sorted(unknown))}")
        return self


class Truncation(_Strict):
    kind: Literal["truncation"]
    tokens: PositiveInt = 1100


class RecipeSpec(_Strict):
    kind: Literal["recipe"]


class HeadroomSpec(_Strict):
    kind: Literal["headroom"]
    program: str = ".venv-headroom/bin/headroom"


class _Workload(_Strict):
    models: Names
    # The first is the one that the others are compared with.
    arms: Names
    repeats: PositiveInt = 1
    concurrency: PositiveInt = 1
    max_tokens: PositiveInt = 256


class Locomo(_Workload):
    kind: Literal["locomo"]
    question: Literal["before", "after"] = "before"
    half: Literal["both", "tuning", "other"] = "both"
    conversations: PositiveInt | None = None
    per_conversation: PositiveInt | None = None


class LongMemEval(_Workload):
    kind: Literal["longmemeval_v2"]
    haystack: Literal["projection", "full"] = "projection"
    questions: PositiveInt | None = None


class Bfcl(_Workload):
    kind: Literal["bfcl"]
    categories: Annotated[list[BfclCategory], Field(min_length=1)]
    episodes: PositiveInt | None = None
    environment: str = ".venv-bfcl"


class Replay(_Workload):
    kind: Literal["replay"]
    # A pattern under the data folder.
    files: str = Field("traces/*.jsonl.gz", pattern=r"^[^/]")
    runs: PositiveInt | None = None


ArmSpec = Annotated[
    Direct | GatewaySpec | Truncation | RecipeSpec | HeadroomSpec, Field(discriminator="kind")
]
WorkloadSpec = Annotated[Locomo | LongMemEval | Bfcl | Replay, Field(discriminator="kind")]


class Matrix(_Strict):
    seed: int = 1
    engine: EngineSpec | None = None
    models: dict[Name, ModelSpec]
    arms: dict[Name, ArmSpec]
    workloads: dict[Name, WorkloadSpec]

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for name, workload in self.workloads.items():
            for part, known in (("models", self.models), ("arms", self.arms)):
                listed = getattr(workload, part)
                if unknown := set(listed) - known.keys():
                    raise ValueError(f"workloads.{name}.{part}: there is no {', '.join(sorted(unknown))}")
                if len(set(listed)) < len(listed):
                    raise ValueError(f"workloads.{name}.{part}: one is listed twice")
            for model in (self.models[each].name for each in workload.models):
                if model != GROUND_TRUTH and self.engine is None:
                    raise ValueError(f"engine: it is needed to start {model}")
                if model == GROUND_TRUTH and not (
                    isinstance(workload, Bfcl)
                    and {*workload.categories} <= {"multi_turn_base", "multi_turn_long_context"}
                ):
                    raise ValueError(f"workloads.{name}: {model} plays only BFCL's base and long context")
        return self

    def runs(self) -> list["Run"]:
        """In random order, so that a drift of the machine favours no arm."""
        runs = [
            Run(self, name, model, arm, repeat)
            for name, workload in self.workloads.items()
            for model in workload.models
            for arm in workload.arms
            for repeat in range(1, workload.repeats + 1)
        ]
        random.Random(self.seed).shuffle(runs)
        return runs


@dataclass(frozen=True)
class Run:
    matrix: Matrix
    workload_name: str
    model_name: str
    arm_name: str
    repeat: int

    @property
    def id(self) -> str:
        return f"{self.workload_name}+{self.model_name}+{self.arm_name}+{self.repeat}"

    @property
    def workload(self) -> WorkloadSpec:
        return self.matrix.workloads[self.workload_name]

    @property
    def model(self) -> ModelSpec:
        return self.matrix.models[self.model_name]

    @property
    def arm(self) -> ArmSpec:
        return self.matrix.arms[self.arm_name]

    def settings(self) -> JsonObject:
        """All that shapes this run. More arms or repeats in the file leave it the same."""
        engine = None if self.model.name == GROUND_TRUTH else self.matrix.engine
        return {
            "seed": self.matrix.seed,
            "engine": engine and engine.model_dump(),
            "model": self.model.model_dump(),
            "arm": self.arm.model_dump(),
            "workload": self.workload.model_dump(exclude={"models", "arms", "repeats"}),
        }


def load(path: Path) -> Matrix:
    try:
        return Matrix.model_validate(yaml.safe_load(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        problems = [": ".join(filter(None, [".".join(map(str, e["loc"])), e["msg"]])) for e in error.errors()]
        raise AgentMemError(f"{path}: {'; '.join(problems).replace('Value error, ', '')}") from error
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise AgentMemError(f"Cannot read {path}: {error}") from error
