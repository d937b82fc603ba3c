// What the widgets share: drawing the kernel's screen, and turning keys and clicks into requests.
import { Connection } from "./connection.js";
import { h, isTextField, patch } from "./dom.js";

const DOUBLE_CLICK_MS = 300;
const TYPING_PAUSE_MS = 1000;
const WAITING =
  "Waiting for the kernel; keys and clicks are ignored until it answers. " +
  "If this lasts, run the cell again to carry on from what is saved.";

/**
 * Make a widget from `draw(screen, form)`, which returns its elements. They say what they do:
 *   data-do     a command as JSON: {action, arguments} for the kernel, {set} to fill in form
 *               fields, {focus} to go to one
 *   data-keys   the keys that do the same as a click
 *   data-place  everything inside belongs to one case, and never acts on another
 */
export function widget(options) {
  return { render: ({ model, el }) => void el.append(new Panel(model, options).root) };
}

class Panel {
  #lastClick = { time: -Infinity, place: null };
  #shownPlace = null;
  #typingTimer = null;

  constructor(model, { name, draw, takesFocus = false }) {
    Object.assign(this, { draw, takesFocus });
    // The last two classes stop JupyterLab from typesetting what lies between dollar signs.
    const selector = `div.jk-panel.jk-${name}.tex2jax_ignore.mathjax_ignore`;
    this.root = h(selector, { tabindex: 0, role: "group", "aria-label": `judgekit ${name}` });
    this.root.addEventListener("keydown", (event) => this.#onKey(event));
    this.root.addEventListener("click", (event) => this.#onClick(event));
    this.root.addEventListener("input", (event) => this.#onInput(event.target));
    this.root.addEventListener("focusout", () => this.#sendEditsIn(0));
    this.kernel = new Connection(model, () => this.#redraw());
    this.kernel.send({});
  }

  #redraw() {
    const { root, kernel } = this;
    const focused = root.contains(document.activeElement) ? document.activeElement : null;
    const alert = kernel.stalled ? WAITING : kernel.problem && `Not saved. ${kernel.problem}`;
    const content = kernel.screen && this.draw(kernel.screen, kernel.form);
    patch(root, h("div", {}, h("p.jk-alert", { role: "alert" }, alert), content));
    if (focused && (!focused.isConnected || focused.disabled)) {
      // Someone in mid-sentence stays in the field, or their next letters would be commands.
      const field = isTextField(focused) && this.#field(focused.name);
      (field || root).focus({ preventScroll: true });
    }
    if (alert && focused) root.firstChild.scrollIntoView({ block: "nearest" });
    keepInView(root.querySelector("[aria-current=true]"), ".jk-criteria");
    if (this.#shownPlace !== kernel.screen?.place) {
      for (const text of root.querySelectorAll(".jk-text")) {
        keepInView(text.querySelector("mark"), ".jk-text");
      }
    }
    this.#shownPlace = kernel.screen?.place;
    if (this.takesFocus && kernel.screen) {
      this.takesFocus = false;
      offerFocus(root);
    }
  }

  #field(name) {
    return this.root.querySelector(`[name="${name}"]`);
  }

  #run({ action, arguments: values, set, focus }, place) {
    if (place !== undefined && place !== this.kernel.screen.place) return;
    if (set) {
      for (const [field, value] of Object.entries(set)) this.kernel.edit(field, value);
      this.#redraw();
      this.root.querySelector(".jk-footer").scrollIntoView({ block: "nearest" });
    }
    if (focus) focusAtEnd(this.#field(focus));
    if (action) this.kernel.send({ action, arguments: values, place });
  }

  #onClick(event) {
    const button = event.target.closest("[data-do]");
    if (!button) return;
    const place = placeOf(button);
    const last = this.#lastClick;
    const isSecond = event.detail > 1 || event.timeStamp - last.time < DOUBLE_CLICK_MS;
    if (isSecond && place !== undefined && last.place && place !== last.place) return;
    this.#lastClick = { time: event.timeStamp, place };
    const command = JSON.parse(button.dataset.do);
    this.kernel.whenReady(() => this.#run(command, place));
  }

  #onInput(field) {
    const { name, value } = field;
    if (!isTextField(field)) {
      const command = { action: field.dataset.action, arguments: { [name]: value } };
      this.kernel.whenReady(() => this.#run(command));
      return;
    }
    this.kernel.edit(name, value);
    this.#sendEditsIn(TYPING_PAUSE_MS);
  }

  #sendEditsIn(milliseconds) {
    clearTimeout(this.#typingTimer);
    this.#typingTimer = setTimeout(() => this.kernel.sendEdits(), milliseconds);
  }

  #onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    const { key, target } = event;
    event.stopPropagation();
    const presses = target.matches("button") && (key === "Enter" || key === " ");
    const leaves = key === "Escape" || (key === "Enter" && !event.shiftKey);
    const types = isTextField(target) && !leaves;
    if (types || key === "Tab" || /^F\d/.test(key) || target.matches("select")) return;
    if (presses && !event.repeat) return;
    event.preventDefault();
    if (key === "PageDown" || key === "PageUp") this.#scrollTexts(key === "PageUp" ? -1 : 1);
    else if (event.repeat) return;
    else if (isTextField(target)) this.#leaveField(key);
    else if (key === "Escape") this.root.closest(".jp-Cell")?.focus();
    else this.kernel.whenReady(() => this.#press(event));
  }

  #press(event) {
    const field = document.activeElement;
    if (this.root.contains(field) && isTextField(field)) return this.#typeLate(field, event.key);
    const buttons = [...this.root.querySelectorAll("[data-keys]:enabled")];
    for (const key of spellings(event)) {
      const button = buttons.find(({ dataset }) => dataset.keys.split(" ").includes(key));
      if (button) return this.#run(JSON.parse(button.dataset.do), placeOf(button));
    }
  }

  /** A key that waited behind the one that opened a field was meant as text. */
  #typeLate(field, key) {
    if (key === "Enter" || key === "Escape") return this.#leaveField(key);
    if (key === "Backspace") field.value = field.value.slice(0, -1);
    else if ([...key].length === 1) field.value += key;
    this.#onInput(field);
  }

  #leaveField(key) {
    this.root.focus({ preventScroll: true });
    if (key === "Enter") this.kernel.whenReady(() => this.#press({ key, code: key }));
  }

  #scrollTexts(direction) {
    for (const text of this.root.querySelectorAll(".jk-text")) {
      text.scrollBy(0, direction * text.clientHeight * 0.85);
    }
  }
}

function placeOf(element) {
  return element.closest("[data-place]")?.dataset.place;
}

/** The key's name and, for layouts such as French or Hebrew, the digit or letter at its place. */
function spellings({ key, code }) {
  const name = key.length === 1 ? key.toLowerCase() : key;
  const position = code.match(/^(?:Digit|Key)(.)$/)?.[1].toLowerCase();
  const isForeign = key.length === 1 && (key > "~" || code.startsWith("Digit"));
  return position && isForeign ? [name, position] : [name];
}

function focusAtEnd(field) {
  field?.focus();
  field?.setSelectionRange(field.value.length, field.value.length);
}

/** Scroll the box around an item until it shows. scrollIntoView would move the notebook too. */
function keepInView(item, boxSelector) {
  const box = item?.closest(boxSelector);
  if (!box) return;
  const [inner, outer] = [item, box].map((each) => each.getBoundingClientRect());
  const overhang = Math.max(inner.bottom - outer.bottom, 0);
  box.scrollTop += Math.min(inner.top - outer.top, overhang);
}

/** Take the keyboard, unless the widget is out of sight or someone is writing elsewhere. */
function offerFocus(root) {
  const { top, height } = root.getBoundingClientRect();
  const other = document.activeElement;
  const isWriting = isTextField(other) || (other.isContentEditable && other.textContent);
  if (!height || top < 0 || top > innerHeight || isWriting) return;
  root.focus({ preventScroll: true });
  root.scrollIntoView({ block: "nearest" });
}
