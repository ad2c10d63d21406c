"""The werewolf example's own page, under uvicorn."""

from playwright.sync_api import expect

from tests.asgi.hosts import Site


def button(page, name):
    return page.get_by_role("button", name=name)


def test_friends_play_by_an_invite_link_through_a_deploy_and_a_latecomer_watches(new_page, stack, tmp_path):
    def serve(port=None):
        env = {"WEREWOLF_SECRET": "s" * 32}
        return stack.enter_context(Site("uvicorn", tmp_path, "werewolf_web:app", port=port, env=env))

    def log_in(name, path="/"):
        page = new_page(site.port, path)
        expect(page.get_by_label("Your name")).to_be_focused()
        page.keyboard.type(name)
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_have_text(name)
        return page

    site = serve()
    ann = log_in("ann")
    button(ann, "Host for friends").click()
    expect(ann.get_by_role("heading", name="Waiting for players")).to_be_focused()
    invite = ann.get_by_label("Invite link").input_value().removeprefix(site.url)
    bob, sky = log_in("bob", invite), log_in("하늘", invite)
    expect(ann.get_by_role("listitem")).to_have_text(["ann", "bob", "하늘"])
    button(ann, "Start").click()
    expect(bob.get_by_role("timer")).to_contain_text(" s")
    role = sky.locator("#role").inner_text()

    wes = log_in("wes", invite)
    expect(wes.locator("#role")).to_have_text("You are watching.")
    expect(button(wes, "vote")).to_have_count(0)

    site.stop()
    expect(sky.get_by_role("status")).to_have_text("Reconnecting…")
    site = serve(site.port)
    for page, name in [(ann, "ann"), (bob, "bob"), (sky, "하늘"), (wes, "wes")]:
        expect(page.get_by_role("status")).to_have_text(name)
    expect(ann.locator("#watching")).to_have_text("Watching: wes")
    expect(sky.locator("#role")).to_have_text(role)
    for page, name in [(ann, "bob"), (sky, "bob"), (bob, "ann")]:
        button(page, f"vote {name}").click()
    expect(wes.get_by_role("log")).to_contain_text("bob is hanged.")
    expect(wes.get_by_role("heading", name="The game is over")).to_be_visible()

    for page in (ann, wes):
        button(page, "Leave").click()
    button(ann, "Quick match").click()
    expect(wes.get_by_role("listitem")).to_contain_text(["Waiting for players: 1 at the table"])
    button(wes, "Watch table").click()
    expect(ann.locator("#watching")).to_have_text("Watching: wes")
