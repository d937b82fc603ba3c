// A widget's frame: its line to the kernel, drawing each screen, and its place in a notebook.
import { Controls, openField } from "./controls.js";
import { IS_LINK, h, isTextField, patch } from "./parts.js";
import { Finder, fillTexts, keepInView } from "./reading.js";

const PATIENCE_MS = 2000;
const IGNORED = "Some keys were ignored. Look at the screen, then carry on.";
const WAITING = IS_LINK
  ? "Waiting for the server. Keys and taps are ignored meanwhile. If this lasts, reload the page " +
    "or ask for a new link, and you carry on from what is saved."
  : "Waiting for the kernel. Text that you type is kept; other keys and clicks are ignored. " +
    "If this lasts, press Shift+Enter to run the cell again and carry on from what is saved.";

/** Make a widget from `draw(screen, form)`, which returns its elements. */
export function widget(options) {
  return {
    render({ model, el }) {
      const panel = new Panel(model, options);
      // Voilà moves its outputs about while it starts, which would take the keyboard away.
      (IS_LINK ? document.body : el).append(panel.root);
      return () => [panel.kernel, panel.finder].forEach((each) => each.close());
    },
  };
}

class Panel {
  #place = null;

  constructor(model, { name, draw, takesFocus = false }) {
    Object.assign(this, { draw, takesFocus });
    // The last two classes stop JupyterLab from typesetting what lies between dollar signs.
    const selector = `div.jk-panel.jk-${name}.tex2jax_ignore.mathjax_ignore`;
    this.root = h(selector, { tabindex: 0, role: "group", "aria-label": `judgekit ${name}` });
    this.kernel = new Connection(model, (refused) => {
      this.#redraw();
      this.controls.resume(refused);
    });
    this.root.toggleAttribute("data-link", IS_LINK);
    this.finder = new Finder(this.root);
    this.controls = new Controls(this.root, this.kernel, this.finder, () => this.#redraw());
    this.kernel.send();
  }

  #redraw() {
    const { root, kernel } = this;
    const focused = root.contains(document.activeElement) ? document.activeElement : null;
    const problem = kernel.problem || (this.controls.hasIgnored && IGNORED);
    const alert = kernel.stalled ? WAITING : problem && `Not saved. ${problem}`;
    const content = kernel.screen && this.draw(kernel.screen, kernel.form);
    patch(root, h("div", {}, h("p.jk-alert", { role: "alert" }, alert), content));
    if (focused && (!focused.isConnected || focused.disabled)) {
      // Someone in mid-sentence stays in the field, or their next letters would be commands.
      const field = isTextField(focused) && root.querySelector(`[name="${focused.name}"]`);
      (field || root).focus({ preventScroll: true });
    }
    const firstField = root.querySelector("[data-first]");
    if (focused && firstField && kernel.screen.place !== this.#place) openField(firstField);
    this.#place = kernel.screen?.place;
    if (alert && focused) root.firstChild.scrollIntoView({ block: "nearest" });
    const current = root.querySelector(":is(.jk-criterion, .jk-note)[aria-current=true]");
    keepInView(current, current?.parentElement);
    fillTexts(root);
    this.finder.report();
    if (this.takesFocus && kernel.screen) {
      this.takesFocus = false;
      offerFocus(root);
    }
  }
}

/** The line to the kernel, and what was typed but has not reached it yet. */
class Connection {
  screen = null;
  problem = null;
  stalled = false;
  #edits = new Map();
  #held = null;
  #isWriting = false;
  #request = null;
  #timer = null;

  /** `onChange(refused)` is called after each reply, and when one is overdue. */
  constructor(model, onChange) {
    this.model = model;
    this.onChange = onChange;
    model.on("msg:custom", (reply) => this.#receive(reply));
  }

  /** Whether another screen is due. Sending edits alone holds nothing up. */
  get busy() {
    return !this.screen || Boolean(this.#request?.action || this.#held);
  }

  /** The form on screen, with the edits that the kernel does not have yet. */
  get form() {
    const here = [...this.#edits.values()].filter(({ place }) => place === this.screen.place);
    return { ...this.screen.form, ...Object.fromEntries(here.map((e) => [e.field, e.value])) };
  }

  /** Edits go with every request until the kernel has taken them. */
  edit(field, value) {
    const { place } = this.screen;
    this.#edits.set(`${place} ${field}`, { place, field, value });
    this.#storeEdits();
  }

  /** Text that is begun while another screen is due stays whole, on the screen that it is about. */
  holdScreen() {
    this.#isWriting ||= this.busy;
  }

  /** Let the screen that is due come, and say whether one was held back. */
  releaseScreen() {
    const [held, wasWriting] = [this.#held, this.#isWriting];
    [this.#held, this.#isWriting] = [null, false];
    if (held) this.screen = held;
    return wasWriting;
  }

  sendEdits() {
    if (this.#edits.size && !this.#request) this.send();
  }

  /** A request says what was on screen, so that the kernel can refuse it if that has changed. */
  send(command = {}) {
    const latest = this.#held ?? this.screen;
    const shown = latest && { place: latest.place, basis: latest.basis };
    this.#request = { ...command, ...shown, id: Math.random(), edits: [...this.#edits.values()] };
    this.#transmit(PATIENCE_MS);
  }

  close() {
    clearTimeout(this.#timer);
  }

  /** A request or its reply can be lost with the connection, so it is repeated, ever less often. */
  #transmit(patience) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.stalled = true;
      this.onChange(false);
      this.#transmit(patience * 1.5);
    }, patience);
    this.model.send(this.#request);
  }

  #receive({ id, problem, editsTaken, screen }) {
    const request = id === this.#request?.id ? this.#request : null;
    if (!this.screen) this.#edits = new Map(JSON.parse(sessionStorage.getItem(screen.work)));
    // A reply to another view of the same widget also moves this one.
    if (this.#isWriting && screen.place !== this.screen.place) this.#held = screen;
    else [this.screen, this.#held] = [screen, null];
    if (request) {
      if (editsTaken) this.#forget(request.edits);
      // Saving a note says nothing about the choice that could not be saved.
      if (problem || request.action) this.problem = problem;
      clearTimeout(this.#timer);
      this.#request = null;
      this.stalled = false;
    }
    this.onChange(Boolean(request && problem));
    if (request && editsTaken) this.sendEdits();
  }

  #forget(taken) {
    for (const [key, edit] of this.#edits) {
      if (taken.includes(edit)) this.#edits.delete(key);
    }
    this.#storeEdits();
  }

  /** The tab keeps unsent edits, for the widget that takes this one's place after a restart. */
  #storeEdits() {
    if (this.#edits.size)
      sessionStorage.setItem(this.screen.work, JSON.stringify([...this.#edits]));
    else sessionStorage.removeItem(this.screen.work);
  }
}

/** Take the keyboard, once the widget is laid out, if its cell was just run or is in sight. */
function offerFocus(root) {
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
