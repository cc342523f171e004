"""The pages, in a real browser."""

import io
import json
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.servers import QUIET_BROWSER
from dldmf_model import Store
from tests.support import Server, variant

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)


@pytest.fixture
def page(browser):
    """Every test also checks for console errors, and for requests to another host."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on(
        "console",
        lambda m: m.type == "error" and "status of 4" not in m.text and faults.append(m.text),
    )
    page.on(
        "request",
        lambda r: "//127.0.0.1:" in r.url or r.url.startswith("data:") or faults.append(r.url),
    )
    yield page
    page.close()
    assert not faults


def type_in(page, name, value):
    page.get_by_label(f"{name} value", exact=True).fill(str(value))
    page.keyboard.press("Enter")


def test_the_view_follows_the_keyboard_and_lives_in_the_address(page, server):
    page.goto(server.url)
    expect(page.locator("#source")).to_have_text("surrogate")
    page.get_by_role("slider", name="rho").press("End")
    expect(page.locator("#shown")).to_contain_text("rho = 60")
    expect(page.locator("#source")).to_have_text("solver")
    page.get_by_label("Overlay").check()
    page.wait_for_url("**overlay=1")
    page.reload()
    expect(page.locator("#shown")).to_contain_text("rho = 60")
    expect(page.get_by_label("Overlay")).to_be_checked()


def test_a_slow_answer_never_outlasts_a_later_one_and_a_refusal_hides_the_plot(page, server):
    page.goto(server.url)
    expect(page.locator("#shown")).to_contain_text("beta = 1")
    held = []
    page.route("**/v1/solve", lambda route: held.append(route), times=1)
    for beta in (5, 6, 7):
        type_in(page, "beta", beta)
    expect(page.locator("#answer")).to_have_attribute("aria-busy", "true")
    held[0].continue_()
    expect(page.locator("#shown")).to_contain_text("beta = 7")
    type_in(page, "nu", -1)
    expect(page.get_by_role("alert")).to_contain_text("nu is -1")
    expect(page.locator("#map")).to_be_hidden()


def test_what_is_copied_and_downloaded_is_what_is_shown(page, server, cdr):
    page.goto(f"{server.url}/#model=cdr&mu.beta=3&mu.nu=0.5&mu.rho=2&t=0.25")
    expected = cdr.solve([3, 0.5, 2], x=[0], t=[0.25]).u.item()
    page.get_by_text("Copy as curl").click()
    answer = subprocess.check_output(page.locator("#snippet").input_value(), shell=True)
    assert json.loads(answer)["u"][0][0] == pytest.approx(expected, abs=1e-5)
    page.get_by_text("Copy as Python").click()
    code = page.locator("#snippet").input_value() + "\nprint(solution.u[0, 0])"
    assert float(subprocess.check_output([sys.executable, "-c", code])) == pytest.approx(
        expected, abs=1e-5
    )
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    assert pd.read_csv(io.BytesIO(download.value.path().read_bytes()))["u"][0] == pytest.approx(
        expected, abs=1e-5
    )


def test_a_flow_plays_at_phone_width(page, server):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(server.url)
    page.get_by_label("Model").select_option("navier-stokes")
    expect(page.locator("#shown")).to_contain_text("vorticity at reynolds = 550, t = 0.8")
    page.get_by_label("Field").select_option("velocity_x")
    page.get_by_text("Play").click()
    expect(page.locator("#shown")).to_contain_text(re.compile(r"velocity_x .* t = [2-9]"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_with_a_key_and_markup_in_a_description(page, tmp_path):
    markup = "<img src=x onerror=alert(1)><b>bold</b>"
    Store(tmp_path).add(variant(Store(tmp_path).read("cdr"), name="marked", description=markup))
    with Server(tmp_path, "--read-key", "a-read-key") as server:
        page.goto(f"{server.url}/#model=marked")
        page.get_by_label("API key").fill("a-read-key")
        page.keyboard.press("Enter")
        expect(page.locator("#description")).to_have_text(markup)
        expect(page.locator("#source")).to_have_text("surrogate")
        assert "a-read-key" not in page.url


@pytest.mark.slow
def test_a_fine_tune_is_followed_to_its_version(page, server):
    page.goto(f"{server.url}/#model=cdr&mu.beta=3&mu.nu=1&mu.rho=58")
    expect(page.locator("#source")).to_have_text("solver")
    page.get_by_text("Fine-tune here").click()
    expect(page.get_by_role("status")).to_contain_text("The error fell", timeout=120_000)
    expect(page.locator("#source")).to_have_text("surrogate")


def test_the_api_documentation_works_offline(page, server):
    page.goto(f"{server.url}/docs")
    expect(
        page.get_by_text("u for one μ or a batch").or_(page.locator('[data-path="/v1/solve"]'))
    ).to_be_visible()
