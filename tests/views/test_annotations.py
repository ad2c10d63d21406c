"""However an annotation is written, what it hides stays hidden, and the rest arrives."""

from __future__ import annotations

import enum
import sys
from collections.abc import ItemsView, Sequence
from dataclasses import InitVar, dataclass, field
from datetime import timedelta
from ipaddress import ip_network
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Final,
    Generic,
    Literal,
    NamedTuple,
    NewType,
    NotRequired,
    Self,
    TypedDict,
    TypeVar,
)

import pydantic
import pytest
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, RootModel, computed_field, field_serializer
from pydantic_core import core_schema
from typing_extensions import TypeAliasType

from jobserver import Room, action, shared_view
from jobserver.testing import Sim
from tests.views.test_values import shown

if TYPE_CHECKING:
    from jobserver import Session

T, U = TypeVar("T"), TypeVar("U")
Count = Annotated[list[str], PlainSerializer(len)]
Hidden = Annotated[str, Field(exclude=True)]
Counted = NewType("Counted", Count)
Swapped = TypeAliasType("Swapped", tuple[U, T], type_params=(T, U))
Tree = int | list["Tree"]


@dataclass
class Face:
    name: str = "ann"
    _pin: str = "secret"


@dataclass
class Player(Face):
    role: str = "secret"


ANN, FACE, PLAYER = Player(), {"name": "ann"}, {"name": "ann", "role": "secret"}


@dataclass
class Box(Generic[T]):
    first: T


@dataclass
class Boxes(Box[Face], Generic[T]):
    second: T


@pydantic.dataclasses.dataclass(config=ConfigDict(serialize_by_alias=True))
class Checked(Generic[T]):
    first: T = Field(serialization_alias="_first")
    seed: InitVar[int] = 1


@dataclass
class Extended(Checked[Face]):
    more: int = 2


class Model(BaseModel, Generic[T]):
    first: T

    @computed_field
    def again(self) -> T:
        return self.first

    @computed_field(return_type=Face)
    def face(self):
        return ANN


@dataclass
class Wrapped:
    final: Final[Count]
    new: Counted
    optional: Annotated[Count | None, Field(max_length=5)]
    hidden: Hidden | None = "secret"
    _session: Session | None = None
    marked: str = field(default="secret", metadata={"exclude": True})


class Masked(TypedDict):
    kind: Literal["masked"]
    cards: NotRequired[Count]
    pin: NotRequired[Hidden]
    _note: NotRequired[str]


class Unmasked(TypedDict):
    kind: Literal["unmasked"]
    role: str


class Team(list[Face]):
    pass


class ByName(dict[str, T]):
    pass


class Seat(NamedTuple):
    who: Face


class OpenSeat(NamedTuple):
    who: Player


class Deck(list):
    @classmethod
    def __get_pydantic_core_schema__(cls, source, handler):
        return core_schema.any_schema(serialization=core_schema.plain_serializer_function_ser_schema(len))


class Blanks(RootModel[list[str]]):
    @field_serializer("root")
    def blank(self, cards):
        return ["?"] * len(cards)


class Pile(BaseModel):
    cards: Any

    @field_serializer("cards")
    def top(self, cards):
        return cards[:1]


@dataclass
class Chain:
    class Kind(enum.Enum):
        NORTH = (0, 1)

    kind: Kind = Kind.NORTH
    next: Self | None = None
    tree: Tree = 0


CARDS = ["secret"]


@pytest.mark.parametrize(
    ("value", "annotation", "expected"),
    [
        (Boxes(ANN, ANN), Boxes[Player], {"first": FACE, "second": PLAYER}),
        (Checked(ANN), Checked[Face], {"_first": FACE}),
        (Extended(ANN), Any, {"_first": FACE, "more": 2}),
        (Model(first=ANN), Model[Face], {"first": FACE, "again": FACE, "face": FACE}),
        (Box(ANN), Box[TypeVar("Either", Face, int)], {"first": FACE}),
        ((ANN, ANN), Swapped[Player, Face], [FACE, PLAYER]),
        (Wrapped(CARDS, CARDS, CARDS), Any, {"final": 1, "new": 1, "optional": 1}),
        ({"a": ANN}, Annotated[float, PlainSerializer(round)] | dict[str, Face], {"a": FACE}),
        (("secret",), Count, 1),
        ({"kind": "masked", "cards": CARDS, "pin": "1", "_note": "a"}, Masked, {"kind": "masked", "cards": 1}),
        ({"kind": "masked", "role": "secret"}, Unmasked | Masked, {"kind": "masked"}),
        ({"ann": 1}, Unmasked | dict[str, int], {"ann": 1}),
        ([Team([ANN]), Seat(ANN)], list[Sequence], [[FACE], [FACE]]),
        (ByName(a=ANN), ByName[Face], {"a": FACE}),
        ({"a": ANN}.items(), ItemsView[str, Face], [["a", FACE]]),
        ([Seat(ANN), OpenSeat(ANN)], list[OpenSeat | Seat], [[FACE], [PLAYER]]),
        ((ANN,), tuple[Face] | list[Player], [FACE]),
        ({"a": [1]}, dict[str, int] | Any, {"a": [1]}),
        ({"a": [1]}, pydantic.JsonValue, {"a": [1]}),
        (ANN, pydantic.SerializeAsAny[Face], PLAYER),
        ([Deck(CARDS), Blanks(CARDS), Pile(cards=[Face(), ANN])], Any, [1, ["?"], {"cards": [FACE]}]),
        (Chain(next=Chain()), Any, {"kind": [0, 1], "tree": 0, "next": {"kind": [0, 1], "tree": 0, "next": None}}),
        (Chain(tree=[1, [2]]), Chain, {"kind": [0, 1], "tree": [1, [2]], "next": None}),
        ({Chain.Kind.NORTH: {(10, 2), (9, 2)}}, Any, {"0,1": [[9, 2], [10, 2]]}),
        (ip_network("10.0.0.0/8"), Any, "10.0.0.0/8"),
    ],
    ids=range(25),
)
def test_what_an_annotation_hides_stays_hidden(value, annotation, expected):
    assert shown(value, annotation) == expected


class InSeconds(BaseModel):
    model_config = ConfigDict(ser_json_timedelta="float")
    wait: timedelta = timedelta(seconds=1)


class Login(NamedTuple):
    password: Hidden


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        (InSeconds(), "InSeconds sets ser_json_timedelta"),
        (Login("secret"), "Login is sent as a list, so it can't exclude a field"),
        ({1: "a", "1": "b"}, "has keys that are the same as strings"),
    ],
)
def test_what_would_be_sent_otherwise_than_meant_is_an_error(value, complaint):
    with pytest.raises(TypeError, match=complaint):
        shown(value)


def test_a_method_may_name_a_class_of_its_room_and_what_only_a_type_checker_sees():
    class Game(Room):
        @dataclass
        class Row:
            score: int

        rows = ()

        @shared_view
        def table(self) -> list[Row]:
            return self.rows

        @action
        def add(self, session: Session, row: Row):
            self.rows += (row,)

    with Sim(Game) as sim:
        (ann := sim.connect()).call("add", row={"score": 1})
        assert ann.view == {"table": [{"score": 1}]}


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
def test_the_same_without_the_future_import():
    source = "class Game(Room):\n @action\n def echo(self, session: Unknown, number: int): return number"
    exec(compile(source, "game", "exec", dont_inherit=True), names := {"Room": Room, "action": action})
    with Sim(names["Game"]) as sim:
        assert sim.connect().call("echo", number=1) == 1
