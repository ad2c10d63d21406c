"""The inspector, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import ServerProcess
from tests.web.browsers import CHROMIUM
from tests.web.stage import MARKUP

pytestmark = pytest.mark.parametrize("browser", [CHROMIUM], indirect=True)


def test_the_hog_among_200_rooms_is_first_and_its_page_shows_why(new_page):
    flags = ("--metrics-port", 0, "--inspect", "--room", "match=tests.web.stage:Match", "--max-rate", 0)
    with ServerProcess(*flags) as server:
        ann = server.connect("하늘")
        for name in [*(f"m{number}" for number in range(199)), "hog"]:
            ann.ask(f"/join {name}", "You joined")
        assert f"Inspector on http://127.0.0.1:{server.metrics_port}/\n" in server.banner
        page = new_page(server.metrics_port)
        first = page.locator("#rooms tr").first
        expect(first.get_by_role("link")).to_have_text("hog")
        expect(first).to_contain_text("Match.find_paths")
        expect(first).to_have_class(re.compile("heavy"))
        expect(page.locator("#rooms tr")).to_have_count(201)

        first.click()
        expect(page.locator("#functions tr").first).to_contain_text(re.compile(r"Match.find_paths stage.py:\d+"))
        expect(page.locator("#members")).to_contain_text("하늘 #1")
        child = page.locator(".timer").last
        expect(child.locator("bdi")).to_have_text([MARKUP, MARKUP])
        assert page.locator("img").count() == 0
        expect(child.locator(".due")).not_to_have_text(child.locator(".due").inner_text())

        page.get_by_role("searchbox").fill("m19")
        expect(page.locator("#rooms tr")).to_have_count(10)
        ann.ask("close", "closed")
        expect(page.locator("#room-summary")).to_contain_text("not open")
        loaded = page.evaluate("performance.getEntries().map((each) => each.name).filter((name) => name.includes(':'))")
        assert [url for url in loaded if not url.startswith(f"http://127.0.0.1:{server.metrics_port}/")] == []
    expect(page.get_by_role("status")).to_contain_text("No answer")


def test_a_job_that_does_not_end_is_named_while_it_runs_and_afterwards(new_page, tmp_path):
    with ServerProcess("--metrics-port", 0, "--inspect", "--room", "stuck=tests.web.stage:Stuck") as server:
        ann = server.connect("ann")
        ann.ask("/join 늪", "You joined")
        page = new_page(server.metrics_port)
        ann.send(f"{tmp_path / 'go on'}")
        expect(page.get_by_role("status")).to_have_text("Held")
        expect(page.locator("#holdup")).to_contain_text(re.compile(r"has been held for [\d.]+ s, by room 늪:"))
        expect(page.locator("#holdup li").first).to_have_text(re.compile(r"Stuck.on_message stage.py:\d+"))
        (tmp_path / "go on").touch()
        expect(page.get_by_role("status")).to_have_text("Live")
        expect(page.locator("#holdup")).to_contain_text("s ago, the event loop had been held")
