"""What a user does in a tab."""

from playwright.sync_api import expect


def press(tab, name, within=None):
    (within or tab).get_by_role("button", name=name, exact=True).click()


def confirm(tab, words=""):
    expect(tab.get_by_role("dialog")).to_contain_text(words)
    press(tab, "Confirm")


def follow(tab, name):
    with tab.expect_navigation():
        tab.get_by_role("link", name=name, exact=True).first.click()


def status(tab):
    return expect(tab.locator(".standing .badge"))


def toast(tab):
    return expect(tab.locator("#toast"))
