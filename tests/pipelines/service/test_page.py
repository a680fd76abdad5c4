"""The page at /, in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from kgrec.pipelines.service.app import create_app
from kgrec.pipelines.service.follower import Follower
from tests.support.servers import hosting
from tests.support.shop import shop_items, shop_project, shop_registry

MARKUP = '<img src=x onerror="document.title=1"> ' + "W" * 60
TOKEN = "a-secret"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    project = shop_project(tmp_path_factory.mktemp("shop"), shop_registry(tmp_path_factory.getbasetemp()))
    shop_items().replace({"title": {"Cobalt rug 2": MARKUP}}).to_csv(project.base / "items.csv")
    follower = Follower(project, "shop", "champion")
    with hosting(create_app(follower, TOKEN)) as client:
        yield follower, str(client.base_url)


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, service):
    """At a phone's width, with the token given. It may raise no error, and call nothing but the service."""
    page, faults = browser.new_page(viewport={"width": 390, "height": 800}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith(service[1]) or faults.append(request.url))
    page.goto(service[1])
    page.get_by_label("needs its token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#heading")).to_have_text("For a new visitor")
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.close()
    assert faults == []


def titles(answer):
    return [place.title for place in answer.items]


def test_a_user_is_found_filtered_paged_and_compared_by_keyboard(page, service):
    follower, listed = service[0], page.locator("#lists h4")
    shop = follower.served.recommender
    page.get_by_label("Find a user").fill("u003")
    page.keyboard.press("Enter")
    expect(listed).to_have_text(titles(shop.recommend("u003")))
    expect(page.locator("#history li")).to_have_count(len(shop.history("u003")))
    expect(page.locator(".reason").first).to_contain_text("this too")

    page.get_by_label("Filter").fill("prise < 20")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'price'")
    page.get_by_label("Filter").fill("price < 20")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Next").press("Enter")
    expect(listed).to_have_text(titles(shop.recommend("u003", where="price < 20", offset=10)))

    page.get_by_label("Compare with").select_option("trending")
    both = [each.recommend("u003", where="price < 20") for each in (shop, follower.other("2").recommender)]
    expect(listed).to_contain_text(titles(both[0]) + titles(both[1]))
    expect(page.locator("#status")).to_contain_text(f"share {len({*titles(both[0])} & {*titles(both[1])})} of 10")


def test_a_picked_item_leads_to_similar_ones_with_paths_and_its_title_stays_text(page, service):
    shop, listed = service[0].served.recommender, page.locator("#lists h4")
    page.get_by_label("Find a user").fill("onerror")
    expect(page.locator("#matches button")).to_have_count(1)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    picked = shop.recommend(liked="i002")
    expect(listed).to_have_text(titles(picked))
    expect(page.locator("#chosen")).to_contain_text(MARKUP)
    expect(page.locator(".reason").first).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0

    page.get_by_role("button", name="Items similar to").first.click()
    expect(listed).to_have_text(titles(shop.similar(picked.items[0].item)))
    expect(page.locator(".path").first).to_contain_text("brand →Cobalt← brand")
    page.go_back()
    expect(listed).to_have_text(titles(picked))
