"""The bundled page draws games that it knows nothing of."""

import itertools
import re

import pytest
from playwright.sync_api import expect

from tests.support import ROOT, ServerProcess, wait_until
from tests.web.page_games import FLAGS
from tests.web.playing import PHONE, box, button, lines, panel, say, shows

numbers = itertools.count()


@pytest.fixture(scope="module")
def server():
    """A test that takes a name or a quick match starts a server of its own, as other tests' players stay on this."""
    with ServerProcess(*FLAGS) as server:
        yield server


@pytest.fixture
def room():
    return f"t{next(numbers)}"


@pytest.fixture
def page(server, new_page, room):
    """At a table of its own."""
    page = new_page(server.web_port)
    say(page, f"/join table:{room}")
    expect(button(page, "Knock")).to_be_visible()
    return page


@pytest.fixture
def dealer(server, page, room):
    """A telnet player at that table."""
    dealer = server.connect(room=room)
    yield dealer
    dealer.send("/quit")


def fits(page):
    return page.evaluate("""[document.documentElement, ...document.querySelectorAll("header, main, section")]
        .every((element) => element.scrollWidth <= element.clientWidth + 4)""")


# Whole games


@pytest.mark.every_browser
def test_a_phone_plays_a_whole_match_against_telnet(serve, new_page):
    server, _ = serve(*FLAGS)
    page, bob = new_page(server.web_port, **PHONE), server.connect("bob")
    button(page, "Choose a name").click()
    page.keyboard.insert_text("하늘"), page.keyboard.press("Enter")
    panel(page, "Arena").get_by_role("button", name="Quick match").click()
    expect(panel(page, "Status")).to_contain_text("Fight!")
    bob.send("/match arena")
    shows(page, "bob enters the arena")

    page.reload()
    expect(page.get_by_role("banner")).to_contain_text("하늘 in a match")
    button(page, "Hit").click()
    assert [line for line in bob.through("하늘 hits Ogre") if "leaves" in line] == []
    expect(page.get_by_role("listitem", name="Ogre").get_by_role("meter")).to_have_text("25 / 30")
    expect(page.get_by_role("listitem", name="하늘")).to_contain_text("you")
    assert sum("bob enters" in line for line in lines(page)) == 1

    bob.send("pause")
    expect(panel(page, "Status")).to_contain_text("Paused by bob")
    expect(button(page, "Hit")).to_be_disabled()
    for part in (page.get_by_role("listitem", name="bob"), button(page, "Rematch"), box(page)):
        expect(part).to_be_in_viewport(ratio=0.99)
    assert fits(page) and button(page, "Rematch").bounding_box()["height"] >= 40
    button(page, "Unpause").click()
    bob.through("Fight!")

    bob.send("end")
    expect(panel(page, "Status")).to_contain_text("bob wins!")
    button(page, "Rematch").click()
    expect(page.get_by_role("listitem", name="Ogre").get_by_role("meter")).to_have_text("30 / 30")


def test_the_game_in_the_docs_is_playable(stack, new_page, tmp_path):
    game, command = re.findall(r"^```\w+\n(.*?)^```", (ROOT / "docs/page.md").read_text(), re.MULTILINE | re.DOTALL)
    (tmp_path / "race.py").write_text(game)
    server = stack.enter_context(ServerProcess(*command.replace("8080", "0").split()[2:], cwd=tmp_path))
    page = new_page(server.web_port)
    button(page, "Quick match").click()
    page.get_by_role("spinbutton", name="Steps").fill("5")
    button(page, "Run").click()
    expect(page.get_by_role("meter")).to_have_text("5 / 20")
    expect(button(page, "Run")).to_contain_text(re.compile(r"\d\.\d s"))


# Rooms


def test_a_matchs_name_is_shown_only_as_an_invitation(serve, new_page):
    server, _ = serve(*FLAGS)
    page = new_page(server.web_port)
    say(page, "/match table"), say(page, "/who")
    shows(page, "You joined a match."), shows(page, "1 in the match")
    expect(page.get_by_role("banner")).to_contain_text("in a match")
    assert "match-" not in page.inner_text("body")
    button(page, "Invite").click()
    friend = server.connect()
    friend.ask(lines(page)[-1].partition(" with ")[2], "You joined")
    friend.send("do room.close()")
    shows(page, "The match closed.")


def test_the_lobby_lists_rooms_to_watch_and_to_join(server, new_page, room):
    server.connect(room=f"table:{room}")
    page = new_page(server.web_port)
    row = panel(page, "Open rooms").get_by_role("listitem").filter(has=button(page, f"Join Table: {room}"))
    expect(row).to_contain_text("1 player · stakes: low")
    button(page, f"Watch Table: {room}").click()
    expect(page.get_by_role("banner")).to_contain_text(f"watching {room}")
    expect(panel(page, "Frames")).to_be_visible()
    expect(button(page, "Knock")).to_have_count(0)
    button(page, "Play").click()
    expect(button(page, "Knock")).to_be_visible()
    button(page, "Leave").click()

    name = panel(page, "Chat").get_by_label("Room name")
    name.fill("not a name"), name.press("Enter")
    shows(page, "bad_room")
    name.fill(f"c{room}"), name.press("Enter")
    shows(page, f"You joined c{room}.")
    expect(panel(page, "The game")).to_be_hidden()


def test_the_keyboard_keeps_its_place_from_room_to_room(serve, new_page):
    server, _ = serve(*FLAGS)
    page = new_page(server.web_port)
    panel(page, "Table").get_by_role("button", name="Quick match").press("Enter")
    expect(button(page, "Knock")).to_be_visible()
    expect(panel(page, "The game")).to_be_focused()
    for key in ("Tab", "ArrowRight", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    shows(page, "played 7")
    expect(page.get_by_role("form", name="Play").get_by_role("button")).to_be_focused()
    button(page, "Leave").press("Enter")
    expect(panel(page, "Open rooms")).to_be_visible()
    expect(panel(page, "The game")).to_be_focused()

    say(page, "/match table")
    expect(button(page, "Knock")).to_be_visible()
    expect(box(page)).to_be_focused()
    say(page, "/match table"), say(page, "/whoami"), shows(page, "You are guest")  # it leads to the same room
    button(page, "Knock").click()
    expect(panel(page, "Events")).to_contain_text("knocked")


# Actions


@pytest.mark.every_browser
def test_a_form_sends_each_kind_of_parameter(page):
    form = page.get_by_role("form", name="Bid")
    assert form.get_by_label("Gold").evaluate("(field) => [field.min, field.max]") == ["1", "9"]
    form.get_by_label("Gold").fill("4")
    form.get_by_label("Elements").fill("one")
    button(page, "Bid").click()
    shows(page, "bad_arguments")
    form.get_by_label("Elements").fill("[1, 2]")
    form.get_by_label("Elements").press("Enter")
    shows(page, 'Bid: [4,"hearts",false,[1,2],0.5,"none",true]')

    form.get_by_label("Suit").select_option(label="spades")
    form.get_by_label("Blind").check()
    form.get_by_label("Odds").fill("0")
    form.get_by_label("Note").fill("7")
    form.get_by_label("Loud").select_option(label="false")
    button(page, "Bid").click()
    shows(page, 'Bid: [4,"spades",true,[1,2],0,"7",false]')


def test_a_view_puts_a_cooldown_on_a_button_or_greys_it_and_the_game_still_answers(page, dealer):
    knock = button(page, "Knock")
    knock.click()
    expect(knock).to_be_disabled()
    expect(knock).to_contain_text(re.compile(r"\d\d s"))
    knock.press("Enter")
    shows(page, "Not so fast. too_soon")
    dealer.send("do room.timer.cancel('knock'); room.is_open = False")
    expect(knock).to_be_enabled()
    expect(knock).to_be_focused()
    expect(button(page, "Play")).to_be_disabled()
    expect(panel(page, "Waits")).to_have_count(0)


def test_a_pick_outlasts_changes_to_its_choices_until_it_is_gone(page, dealer):
    page.get_by_role("radio", name="9").check()
    dealer.send("do room.hand = [1, 9, 9]")
    expect(page.get_by_role("radio", name="1")).to_be_visible()
    for played, left in ((9, 2), (9, 1), (1, 0)):
        expect(page.get_by_role("radio", name=str(played)).first).to_be_checked()
        button(page, "Play").click()
        expect(page.get_by_role("radio")).to_have_count(left)
    assert [line[-1] for line in lines(page) if "played" in line] == ["9", "9", "1"]


# Views


@pytest.mark.every_browser
def test_values_are_drawn_by_their_shape_and_stay_text(page, dealer):
    thing, markup = panel(page, "Thing"), "<img src=x onerror=alert(1)>"
    for value, selector, texts in [
        ({"value": 12, "max": 30}, "[role=meter]", ["12 / 30"]),
        ([True, None, 0.1 + 0.2, 0, markup, []], "li", ["yes", "–", "0.3", "0", markup, "empty"]),
        ({"__proto__": 1, "time_left": 2, markup: 3}, "dt", ["__proto__", "time left", markup]),
        ([{"name": markup, "gold": 5, "curse": None}], "h3, dt, dd", [markup, "gold", "5"]),
        ([{"x": 1}, {"x": 2, "constructor": 3}], "th, td", ["x", "constructor", "1", "–", "2", "3"]),
        ({"ann": {"x": 1}, "__proto__": {"x": 2}}, "tbody :is(th, td)", ["ann", "1", "__proto__", "2"]),
        ({"map": {"size": 9}, "me": {"gold": 1}}, "dt", ["map", "size", "me", "gold"]),
        ([{}, {}], "li", ["empty", "empty"]),
    ]:
        dealer.send(f"do room.shown = None; room.timer.after(0.03, setattr, room, 'shown', {value!r})")
        expect(thing.locator(selector)).to_have_text(texts)
        assert page.locator("main img").count() == 0


def test_a_countdown_runs_by_itself_and_holds_in_a_pause(page, dealer):
    timer = panel(page, "Thing").get_by_role("timer")
    dealer.send("do room.clock = room.timer.child(); room.shown = room.clock.after(7200, key='x'); room.clock.pause()")
    expect(timer).to_have_text("2:00:00")
    dealer.send("do room.clock.resume()")
    expect(timer).to_contain_text("1:59:")
    seen = timer.text_content()
    expect(timer).not_to_have_text(seen)
    dealer.send("do room.clock.pause(); room.shown.reschedule(2.5)")
    expect(timer).to_have_text("2.5 s")
    assert timer.evaluate("(bar) => bar.style.getPropertyValue('--part')") < "0.9"


def test_redraws_keep_the_focus_typed_text_and_a_selection_and_announce_nothing(page, dealer):
    def wait_for_redraws():
        frames = panel(page, "Frames").locator(".text")
        first = int(frames.text_content())
        wait_until(lambda: int(frames.text_content()) > first + 3)

    dealer.send("do room.tick(); room.shown = ['old', 'chosen']")
    page.get_by_text("chosen").evaluate("(text) => getSelection().selectAllChildren(text)")
    dealer.send("do room.shown = ['chosen', 'new']; room.emit('boom')")
    expect(panel(page, "Thing")).to_contain_text("new")
    wait_for_redraws()
    assert page.evaluate("String(getSelection())").strip() == "chosen"

    note, announced = page.get_by_label("Note"), lines(page)
    note.fill("half a wo")
    dealer.send("do room.hand = [1]; room.shown = {'a': 1}")
    wait_for_redraws()
    page.keyboard.type("rd")
    expect(note).to_have_value("half a word")
    assert lines(page) == announced
    assert page.locator("#game :is([aria-live], [role=log], [role=status], [role=alert], output)").count() == 0


def test_huge_views_and_a_flood_of_events_stay_bounded_and_playable(page, dealer):
    page.set_viewport_size(PHONE["viewport"])
    thing = panel(page, "Thing")
    for value, text in [
        ("list(range(50_000))", "and 49,900 more"),
        ("{f'k{n}': {'x': n, 'y': [n] * 5} for n in range(5000)}", "more"),
        ("[[[0] * 50] * 50] * 50", "and 49 more"),
        ("__import__('functools').reduce(lambda inner, n: {f'key{n}': inner, 'n': n}, range(25), 0)", "{…}"),
        ("{'k' * 5000: 'x' * 100_000}", "xxx…"),
    ]:
        dealer.send(f"do room.shown = {value}")
        expect(thing).to_contain_text(text)
        assert thing.locator("*").count() < 2000 and len(thing.text_content()) < 5000 and fits(page)
    dealer.send("do [room.emit('boom', n) for n in range(3000)]")
    expect(panel(page, "Events").get_by_role("listitem").first).to_have_text("boom 2999")
    expect(panel(page, "Events").get_by_role("listitem")).to_have_count(20)
    button(page, "Play").click()
    shows(page, "played 3")


def test_it_has_a_dark_side(server, new_page):
    colour = "getComputedStyle(document.body).backgroundColor.match(/\\d+/g).map(Number)"
    light, dark = (new_page(server.web_port, color_scheme=scheme).evaluate(colour) for scheme in ("light", "dark"))
    assert min(light) > 200 > 50 > max(dark)
