"""The console in Chromium, on data written by a plain memcached client."""

import json
import os
import unittest
from datetime import UTC, datetime
from urllib.parse import quote

from browser import InBrowser
from pymemcache.client.base import Client
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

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
    for hour in ("2015051203", "2015051203", "2015051209", "2015052000"):
        write("Net::ReadTimeout", hour, {"error": "Timed out", "status": 504})
    write("Net::OpenTimeout", "2015051209", {"error": "refused", "status": 502})
    write("Skewed", "2962010100", {})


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

    def texts(self, selector):
        return [it.text for it in self.all(selector)]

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
        question = f"text={quote(MARKUP)}&type={quote(MARKUP)}"
        self.browser.get(f"{SITE}/search?{question}")
        check("#matched-types a")
        check(".event .kind")
        check(".event .line")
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

    def test_weeks_and_months_lead_to_their_events(self):
        self.browser.get(f"{SITE}/")
        self.assertNotIn("2962", self.find("h1").text)
        self.browser.get(f"{SITE}/?day=2015-05-12")
        self.follow("Week")
        self.find(".heat.week")
        self.assertEqual(self.find("h1").text, "11 May to 17 May 2015")
        self.assertEqual(self.texts("tbody .total"), ["3", "1"])
        self.follow("Month")
        self.find(".heat.month")
        self.assertEqual(self.texts("tbody tr:first-child td a"), ["3", "1"])
        self.find("tbody td a").click()
        self.find("#matches")
        self.assertEqual(self.texts(".event .kind"), ["Net::ReadTimeout"] * 3)

    def test_a_click_on_a_bar_narrows_a_search(self):
        self.browser.get(f"{SITE}/search")
        self.find("[name=since]").send_keys("2015-05-01")
        self.find("[name=until]").send_keys("2015-05-31")
        self.find("[name=text]").send_keys("timed OUT", Keys.ENTER)
        self.assertEqual(self.find("#total").text, "4 matching events")
        self.assertEqual(self.texts(".chart .figure"), ["3", "1"])
        self.find(".chart a[href]").click()
        self.find("[name=since][value='2015-05-12']")
        self.assertEqual(self.texts(".chart .figure"), ["2", "1"])
        self.find(".chart a[href]").click()
        self.find(".chart .chosen")
        self.assertEqual(self.texts(".event .when"), ["2015-05-12 03h"] * 2)
        self.assertEqual(self.find("#total").text, "3 matching events")

        self.find("[name=text]").clear()
        self.find("[name=field]").send_keys("status")
        Select(self.find("[name=test]")).select_by_visible_text("at most")
        self.find("[name=value]").send_keys("503", Keys.ENTER)
        self.find("[name=value][value='503']")
        self.assertEqual(self.texts(".event .kind"), ["Net::OpenTimeout"])

    def test_the_examples_keep_types_with_colons_apart(self):
        self.browser.get(f"{SITE}/query")
        self.follow("Totals by type")
        self.find("#result")
        self.assertIn("Net::ReadTimeout 4", self.texts("#result tr"))
        self.assertIn("Net::OpenTimeout 1", self.texts("#result tr"))
        self.follow("Busiest hours")
        self.find("#result th:nth-child(3)")
        rows = self.texts("#result tr")
        self.assertIn("Net::ReadTimeout 2015-05-12T03:00:00Z 2", rows)

    def test_numbers_beside_a_time_or_a_label_are_drawn(self):
        def bars(statement):
            self.browser.get(f"{SITE}/query?statement={quote(statement)}")
            self.find("#result")
            return [it.get_attribute("textContent") for it in self.all(".chart title")]

        by_hour = """SELECT META().event.hour, COUNT(*) AS n FROM default
            WHERE META().event.hour LIKE '2015-06-22%'
            GROUP BY META().event.hour ORDER BY n"""
        self.assertEqual(
            bars(by_hour), ["2015-06-22T16:00:00Z: 119", "2015-06-22T19:00:00Z: 1"]
        )
        self.assertEqual(self.find("#chart h2").text, "n by hour")
        self.assertEqual(self.texts(".chart .figure"), ["119", "1"])
        days = "['2015-06-04', '2015-06-01', '2015-06-02']"
        self.assertEqual(
            bars(f"SELECT day, 1 AS n FROM {days} day")[1:],
            ["2015-06-02: 1", "2015-06-03T00:00:00Z: none", "2015-06-04: 1"],
        )

        rows = json.dumps([[MARKUP, 1.23456], ["below", -2.5]])
        signed = bars(f"SELECT r[0] AS label, r[1] AS change FROM {rows} r")
        self.assertEqual(signed, [f"{MARKUP}: 1.23456", "below: -2.5"])
        self.assertEqual(self.texts(".chart .figure"), ["1.23", "-2.5"])
        self.assertEqual(self.all("main img, main script"), [])
        above, below = (it.rect for it in self.all(".chart .count"))
        self.assertAlmostEqual(above["y"] + above["height"], below["y"], delta=1)
        self.assertAlmostEqual(below["height"] / above["height"], 2.025, delta=0.1)

        self.assertEqual(bars("SELECT a, a AS b FROM ['x', 'y'] a"), [])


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
