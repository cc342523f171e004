"""The explorer's frame rate while a slider is dragged. Also takes the README's picture."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from .report import DOCS, publish
from .servers import QUIET_BROWSER, Server

# Moves a slider on every frame for two seconds, and counts the answers that were drawn.
_DRAG = """async (name) => {
  const slider = document.querySelector(`[type=range][aria-label=${name}]`);
  let drawn = 0;
  const shown = document.getElementById("shown");
  new MutationObserver(() => drawn++).observe(shown, { childList: true });
  for (const start = performance.now(); performance.now() - start < 2000; ) {
    slider.value = 100 + (performance.now() - start) / 10;
    slider.dispatchEvent(new Event("input"));
    await new Promise(requestAnimationFrame);
  }
  return drawn / 2;
}"""


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder)) as server,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET_BROWSER
        )
        rows = []
        for view, slider in (
            ("cdr&mu.beta=2&mu.nu=0.02&mu.rho=0.25&t=1.2", "beta"),
            ("navier-stokes", "reynolds"),
        ):
            page = browser.new_page(viewport={"width": 1200, "height": 740})
            page.goto(f"{server.url}/#model={view}")
            page.get_by_text("answered").wait_for()
            if not rows:
                page.screenshot(path=DOCS / "explorer.png")
            rows.append([f"`{view.partition('&')[0]}`", f"{page.evaluate(_DRAG, slider):.0f}"])
    publish("performance.md", "explorer", ["dragging a slider", "redraws a second"], rows)


if __name__ == "__main__":
    main()
