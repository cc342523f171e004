"""The card: what a checkpoint says about itself."""

from typing import Literal

from pydantic import Field

from ..problem import DomainTable, FrozenModel, NetworkSettings, Region, Scales, TrainingSettings

FORMAT = 2


class Misses(FrozenModel):
    """Where the surrogate leaves requests at the default tolerance to the solver."""

    times: list[tuple[float, float]] = Field([], description="Spans in which many of them lie")
    mu: dict[str, tuple[float, float]] = Field({}, description="Parts of ranges that hold most")


class DataRecord(FrozenModel):
    """For a model from data, which is compared with runs that were held out and not a solver."""

    runs: int
    nodes: int
    t_min: float = Field(description="The first time in the data")
    covered_share: float = Field(description="Of μ in the region that lie near enough to a run")
    between_runs: Literal["kriging", "network"] = Field(
        description="What predicted the held-out runs better, and so fills the gaps between runs"
    )


class Validation(FrozenModel):
    """How the network compared with the reference solver. The errors are those in `region`."""

    region: Region = Field(description="What the network was trained or fine-tuned for")
    measured: Region = Field(description="Where the error model holds: a little wider")
    samples: int = Field(description="How many μ were drawn in `region`")
    unconverged: int = Field(description="For how many of them the solver gave no reference")
    mean_error: float = Field(description="Relative L2 over space and time: the mean over μ")
    worst_error: float = Field(description="The largest error at any μ and time, as `tolerance`")
    trusted_share: float = Field(description="Of μ that it answers at the default tolerance")
    misses: Misses = Misses()
    limit: Literal["basis", "network", "runs"] | None = Field(
        None, description="What most of the error comes from"
    )
    data: DataRecord | None = Field(None, exclude_if=lambda value: value is None)


class TrainingRecord(FrozenModel):
    settings: TrainingSettings
    steps: int
    seconds: float
    device: str


class FineTuneRecord(FrozenModel):
    parent: str = Field(description="The NAME@VERSION that it started from")
    method: Literal["svd", "full"]
    outer_layers: bool
    steps: int
    error_before: float = Field(description="The parent's `mean_error` in the same region")
    error_after: float


class Description(FrozenModel):
    """The part of a card that training writes."""

    name: str
    description: str
    parameters: list[str] = Field(description="The order of a μ given as a list")
    fields: list[str]
    domain: DomainTable
    spec: str = Field(description="The spec file")
    network: NetworkSettings
    scales: Scales
    training: TrainingRecord
    finetune: FineTuneRecord | None = None
    validation: Validation


class Card(Description):
    format: int
    version: str = Field(description="A hash of the rest of the card, and so of the files")
    files: dict[str, str] = Field(description="The SHA-256 of each file")

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"
