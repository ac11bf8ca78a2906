"""Settings: a TOML file, overridden by LABELSIEVE_* variables, overridden by command-line options."""

import hashlib
import os
import re
import tomllib
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from labelsieve.learners.options import ModelOptions
from labelsieve.learners.strategies import STRATEGIES
from labelsieve.section import Section
from labelsieve.service.decision_options import BaselineOptions, DecisionOptions
from labelsieve.service.targets import TargetOptions
from labelsieve.streams.decoding.class_labels import ClassNames, class_texts
from labelsieve.streams.decoding.redaction import Redactor
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.kafka.options import KafkaOptions
from labelsieve.streams.options import EventOptions, LabelOptions

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_FORM = re.compile(rf"(\d+\.?\d*(?:e-\d+)?|\.\d+) *(?:%|/ *({'|'.join(_SECONDS)}))")


@dataclass(frozen=True)
class Rate:
    """A budget as users write it: a share of events, or a count per period."""

    per_event: float = 0.0
    per_second: float = 0.0

    @classmethod
    @lru_cache(16)
    def parse(cls, text: str) -> Self:
        match = _FORM.fullmatch(text.strip().lower())
        if not match:
            raise ValueError(f"write a share such as 3% or a rate such as 2000/day (per {', '.join(_SECONDS)})")
        amount, period = float(match[1]), match[2]
        if period:
            return cls(per_second=amount / _SECONDS[period])
        if amount > 100:
            raise ValueError("a share cannot be more than 100%")
        return cls(per_event=amount / 100)


ENV_PREFIX = "LABELSIEVE_"
_SERVICE_LINK = re.compile(r"(^|_)(service_host|service_port(_.+)?|port(_\d+_.+)?)$")
TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9._-]*$", max_length=200)]


class TopicNames(Section):
    """The [topics] table: full names to use instead of NAME.events and so on."""

    events: TopicName | None = None
    requests: TopicName | None = None
    labels: TopicName | None = None
    predictions: TopicName | None = None
    examples: TopicName | None = None
    rejected: TopicName | None = None
    candidates: TopicName | None = None
    model: TopicName | None = None
    state: TopicName | None = None
    machine_requests: TopicName | None = None
    leases: TopicName | None = None


TOPICS = tuple(name for name in TopicNames.model_fields if name not in ("machine_requests", "leases"))
"""Those that every deployment has."""


def _is_a_rate(value: object) -> object:
    Rate.parse(str(value))
    return value


BudgetText = Annotated[str, BeforeValidator(_is_a_rate)]


class MachineOptions(Section):
    """The [machine] table."""

    budget: BudgetText | None = None
    """The ceiling on requests to a machine, written as `budget` is."""


class RequestOptions(Section):
    """The [requests] table."""

    max_open: int = Field(default=1000, ge=1)
    """Asking pauses while this many requests are unanswered."""
    expire_seconds: float = Field(default=7 * 86_400, gt=0)
    """An unanswered request frees its slot after this long. A later answer is still learned."""
    unmatched_seconds: float = Field(default=3600, gt=0)
    """How long a label for an unknown id waits for its event before it goes to the rejected topic."""
    look_back: int = Field(default=10_000_000, ge=0)
    """How many of the latest events are searched for such a label's event."""
    lease_seconds: float = Field(default=300, gt=0)
    """How long a request that somebody was shown is kept from the others."""
    remember: int = Field(default=100_000, ge=100)
    """How many closed requests are kept, so that late answers and corrections find their event."""
    stop_when_sure: bool = False
    """Leave the budget unspent on events that the query rule is sure of."""
    pause_when_settled: bool = False
    """Ask only quizzes while more labels no longer help."""


class HttpOptions(Section):
    """The [http] table."""

    host: str = "127.0.0.1"
    port: int = Field(default=9464, ge=0, le=65_535)
    token: SecretStr | None = None
    """For the API and the labelling page. Unset, one is made on the loopback address, and elsewhere they are off."""
    hosts: tuple[str, ...] = ()
    """The names by which they may be reached, beside addresses, `localhost` and the machine's own."""
    max_body_bytes: int = Field(default=8 * 2**20, ge=2)

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not re.fullmatch(r"[!-~]+", text := token.get_secret_value().strip()):
            raise ValueError("a token is printable ASCII without spaces")
        return None if token is None else SecretStr(text)


class LogOptions(Section):
    """The [log] table."""

    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["auto", "json", "console"] = "auto"
    """`auto` is `console` on a terminal and `json` elsewhere."""


class Settings(Section):
    """The keys of the settings file, with its tables as dicts.

    >>> Settings(budget="3%", model={"goal": "balanced"}).model.goal
    'balanced'
    """

    name: TopicName = "labelsieve"
    """The prefix of topics and consumer groups."""
    task: Literal["classification", "regression"] = "classification"
    budget: BudgetText = "1000/day"
    """The ceiling on requests to people: a share of events (`3%`) or a rate (`2000/day`, `100/hour`)."""
    advance: int = Field(default=20, ge=0)
    """Requests allowed at the start, on top of the budget."""
    quiz_share: float = Field(default=0.2, ge=0, le=1)
    """The part of the budget spent on measuring risk."""
    predictions: bool = True
    """Whether to write the predictions topic."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    device: str = Field(default="cpu", min_length=1)
    """Where torch computes: `cpu`, `cuda` or `cuda:1`. Nothing that is stored depends on it."""
    data_dir: Path = Path("labelsieve-data")
    """Where the embedded log lives."""
    retention_days: float | None = Field(default=None, ge=-1)
    """How long the embedded log keeps read events and predictions; -1 for ever. Unset: 7, but -1 in 0.1.0's logs."""

    requests: RequestOptions = RequestOptions()
    model: ModelOptions = ModelOptions()
    events: EventOptions = EventOptions()
    labels: LabelOptions = LabelOptions()
    targets: TargetOptions = TargetOptions()
    decisions: DecisionOptions = DecisionOptions()
    baseline: BaselineOptions = BaselineOptions()
    machine: MachineOptions = MachineOptions()
    topics: TopicNames = TopicNames()
    kafka: KafkaOptions = KafkaOptions()
    http: HttpOptions = HttpOptions()
    log: LogOptions = LogOptions()

    @property
    def rate(self) -> Rate:
        """Of the budget that pays for the quizzes."""
        return Rate.parse(self.machine.budget if self.machine.budget and self.machine_alone else self.budget)

    @property
    def machine_alone(self) -> bool:
        """Whether the machine takes the place of people, who have no budget."""
        return self.machine.budget is not None and Rate.parse(self.budget) == Rate()

    @property
    def machine_rate(self) -> Rate:
        """Of a machine that works beside people."""
        return Rate.parse(self.machine.budget) if self.machine.budget and not self.machine_alone else Rate()

    @property
    def short_topics(self) -> tuple[str, ...]:
        return (*TOPICS, "machine-requests") if self.machine.budget else TOPICS

    @property
    def class_rules(self) -> LabelOptions:
        """The [labels] table, within what the strategy can learn: the paper's own rules are binary."""
        return self.labels.model_copy(update={"max_classes": 2}) if self.model.recipe.self_contained else self.labels

    @property
    def features(self) -> EventOptions:
        """The [events] table, with the baseline left out: a model that leaned on it could not replace it."""
        ignored = (*self.events.ignore, *self.events.redact, *filter(None, [self.baseline.field]))
        return self.events.model_copy(update={"ignore": ignored})

    def topic(self, short: str) -> str:
        return getattr(self.topics, short.replace("-", "_")) or f"{self.name}.{short}"

    @property
    def deployment(self) -> str:
        """Replicas that share a name must agree on this."""
        return hashlib.blake2b(" ".join(map(self.topic, TOPICS)).encode(), digest_size=4).hexdigest()

    @model_validator(mode="after")
    def _topics_differ(self) -> Self:
        name, uses = Counter(map(self.topic, (*self.short_topics, "leases"))).most_common(1)[0]
        if uses > 1:
            raise ValueError(f"two topics are both named {name}")
        return self

    @model_validator(mode="after")
    def _model_fits_the_labels(self) -> Self:
        strategy, balanced = self.model.strategy, self.model.goal == "balanced"
        if self.task == "regression" and (balanced or self.labels.classes or self.labels.descriptions):
            raise ValueError("regression has no classes to declare or to balance")
        if self.task == "regression" and not self.model.recipe.takes_numbers:
            others = ", ".join(name for name, each in STRATEGIES.items() if each.takes_numbers)
            raise ValueError(f"the strategy {strategy} is for classification; regression takes {others}")
        if self.model.recipe.self_contained and (balanced or self.targets.file):
            raise ValueError(f"the strategy {strategy} has its own rule, and takes no goal or targets")
        if self.model.recipe.self_contained and self.machine_rate != Rate():
            raise ValueError(f"the strategy {strategy} has its own rule, and takes no machine beside people")
        if len(self.labels.classes) > self.class_rules.max_classes:
            raise ValueError(f"the strategy {strategy} takes two classes, and labels.classes has more")
        try:
            class_texts(self.class_rules)
        except BadMessageError as error:
            raise ValueError(f"labels: {error.detail}") from None
        return self

    @model_validator(mode="after")
    def _decisions_can_be_made(self) -> Self:
        decisions, baseline = self.decisions, self.baseline.field
        if self.task == "regression" and decisions != DecisionOptions():
            raise ValueError("[decisions] is about classes; in regression each prediction has an interval instead")
        if not self.quiz_share and (decisions.max_error or baseline):
            raise ValueError("decisions.max_error and baseline.field rest on quizzes, so quiz_share cannot be 0")
        if decisions.max_error and self.machine_alone:
            raise ValueError("decisions.max_error rests on people's answers, so the budget cannot be 0")
        if decisions.costs and self.model.goal == "balanced":
            raise ValueError("decisions.costs and the goal balanced each say which class to predict; choose one")
        if decisions.costs and (self.model.recipe.self_contained or self.model.recipe.rule == "galaxy"):
            raise ValueError(f"the strategy {self.model.strategy} has its own boundary, and takes no decisions.costs")
        if baseline in ("label", "id", self.events.id_field):
            raise ValueError(f"baseline.field must hold another model's prediction, which {baseline!r} does not")
        try:
            names = ClassNames(self.labels)
            if len(set(map(names.resolve, decisions.costs))) < len(decisions.costs):
                raise ValueError("decisions.costs names one class twice")
        except BadMessageError as error:
            raise ValueError(f"decisions.costs: {error.detail}") from None
        return self

    @model_validator(mode="after")
    def _redacted_fields_are_not_needed(self) -> Self:
        needed = {"events.id_field": [self.events.id_field], "targets.where": self.targets.where}
        for setting, names in (needed | {"baseline.field": filter(None, [self.baseline.field])}).items():
            if name := next(filter(Redactor(self.events.redact).covers, names), None):
                raise ValueError(f"events.redact covers {name!r}, which {setting} has to pass on")
        return self


class _Environment(Settings, BaseSettings):
    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, env_nested_delimiter="__", env_ignore_empty=True)


def load_settings(config: Path | None = None, defaults: dict[str, Any] | None = None, **overrides: Any) -> Settings:
    """Settings from all sources. `defaults` stand below the file; `overrides`, unless None, above the environment."""
    try:
        layers = defaults or {}, _read_file(config), _read_environment(), overrides
        return Settings.model_validate(_merged(*layers))
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, problem['loc'])) or 'settings'}: "
            + ("unknown setting" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors()
        )
        raise UserError("wrong setting: " + "; ".join(problems).replace("Value error, ", "")) from None


def _read_file(config: Path | None) -> dict[str, Any]:
    try:
        return tomllib.loads(config.read_text(encoding="utf-8-sig")) if config else {}
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read the settings in {config}: {error}") from None


def _read_environment() -> dict[str, Any]:
    # pydantic-settings passes over unknown variables, so a misspelt budget would silently be the default one.
    for variable in os.environ:
        key = variable.removeprefix(ENV_PREFIX).partition("__")[0].lower()
        if variable.startswith(ENV_PREFIX) and key not in Settings.model_fields and not _is_service_link(key):
            raise UserError(f"wrong setting: {variable}: unknown setting")
    try:
        return EnvSettingsSource(_Environment)()
    except SettingsError as error:
        raise UserError(f"wrong setting: {error}; write lists and tables as JSON") from None


def _is_service_link(key: str) -> bool:
    """Kubernetes sets LABELSIEVE_SERVICE_HOST, LABELSIEVE_PORT_9464_TCP and the like for a service of that name."""
    return _SERVICE_LINK.search(key) is not None and os.environ.get("KUBERNETES_SERVICE_HOST") is not None


def _merged(*layers: dict[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, dict):
                below = result.get(key)
                result[key] = _merged(below if isinstance(below, dict) else {}, value)
            elif value is not None:
                result[key] = value
    return result
