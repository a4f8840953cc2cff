"""The HTML report, as a reader has it in a browser."""

from __future__ import annotations

import importlib
from typing import Any


class Page:
    def __init__(self, browser: Any) -> None:
        self.browser = browser

    def find(self, selector: str) -> Any:
        return self.browser.find_element("css selector", selector)

    def run(self, script: str, *arguments: object) -> Any:
        return self.browser.execute_script(script, *arguments)

    def texts(self, selector: str) -> list[str]:
        """Of what is on show."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter(node => node.checkVisibility()).map(node => node.textContent)"""
        return list(self.run(script, selector))

    def frames(self) -> set[str]:
        return set(
            self.run(
                "return [...document.querySelectorAll('g.frame')].map(g => g.getAttribute('name'))"
            )
        )

    def places(self) -> list[str]:
        return self.texts("tr.row td:last-child")

    def press(self, *keys: str) -> None:
        for key in keys:
            self.browser.switch_to.active_element.send_keys(key)

    def focus(self) -> str:
        return str(
            self.run("return document.activeElement.id || document.activeElement.textContent")
        )


def key(name: str) -> str:
    """Such as "TAB". Only a test that has a browser can count on Selenium."""
    return str(getattr(importlib.import_module("selenium.webdriver").Keys, name))
