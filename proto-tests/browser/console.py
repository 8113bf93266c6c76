"""The console in Chromium, on data written by a plain memcached client."""

import json
import os
import unittest
from datetime import UTC, datetime
from urllib.parse import quote

from browser import InBrowser
from pymemcache.client.base import Client
from selenium.webdriver.common.keys import Keys

SITE = f"http://127.0.0.1:{os.environ['HTTP_PORT']}"
MARKUP = "\"'><img/src=x/onerror=document.title=1><script>document.title=1</script>"
CLIENT = Client(("127.0.0.1", int(os.environ["SERVER_PORT"])), default_noreply=False)


def write(kind, hour, event):
    counter = f"{kind}::{hour}::counter"
    CLIENT.add(counter, 0)
    number = CLIENT.incr(counter, 1)
    CLIENT.add(f"{kind}::{hour}::{number}", json.dumps(event))


def setUpModule():
    for number in range(1, 121):
        write("RouterError", "2015062216", {"n": number, "link": {"port": 7}})
    CLIENT.delete("RouterError::2015062216::118")
    write("RouterError", "2015062219", {})
    write(MARKUP, "2015062100", {MARKUP: MARKUP})


def tearDownModule():
    CLIENT.close()


class Browsing(InBrowser):
    """What works with or without scripts."""

    def test_a_cell_leads_to_its_events(self):
        self.browser.get(f"{SITE}/?day=2015-06-22")
        cell = self.find("tbody td a[href*='2015062216']")
        self.assertEqual(cell.text, "120")
        cell.click()
        self.assertEqual(self.find(".event .number").text, "120")
        self.assertIn("118", self.find(".gap").text)
        self.assertIn("RouterError::2015062216::counter", self.find("#keys-used").text)
        self.assertEqual(self.find("#live").is_displayed(), self.scripts)

        self.assertIn('"port": 7', self.find(".json").text)
        self.find(".json details details summary").click()
        self.assertNotIn("port", self.find(".json").text)

        self.follow("Older ›")
        self.find("#event-69:first-child")
        self.follow("Older ›")
        self.find("#event-1:last-child")
        self.assertEqual(len(self.all(".event")), 19)

    def test_markup_is_shown_and_not_run(self):
        def check(selector):
            self.assertIn(MARKUP[2:], self.find(selector).get_attribute("textContent"))
            self.assertEqual(self.all("main img, main script"), [])
            self.assertTrue(self.browser.title.endswith("tallyd"))

        self.browser.get(f"{SITE}/?day=2015-06-21&filter={quote(MARKUP)}")
        check("tbody th")
        self.find("tbody td a").click()
        check(".json")
        self.find(".event .body a").click()
        check("#value")
        check("h1")
        self.follow("Keys")
        self.find("[name=prefix]").send_keys(MARKUP, Keys.ENTER)
        check(".heading code")
        check("tbody td")
        statement = "SELECT d.* FROM default d WHERE META(d).id LIKE '%2015062100::1'"
        self.browser.get(f"{SITE}/query?statement={quote(statement)}")
        check("#result th")
        check("#result td")

    def test_a_query_writes_only_when_allowed(self):
        key = type(self).__name__
        self.browser.get(f"{SITE}/query")
        self.find("textarea").send_keys(f"INSERT INTO default VALUES ('{key}', 7)")
        self.find("#query .primary").click()
        self.assertIn("was not run", self.find("#error").text)
        self.assertIsNone(CLIENT.get(key))
        self.find("#query [formmethod=post]").click()
        self.assertEqual(self.find("#result h2").text, "1 document changed")
        self.assertEqual(CLIENT.get(key), b"7")


class WithoutScripts(Browsing, unittest.TestCase):
    scripts = False


class WithScripts(Browsing, unittest.TestCase):
    def test_the_tail_adds_events_and_keeps_folds(self):
        write("Tailed", "2015062300", {"n": 1})
        self.browser.get(f"{SITE}/events?type=Tailed&hour=2015062300")
        self.find("#event-1 summary").click()
        self.find("#live").click()
        write("Tailed", "2015062300", {"n": MARKUP})
        self.assertIn(MARKUP[2:], self.find("#event-2:first-child").text)
        self.assertEqual(self.all("main img, main script, #event-1 > [open]"), [])
        self.assertEqual(self.find("#total").text, "2 events")

    def test_today_refreshes_by_itself(self):
        now = datetime.now(UTC)
        self.browser.get(f"{SITE}/?day={now:%Y-%m-%d}")
        write("Fresh", f"{now:%Y%m%d%H}", {})
        self.assertEqual(self.find("tbody td a[href*=Fresh]").text, "1")

    def test_arrows_move_between_cells_with_events(self):
        self.browser.get(f"{SITE}/?day=2015-06-22")
        self.find("tbody td a").send_keys(Keys.ARROW_RIGHT)
        focused = self.browser.switch_to.active_element
        self.assertIn("hour=2015062219", focused.get_attribute("href"))


if __name__ == "__main__":
    unittest.main()
