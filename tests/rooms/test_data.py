"""What `on_join` finds in `session.data`, after the new room's `on_admit` and the old room's `on_leave`."""

import copy
import json

import pytest

from jobserver import Room


@pytest.mark.parametrize(
    ("on_admit", "on_leave", "found"),
    [
        ("data['team'] = 'red'", "data.pop('team')", {"team": "red", "gold": 1}),
        ("data.update(team='red')", "data.clear()", {"team": "red"}),
        ("data |= {'team': 'red'}", "data['team'] = None", {"team": "red", "gold": 1}),
        ("data.setdefault('team', 'blue')", "data.pop('team')", {"team": "red", "gold": 1}),
        ("session.data = {'team': 'red'}", "data.pop('team')", {"team": "red"}),
        ("data['team'] = 'blue'", "data['team'] = 'green'", {"team": "blue", "gold": 1}),
        ("data['team']", "data.pop('team')", {"gold": 1}),
        ("del data['team']", "data['team'] = 'green'", {"gold": 1}),
        ("data.setdefault('gold', 0)", "data['gold'] += 5", {"team": "red", "gold": 6}),
        ("data['gold'] = data.get('gold', 0)", "data['gold'] += 5", {"team": "red", "gold": 6}),
        ("data['old'] = json.dumps(copy.deepcopy(data)['gold'])", "data.clear()", {"old": "1"}),
    ],
)
def test_what_on_admit_wrote_goes_on_top_of_what_on_leave_left(new_sim, on_admit, on_leave, found):
    class Game(Room):
        def on_admit(self, session):
            code = on_admit if self.name == "new" else "data.update(team='red', gold=1)"
            exec(code, {"session": session, "data": session.data, "copy": copy, "json": json})

        def on_leave(self, session, reason):
            if self.name == "old":
                exec(on_leave, {"data": session.data})

    with new_sim(Game) as sim:
        sim.connect(room="old").send("/join new")
        data = sim.rooms["new"].sessions[0].data
        assert (type(data), data) == (dict, found)
