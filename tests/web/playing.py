"""What a player does on the bundled page."""

from playwright.sync_api import expect

PHONE = {"viewport": {"width": 320, "height": 600}}


def box(page):
    return page.get_by_label("A line to send")


def say(page, line):
    box(page).fill(line)
    box(page).press("Enter")


def shows(page, text):
    expect(page.get_by_role("log")).to_contain_text(text)


def lines(page):
    return page.locator("#scroller p").all_text_contents()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def panel(page, name):
    return page.get_by_role("region", name=name, exact=True)
