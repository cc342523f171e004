"""The settings of a network and its training, as spec files and cards state them."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(ge=0, lt=1)]


class Table(BaseModel):
    """An immutable table in which an unknown key or a non-finite number is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class NetworkSettings(Table):
    dynamics: str = Field("", description="By default the solver tells which suits")
    decoder: str = "separable"
    modes: int = Field(0, ge=0, le=1024, description="Along each axis; 0 lets the solver choose")
    width: int = Field(64, ge=4, le=1024, description="Units in each layer of the decoder")
    depth: int = Field(3, ge=1, le=8, description="Hidden layers of the decoder")
    latent: int = Field(32, ge=2, le=4096, multiple_of=2, description="Size of z")
    code: int = Field(32, ge=1, le=256, description="Size of h_param")


class TrainingSettings(Table):
    minutes: float = Field(8.0, gt=0, le=10_000, description="Time budget")
    steps: int | None = Field(None, ge=1, description="Exactly these, if time allows")
    seed: int = Field(0, ge=0, lt=2**63)
    focus: Literal["early", "even"] | None = Field(
        None, description="`early` suits a solution that settles. By default the solver tells"
    )
    learning_rate: float | None = Field(None, gt=0, description="By default set by the focus")
    batch: int = Field(0, ge=0, le=4096, description="μ in each step; 0 chooses by size")
    times: int = Field(4, ge=1, le=1024, description="Times for each μ")
    late_weight: float | None = Field(
        None, ge=-1, le=1, description="The residual counts as t to this power"
    )
    betas: tuple[Share, Share] = Field((0.95, 0.95), description="SOAP's; raise for a long run")
    near_low_end: float = Field(
        0.25, ge=0, le=0.75, description="The share of a parameter's values drawn near its lowest"
    )
    slope_weight: float = Field(
        0, ge=0, le=10, description="How much the residual's slope counts, for better derivatives"
    )
    samples: int | None = Field(
        None, ge=32, le=100_000, description="μ that measure the errors; by default as time allows"
    )

    @property
    def peak_rate(self) -> float:
        return self.learning_rate or (3e-3 if self.focus == "even" else 1e-2)

    @property
    def time_power(self) -> float:
        """A sample late in a settled solution stands for a long stretch. In a solution that keeps
        moving, it is what goes wrong early that grows.
        """
        by_focus = -0.2 if self.focus == "even" else 0.33
        return by_focus if self.late_weight is None else self.late_weight


class Scales(Table):
    """The sizes that make a problem dimensionless for the network."""

    magnitude: tuple[float, ...] = Field(description="Typical RMS of each field, less its offset")
    offset: tuple[float, ...] = Field((), description="Taken off each field that hardly varies")
    rate: float = Field(description="Typical relative change per unit of time, at its fastest")
