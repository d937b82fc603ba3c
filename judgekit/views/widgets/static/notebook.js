// Sharing the keyboard and the window with the notebook around a widget.
import { isTextField } from "./dom.js";

/** Take the keyboard, once the widget is laid out, if its cell was just run or is in sight. */
export function offerFocus(root) {
  const observer = new ResizeObserver(() => {
    const { top, height } = root.getBoundingClientRect();
    if (!height) return;
    observer.disconnect();
    const other = document.activeElement;
    const isWriting = isTextField(other) || (other.isContentEditable && other.textContent);
    if (isWriting || !(wasJustRun(root) || (top >= 0 && top < innerHeight))) return;
    root.focus({ preventScroll: true });
    bringIntoView(root);
  });
  observer.observe(root);
}

/** Running a cell leaves it selected, or the one after it. */
function wasJustRun(root) {
  const cell = root.closest(".jp-Cell");
  return [cell, cell?.nextElementSibling].some((each) => each?.matches(".jp-mod-active"));
}

/** Scroll the notebook to the part that the keys act on. */
export function bringIntoView(root) {
  (root.querySelector(".jk-reading") ?? root).scrollIntoView({ block: "nearest" });
}

export const isEnlarged = (root) => root.hasAttribute("popover");

/** Fill the window, or stop doing so. Only a popover can escape the cell's clipping. */
export function toggleEnlarged(root) {
  root.popover = isEnlarged(root) ? null : "manual";
  if (isEnlarged(root)) root.showPopover();
  root.focus({ preventScroll: true });
  bringIntoView(root);
}

/** Give the keyboard back to the notebook, and with it the key that was pressed, if any. */
export function returnToCell(root, event) {
  if (isEnlarged(root)) toggleEnlarged(root);
  const cell = root.closest(".jp-Cell");
  cell?.focus({ preventScroll: true });
  if (event) cell?.dispatchEvent(new KeyboardEvent("keydown", event));
}
