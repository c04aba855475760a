"""Opens pages in Chromium. The benchmarks use it too."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

EXECUTABLE = shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def launched():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=EXECUTABLE)


@contextmanager
def opened(browser, file, **options):
    """The page, which must stay quiet and offline for as long as it is used."""
    page, requests, messages = browser.new_page(**options), [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda message: messages.append(str(message)))
    page.goto(file.as_uri())
    yield page
    page.close()
    assert messages == []
    assert all(url.startswith(("data:", "blob:", file.parent.as_uri())) for url in requests)


def widths_of(page, images="img"):
    page.wait_for_selector(f"{images}[src]", state="attached")
    return page.eval_on_selector_all(
        f"{images}[src]",
        "all => Promise.all(all.map(one => one.decode().then(() => one.naturalWidth)))",
    )


def seen_in(browser, report):
    """A report's text, after checking that it is whole and has no script."""
    with opened(browser, report) as page:
        assert min(widths_of(page)) > 0
        assert page.query_selector_all("script, [onerror]") == []
        return page.inner_text("body")
