"""YAML and JSON documents, validated once into frozen objects with errors that name the place."""

import ast
import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    WrapSerializer,
    model_validator,
)
from pydantic_core import ErrorDetails

from elbowroom import units
from elbowroom.errors import InputError, suggest
from elbowroom.io import files

MAX_YAML_BYTES = 1_000_000
MAX_JSON_BYTES = 200_000_000
MAX_DEPTH = 32
MAX_NODES = 200_000  # with every alias expanded
BARE = {"bare": True}
"""The context of a dump whose quantities are plain numbers."""


class PlacedError(InputError):
    """An error that a validator raises about one of its model's fields, such as `modes[1].name`."""

    def __init__(self, place: str, message: str) -> None:
        super().__init__(place, message)
        self.place, self.message = place, message

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


def _describe_keys(schema: dict[str, Any], spec: type[BaseModel]) -> None:
    """Add attribute docstrings to a schema. Pydantic would parse them at every start."""
    for part in spec.__mro__[: spec.__mro__.index(Spec)]:
        source: Any = ast.parse(inspect.getsource(part)).body[0]
        for key, after in pairwise(source.body):
            if isinstance(key, ast.AnnAssign) and isinstance(after, ast.Expr):
                name = ast.unparse(key.target)
                described = schema["properties"].get(spec.model_fields[name].alias or name, {})
                described.setdefault("description", inspect.cleandoc(ast.literal_eval(after.value)))


class Spec(BaseModel):
    """A frozen part of a document. Keys match in any letter case; unknown ones are refused."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        json_schema_extra=_describe_keys,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, typed: Any) -> Any:
        if not isinstance(typed, dict):
            return typed
        known = [field.alias or name for name, field in cls.model_fields.items()]
        matched = {}
        for key, value in typed.items():
            name = str(key).strip().lower().replace("-", "_").replace(" ", "_")
            if name not in known:
                raise PlacedError(str(key), f"unknown key; {suggest(name, known)}")
            if name in matched:
                raise PlacedError(str(key), "given twice; keep one")
            matched[name] = value
        return matched


def dumped_as(write: Callable[[Any], Any]) -> WrapSerializer:
    """Dump a value as it is typed, so that a dump validates again; the context `BARE` does not."""
    return WrapSerializer(
        lambda value, bare, info: bare(value) if info.context == BARE else write(value)
    )


def _typed_as(parse: Callable[[object], float], *examples: str, unit: str = "") -> Any:
    schema = WithJsonSchema({"type": ["string", "number"], "examples": list(examples)})
    dump = [dumped_as(lambda value: f"{value!r}{unit}")] if unit else []
    return BeforeValidator(parse), schema, *dump


def _above_zero(value: float) -> float:
    if value <= 0:
        raise InputError("must be more than zero")
    return value


def _known_version(typed: object) -> int:
    if str(typed).strip() != "1":
        raise InputError(f'"{typed}" is not a version that this release reads; write 1, or upgrade')
    return 1


def _from_document(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path.expanduser()


Minutes = Annotated[float, *_typed_as(units.minutes, "7d", "90min", unit="min")]
Seconds = Annotated[float, *_typed_as(units.seconds, "100ms", "24s", unit="s")]
Money = Annotated[float, *_typed_as(units.money, "150")]
MoneyPerMinute = Annotated[float, *_typed_as(units.money_per_minute, "4/h", "400/min", unit="/min")]
Share = Annotated[float, *_typed_as(units.share, "99.9%")]
Ratio = Annotated[float, *_typed_as(units.ratio, "130%")]
Bytes = Annotated[int, *_typed_as(units.size_bytes, "1500B", "12MB", unit="B")]
BitsPerSecond = Annotated[float, *_typed_as(units.bits_per_second, "1Gbps", unit="bps")]
Version = Annotated[Literal[1], BeforeValidator(_known_version)]
RelativePath = Annotated[Path, AfterValidator(_from_document)]
Positive = AfterValidator(_above_zero)
AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)


class _Loader(yaml.CSafeLoader):
    """Safe YAML that refuses a repeated key, and keeps `no`, `on` and `02:00` as the text typed."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f'the key "{key.value}" is given twice; keep one'
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_plain(self, node: yaml.ScalarNode) -> Any:
        """Undo the readings of YAML 1.1 that surprise: `off`, base 60 and octal."""
        text = node.value
        if node.tag.endswith("bool"):
            return {"true": True, "false": False}.get(text.lower(), text)
        try:
            if node.tag.endswith("timestamp"):
                return self.construct_yaml_timestamp(node)
            return int(text) if node.tag.endswith("int") else float(text)
        except (ValueError, AttributeError):
            return text


for _tag in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_plain)


def _check_limits(events: Iterator[yaml.Event]) -> None:
    """Refuse deep nesting and alias bombs from the event stream, before anything is built."""
    nodes = 0
    unclosed: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in events:
        nodes += 1
        if isinstance(event, yaml.AliasEvent):
            nodes += sizes.get(event.anchor, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, nodes))
            sizes[event.anchor] = MAX_NODES  # an alias to it before it closes would never end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, opened_at = unclosed.pop()
            sizes[anchor] = nodes - opened_at
        if len(unclosed) > MAX_DEPTH or nodes > MAX_NODES:
            problem = (
                f"past the limit of {MAX_DEPTH} levels or {MAX_NODES:,} values, aliases expanded"
            )
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]


_STRAYS = {
    "\t": "it holds a tab; indent with spaces",
    "\xa0": "it holds a no-break space; type a plain one",
    "```": "remove the Markdown fence",
}


def _yaml_problem(error: yaml.MarkedYAMLError, text: str) -> str:
    number = error.problem_mark.line if error.problem_mark else 0
    nearby = text.split("\n")[max(number - 1, 0) : number + 1]
    hints = [hint for stray, hint in _STRAYS.items() if any(stray in line for line in nearby)]
    problem = f"line {number + 1}: {error.problem} {error.context or ''}".strip()
    return f"{problem} ({hints[0]})" if hints else problem


def read_yaml(path: files.StrPath) -> list[Any]:
    """Return the documents of a YAML file, empty ones left out."""
    text = files.read_text(path, MAX_YAML_BYTES)
    try:
        _check_limits(yaml.parse(text, _Loader))
        return [document for document in yaml.load_all(text, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{path}: {_yaml_problem(error, text)}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not YAML text: {str(error).splitlines()[0]}") from None


def parse_json(text: str, source: files.StrPath) -> Any:
    """Return the value of JSON text that came from `source`."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"{source}: line {error.lineno}, column {error.colno}"
        if text.startswith(("//", "/*", "#"), error.pos):
            raise InputError(f"{place}: JSON allows no comments; remove them") from None
        raise InputError(f"{place}: broken or cut-off JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise InputError(f"{source}: JSON nested too deeply or with too long a number") from None


def read_json(path: files.StrPath) -> Any:
    """Return the value of a JSON file."""
    return parse_json(files.read_text(path, MAX_JSON_BYTES), path)


_MENDS = {
    "missing": "missing; add it",
    "model_type": "should be a group of `key: value` lines",
    "tuple_type": "should be a list",
    "too_short": "needs at least {min_length} item(s)",
    "too_long": "takes at most {max_length} item(s)",
}


def _describe(detail: ErrorDetails, tags: frozenset[str]) -> str:
    place = "".join(
        f"[{part}]" if isinstance(part, int) else f".{part}"
        for part in detail["loc"]
        if part not in tags
    )
    context = detail.get("ctx", {})
    cause = context.get("error")
    if isinstance(cause, PlacedError):
        place, message = f"{place}.{cause.place}", cause.message
    elif cause is not None:
        message = str(cause)
    elif detail["type"] in _MENDS:
        message = _MENDS[detail["type"]].format(**context)
    else:
        message = f'"{str(detail["input"])[:60]}" {detail["msg"].removeprefix("Input ")}'
    return f"{place.lstrip('.')}: {message}" if place else message


Model = TypeVar("Model", bound=BaseModel)


def validate(
    model: type[Model],
    document: Mapping[str, Any],
    source: files.StrPath,
    union_tags: frozenset[str] = frozenset(),
) -> Model:
    """Validate a document; its relative paths start from the file `source`.

    `union_tags` are the tags of the model's discriminated unions, which are no part of a place.
    """
    try:
        return model.model_validate(document, context={"folder": Path(source).parent})
    except ValidationError as error:
        details = error.errors()
        # A list whose items all failed is also reported as too short, which would mislead.
        details = [detail for detail in details if detail["type"] != "too_short"] or details
        lines = [f"{source}: {_describe(detail, union_tags)}" for detail in details[:10]]
        raise InputError("\n".join(lines)) from None


def load(
    model: type[Model], path: files.StrPath, union_tags: frozenset[str] = frozenset()
) -> Model:
    """Read and validate a YAML file that holds one document."""
    documents = read_yaml(path)
    if not documents:
        raise InputError(f"{path}: is empty; `init` writes a file to start from")
    if len(documents) > 1:
        raise InputError(f"{path}: holds {len(documents)} YAML documents; it should hold one")
    return validate(model, documents[0], path, union_tags)
