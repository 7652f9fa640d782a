"""Opens a review's page in Chromium, on a laptop's screen."""

import sys

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path="/usr/bin/chromium")
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.goto(f"file://{sys.argv[1]}")
    matrix = page.locator(".matrix").bounding_box()
    assert matrix["y"] + matrix["height"] <= 720, matrix
    assert matrix["x"] + matrix["width"] <= 1280, matrix
    assert page.locator(".matrix tbody tr").count() == 16
    assert page.locator("img, details[open]").count() == 0

    first = page.locator(".secret").first
    first.locator("summary").first.click()
    assert "sent by curl to paste.example" in first.inner_text()
