"""The settings of a network and its training, as spec files and cards state them."""

from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(ge=0, lt=1)]


class FrozenModel(BaseModel):
    """An immutable table in which an unknown key or a non-finite number is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class NetworkSettings(FrozenModel):
    """The architecture and its sizes."""

    dynamics: str = Field("", description="By default it is chosen from a few solutions")
    decoder: str = "separable"
    modes: int = Field(0, ge=0, le=1024, description="Along each axis; 0 lets the solver choose")
    width: int = Field(64, ge=4, le=1024, description="Units in each layer of the decoder")
    depth: int = Field(3, ge=1, le=8, description="Hidden layers of the decoder")
    latent: int = Field(32, ge=2, le=4096, multiple_of=2, description="Size of z")
    code: int = Field(32, ge=1, le=256, description="Size of h_param")
    turning_pairs: int = Field(0, ge=0, le=2048, description="Of z, in `relaxing` dynamics")


class _FocusDefaults(NamedTuple):
    learning_rate: float
    late_weight: float
    time_skew: float
    first_window: float


# In a solution that settles, a late sample stands for a long stretch of time, so it weighs more.
# In one that keeps moving, an early error grows, so early samples weigh more.
_EARLY, _EVEN = _FocusDefaults(1e-2, 0.33, 3.0, 0.01), _FocusDefaults(3e-3, -0.2, 1.5, 0.2)
_FOCUS = {None: _EARLY, "early": _EARLY, "even": _EVEN}


class TrainingSettings(FrozenModel):
    """Every setting of a training run, with its default. A network's `Blueprint` holds them."""

    loss: Literal["runs", "physics"] | None = Field(
        None, description="Fit solver runs, or minimise the residual alone. By default it is chosen"
    )
    minutes: float = Field(8.0, gt=0, le=10_000, description="Time budget")
    steps: int | None = Field(None, ge=1, description="Exactly these, if time allows")
    seed: int = Field(0, ge=0, lt=2**63)
    focus: Literal["early", "even"] | None = Field(
        None, description="`early` suits a solution that settles. By default it is chosen"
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
        """The learning rate, after the warm-up and before its decay."""
        return self.learning_rate or _FOCUS[self.focus].learning_rate

    @property
    def time_power(self) -> float:
        """The residual at t is weighted by t to this power."""
        return _FOCUS[self.focus].late_weight if self.late_weight is None else self.late_weight

    @property
    def time_skew(self) -> float:
        """Times are drawn as a uniform number to this power, and so more densely near 0."""
        return _FOCUS[self.focus].time_skew

    @property
    def first_window(self) -> float:
        """The share of the horizon that training starts on. Later times join gradually."""
        is_known_throughout = self.loss == "runs" and self.focus == "early"
        return 1.0 if is_known_throughout else _FOCUS[self.focus].first_window

    def with_changes(self, **changes: object) -> "TrainingSettings":
        """A checked copy. A change that is None is left out."""
        given = {name: value for name, value in changes.items() if value is not None}
        return TrainingSettings.model_validate(self.model_dump() | given)

    def for_fine_tuning(self, *, is_point: bool) -> "TrainingSettings":
        """For tuning every weight at a point or in a box. The minutes are only a ceiling."""
        if is_point:
            return self.with_changes(steps=1000, batch=1, times=64, learning_rate=3e-3, minutes=3)
        return self.with_changes(steps=3000, batch=64, times=4, learning_rate=3e-3, minutes=6)


class Scales(FrozenModel):
    """The sizes that make a problem dimensionless for the network."""

    magnitude: tuple[float, ...] = Field(description="Typical RMS of each field, less its offset")
    offset: tuple[float, ...] = Field((), description="Taken off each field that hardly varies")
    rate: float = Field(description="Typical relative change per unit of time, at its fastest")
    restarts: tuple[float, ...] = Field((), description="The times at which a load jumps")
    earliest: float = Field(0, description="Runs begin this long after t = 0 and each restart")
    cycles: float = Field(0, description="How often the quickest solution swings back and forth")
    exponents: tuple[float, ...] = Field((), description="Its frequency goes as μ to these powers")
    amplitude: tuple[float, ...] = Field(
        (),
        description="The solution's size, as factors of each parameter over its largest, and of 1",
    )
