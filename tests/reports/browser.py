"""Headless Chromium. Any console error, dialog or request to the outside fails the test."""

import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    assert program, "The browser tests need Chromium on the PATH: run .ci/browser."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def problems():
    """What went wrong in the page. A test that provokes an error takes it off the list."""
    found = []
    yield found
    assert found == [], found


@pytest.fixture
def page(browser, problems):
    def is_outside(url):
        return urlsplit(url).scheme not in ("file", "data") and urlsplit(url).hostname != "127.0.0.1"

    context = browser.new_context(viewport={"width": 1280, "height": 900})
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    context.route(is_outside, lambda route: (problems.append(route.request.url), route.abort()))
    page = context.new_page()
    page.set_default_timeout(60_000)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    yield page
    context.close()


def layout_faults(page):
    """A page wider than its window, and plots' text that leaves its plot or runs into other text."""
    return page.evaluate("""() => {
        const faults = [];
        if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
        for (const plot of document.querySelectorAll("svg")) {
            if (!plot.checkVisibility()) continue;
            const frame = plot.getBoundingClientRect();
            const texts = [...plot.querySelectorAll("text")]
                .map((text) => [text.textContent, text.getBoundingClientRect()]);
            texts.forEach(([text, a], at) => {
                const out = Math.max(frame.left - a.left, a.right - frame.right, frame.top - a.top);
                if (Math.max(out, a.bottom - frame.bottom) > 1) faults.push(`cut off: ${text}`);
                for (const [other, b] of texts.slice(0, at)) {
                    const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
                    const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
                    if (across > 1 && down > 0.35 * a.height) faults.push(`${text} on ${other}`);
                }
            });
        }
        return faults;
    }""")
