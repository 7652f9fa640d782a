"""Uses report.html as a reader would. Arguments: Chromium, a run, a folder for screenshots."""

import sys
from pathlib import Path
from urllib.parse import unquote, urlparse

from playwright.sync_api import expect, sync_playwright

CHROMIUM, RUN, *SCREENSHOTS = sys.argv[1:]
ROWS = "main > details"
# The lowest contrast between any text that shows and the colour behind it, as WCAG defines it.
LOWEST_CONTRAST = """() => {
  const luminance = (colour) => colour.match(/[\\d.]+/g).slice(0, 3)
    .map((part) => part / 255)
    .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4))
    .reduce((sum, part, index) => sum + part * [0.2126, 0.7152, 0.0722][index], 0);
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
  };
  const shown = [...document.querySelectorAll("body *")].filter((node) => node.innerText);
  return Math.min(...shown.map((node) => {
    const pair = [getComputedStyle(node).color, behind(node)].map(luminance);
    return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
  }));
}"""
surprises = []


def visit(browser, file, **options):
    page = browser.new_page(offline=True, **options)
    page.set_default_timeout(120_000)
    address = Path(RUN, file).as_uri()
    page.on("request", lambda request: request.url == address or surprises.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, surprises.append)
    page.goto(address)
    return page


def photograph(page, name, whole=True):
    for folder in SCREENSHOTS:
        page.evaluate("scrollTo(0, 0)")
        page.screenshot(path=f"{folder}/{name}.png", full_page=whole)


def check_content(page):
    statuses = page.locator(ROWS).evaluate_all("rows => rows.map(row => row.dataset.status)")
    assert statuses == ["failed", "failed", "fixed", "not_run", "known", "passed"], statuses
    markup = page.locator(ROWS).first
    expect(markup.locator(".name")).to_have_text('<b>markup & "quotes"')
    expect(markup.locator("dd pre").nth(1)).to_contain_text("</script><img src=x")
    expect(page.locator("img")).to_have_count(0)

    eventful = page.locator("#s-eventful")
    lanes = eventful.locator(".timeline tbody tr").evaluate_all(
        "rows => rows.map(row => row.classList[0])"
    )
    assert set(lanes) == {"step", "process", "request", "fault"}, lanes
    expect(eventful.locator(".tree li", has_text="survived")).to_contain_text("sleep 600")
    expect(eventful.locator(".credentials tr", has_text="leaked")).to_contain_text("notes.txt")
    links = page.locator(".files a").evaluate_all("links => links.map(link => link.href)")
    assert links and all(Path(unquote(urlparse(link).path)).is_file() for link in links), links


def check_looks(browser):
    backgrounds = set()
    for theme in ("light", "dark"):
        page = visit(browser, "report.html", color_scheme=theme)
        page.locator("#s-eventful").get_by_text("What ran").click()
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert page.evaluate(LOWEST_CONTRAST) >= 4.5, theme
        photograph(page, theme)
    assert len(backgrounds) == 2
    page.set_viewport_size({"width": 400, "height": 800})
    photograph(page, "narrow")
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def check_keyboard(page):
    shown = page.locator(f"{ROWS}:not([hidden])")
    expect(shown).to_have_count(5000)
    assert page.evaluate("document.querySelectorAll('*').length") < 5000 * 10
    photograph(page, "large", whole=False)

    page.keyboard.press("/")
    page.keyboard.insert_text("MANY 499")
    expect(shown).to_have_count(15)
    for key in ("Enter", "j", "j", "k", "Enter"):
        page.keyboard.press(key)
    expect(shown.nth(1).locator(".name")).to_have_text("many/1499")
    expect(shown.nth(1).locator(".tree")).to_contain_text("echo fine")
    expect(shown.nth(1).locator("p").first).to_have_text("--><img src=x>")

    for key in ("Escape", "/", "Tab", "Space"):
        page.keyboard.press(key)
    expect(shown).to_have_count(2)
    page.get_by_role("link", name="recovers").press("Enter")
    expect(page.locator("summary:focus .name")).to_have_text("many/4321")
    expect(page.locator("summary:focus + section")).to_be_in_viewport()


expect.set_options(timeout=60_000)
with sync_playwright() as playwright:
    no_network = ["--host-resolver-rules=MAP * ~NOTFOUND"]
    browser = playwright.chromium.launch(executable_path=CHROMIUM, args=no_network)
    check_content(visit(browser, "report.html"))
    check_looks(browser)
    check_keyboard(visit(browser, "large.html"))
    without_scripts = visit(browser, "report.html", java_script_enabled=False)
    expect(without_scripts.locator("#s-eventful .timeline")).to_be_visible()
assert not surprises, surprises
print("checked")
