"""Two ways to work a page. Both count what they press, since a question may take only two steps."""

from playwright.sync_api import expect

_MOST_TABS = 80
_FOCUS = """([control]) => {
    const focused = document.activeElement;
    if (focused === control) return getComputedStyle(control).outlineStyle === "none" ? "unmarked" : "shown";
    return focused.matches(".skip") && control.closest("main") ? "may skip" : "elsewhere";
}"""


class WithMouse:
    def __init__(self, page):
        self.page, self.steps = page, 0

    def press(self, control):
        self.steps += 1
        control.click()

    def type(self, field, text):
        field.click()
        self.page.keyboard.type(text)


class WithKeyboard(WithMouse):
    """Only Tab, Enter and text: it never calls `focus()`, which would reach what a person cannot."""

    def press(self, control):
        self.steps += 1
        self._tab_to(control)
        self.page.keyboard.press("Enter")

    def type(self, field, text):
        self._tab_to(field)
        self.page.keyboard.type(text)

    def _tab_to(self, control):
        expect(control).to_be_visible()
        self.page.wait_for_load_state()
        for _ in range(_MOST_TABS):
            focus = control.evaluate_all(_FOCUS)  # in one step, which a refresh cannot come between
            assert focus != "unmarked"
            if focus == "shown":
                return
            self.page.keyboard.press("Enter" if focus == "may skip" else "Tab")
        raise AssertionError(f"Tab never reached {control}")
