"""Reading what a widget's screen or a report's section shows."""

from bs4 import BeautifulSoup


def parsed(html):
    return BeautifulSoup(html, "html.parser")


def pane(screen, field="output"):
    return parsed(next(each["html"] for each in screen["texts"] if each["field"] == field))


def texts_of(page, selector):
    return [each.get_text() for each in page.select(selector)]
