"""Settings for reading events and labels."""

from typing import Literal, Self

from pydantic import Field, SecretStr, model_validator

from labelsieve.section import Section

Kind = Literal["number", "category", "tags", "timestamp", "text", "vector"]


class EventOptions(Section):
    """The [events] table."""

    id_field: str = Field("id", min_length=1)
    """The field that identifies an event. A dot leads into a nested object: `meta.uuid`. `@key` is the Kafka key."""
    start: Literal["earliest", "latest"] = "earliest"
    """Where the very first start begins in the events topic. Later ones go on where the last stopped."""
    ignore: tuple[str, ...] = ()
    """Fields that are not features, with all that is nested in them. `*` matches any characters."""
    redact: tuple[str, ...] = ()
    """Fields, named as in `ignore`, that never leave the scorer. So they are no features either."""
    kinds: dict[str, Kind] = {}  # noqa: RUF012
    """Kinds to use instead of the inferred ones, by field: `{"user.zip" = "category"}`."""
    text_model: str | None = None
    """A sentence-embedding model, by name or folder. It takes the place of the built-in word vectors."""
    schema_registry_url: str | None = Field(None, pattern=r"^https?://[^@]+$")
    """The schema registry for Avro values. Credentials go in `schema_registry_auth`."""
    schema_registry_auth: SecretStr | None = None
    """`user:password` for the schema registry."""
    schema_registry_context: str | None = Field(None, pattern=r"^\.?[\w.-]+$")
    """The registry's context that holds the schemas, unless it is the default one."""
    max_bytes: int = Field(512 * 1024, ge=64)
    """The largest event, as JSON. Its request must still fit the broker's message limit."""
    max_depth: int = Field(32, ge=1, le=128)
    """The deepest nesting of objects and arrays."""
    max_fields: int = Field(10_000, ge=1)
    """The most fields in an event, nested ones included."""
    max_vector_length: int = Field(16_384, ge=1)
    """The longest array."""


NO_LIMITS = EventOptions(max_bytes=2**40, max_depth=128, max_fields=2**40, max_vector_length=2**40)


class LabelOptions(Section):
    """The [labels] table."""

    classes: tuple[str | bool | int, ...] = ()
    """The only classes to accept. Without them, classes are discovered as labels come."""
    descriptions: dict[str, str] = {}  # noqa: RUF012
    """What each class means, in words. With its name, that predicts texts until labels know better."""
    max_classes: int = Field(256, ge=2)
    """The most classes. It stops a labeller that sends free text from growing the model without end."""

    @model_validator(mode="after")
    def _classes_fit(self) -> Self:
        if len(self.classes) > self.max_classes:
            raise ValueError(f"{len(self.classes)} classes are declared, but max_classes is {self.max_classes}")
        if any(not str(name).strip() for name in self.classes):
            raise ValueError("a declared class is blank")
        return self
