// Turns keys and clicks into commands, in the order in which they were made.
import { bringIntoView, isEnlarged, returnToCell, toggleEnlarged } from "./panel.js";
import { isTextField } from "./parts.js";
import { READING, followCitation } from "./reading.js";

const DOUBLE_CLICK_MS = 300;
const DOUBLE_CLICK_PX = 16;
const TYPING_PAUSE_MS = 1000;

/**
 * A widget's elements say what they do:
 *   data-do       a command as JSON: {action, arguments} for the kernel, {set} to fill in form
 *                 fields, {focus} to go to one, {enlarge} to fill the window, {read} to move in
 *                 the texts
 *   data-keys     the keys that do the same as a click
 *   data-place    everything inside belongs to one case, and never acts on another
 *   data-first    this field takes the keyboard when its screen opens
 *   data-missing  saving goes to this field while it is empty, and says this
 *   data-saved    while the field holds this text, typing replaces it
 *
 * While a field has the keyboard, every key but Enter and Esc is text.
 */
export class Controls {
  // Whether the latest key was ignored. Replies to earlier ones must not hide that.
  hasIgnored = false;
  // Keys, as {key, code}, and clicks, as {command, place}, that wait for the screen they are for.
  #queue = [];
  #ignoredAt = -Infinity;
  #lastAction = null;
  #hasTabbed = false;
  #savedFrom = null;
  #typingTimer = null;

  constructor(root, kernel, finder, redraw) {
    Object.assign(this, { root, kernel, finder, redraw });
    root.addEventListener("keydown", (event) => this.#onKey(event));
    root.addEventListener("pointerdown", () => (this.#hasTabbed = false));
    root.addEventListener("keyup", ({ key }) => (this.#hasTabbed ||= key === "Tab"));
    root.addEventListener("click", (event) => this.#onClick(event));
    root.addEventListener("input", (event) => this.#onInput(event.target));
    root.addEventListener("focusout", () => {
      this.#sendEditsIn(0);
      // The browser is still moving the focus, and no element may be replaced under it.
      setTimeout(() => this.#activeField || this.#stopWriting());
    });
    addEventListener("pagehide", () => kernel.sendEdits());
  }

  /** Go on after a reply. What waited behind a refused request was meant for another screen. */
  resume(refused) {
    if (refused && this.#queue.length) {
      this.#queue = [];
      this.#ignoredAt = performance.now();
    } else if (refused && !this.root.querySelector(".jk-choices:not(:has([aria-pressed=true]))")) {
      this.#savedFrom?.focus();
    }
    if (!this.kernel.busy) this.#savedFrom = null;
    this.#work();
  }

  get #activeField() {
    const element = document.activeElement;
    return this.root.contains(element) && isTextField(element) ? element : null;
  }

  #onKey(event) {
    const { key, target } = event;
    const field = this.#activeField;
    const isModified = event.ctrlKey || event.metaKey || event.altKey;
    const runsCell = isModified || (event.shiftKey && (!field || this.kernel.stalled));
    if (key === "Enter" && runsCell && (this.kernel.stalled || !this.#queue.length)) {
      event.preventDefault();
      event.stopPropagation();
      return returnToCell(this.root, event);
    }
    if ((isModified && !event.getModifierState("AltGraph")) || event.isComposing) return;
    event.stopPropagation();
    // A button that was clicked keeps the focus, but only one reached by Tab takes these keys.
    const presses = this.#hasTabbed && target.matches("button, summary") && /^(Enter| )$/.test(key);
    const types = field && !leavesField(event) && !this.#queue.length;
    if (types || key === "Tab" || /^F\d/.test(key) || target.matches("select")) return;
    if (presses && !event.repeat && !this.#queue.length) return;
    event.preventDefault();
    if (key === "PageDown" || key === "PageUp") this.#scrollTexts(key === "PageUp" ? -1 : 1);
    else if (key === "Escape" && !field && !this.#queue.length) this.#escape();
    else if (!event.repeat || this.#onlyReads(event)) this.#acceptKey(event);
  }

  /** Such a key may be held down, since it saves nothing. */
  #onlyReads(stroke) {
    const { read } = this.#queue.length ? {} : this.#commandFor(stroke);
    return ["previous", "next"].includes(read);
  }

  /** Once a key is ignored, so is the rest of its burst: half a sentence must not act as keys. */
  #acceptKey(stroke) {
    const now = performance.now();
    const isAdrift = this.kernel.stalled || now - this.#ignoredAt < TYPING_PAUSE_MS;
    const isText = this.#queue.length
      ? this.#endsInText()
      : this.#activeField || (this.kernel.stalled && this.#isWriting(stroke));
    if (!isAdrift || isText) return this.#accept(stroke);
    this.#ignoredAt = now;
    this.hasIgnored = true;
    this.redraw();
  }

  /** Whether the keys that wait have opened a field, and not left it again. */
  #endsInText() {
    const sinceLeaving = this.#queue.slice(this.#queue.findLastIndex(leavesField) + 1);
    return sinceLeaving.some((input) => this.#commandFor(input).focus);
  }

  #commandFor(input) {
    const button = !input.command && buttonFor(this.root, input);
    return input.command ?? (button ? commandOf(button) : {});
  }

  #onClick(event) {
    const citation = event.target.closest(".jk-citation");
    if (citation) event.preventDefault();
    followCitation(this.root, citation);
    const button = event.target.closest("[data-do]");
    if (!button || this.#isSecondHalf(event)) return;
    const [command, place] = [commandOf(button), placeOf(button)];
    this.#lastAction = command.action ? event : null;
    // A tablet leaves the keyboard in the field when a button is tapped.
    if (command.action && this.#activeField) this.root.focus({ preventScroll: true });
    if (command.action) this.#stopWriting();
    if (this.kernel.stalled && !command.action) this.#run(command, place);
    else if (!this.kernel.stalled) this.#accept({ command, place });
  }

  /** The second half of a double click would act twice, or on whatever has come under the mouse. */
  #isSecondHalf({ detail, timeStamp, clientX, clientY }) {
    const first = this.#lastAction;
    if (!first || !detail) return false;
    const distance = Math.hypot(clientX - first.clientX, clientY - first.clientY);
    const isQuick = detail === 2 || timeStamp - first.timeStamp < DOUBLE_CLICK_MS;
    return isQuick && distance < DOUBLE_CLICK_PX;
  }

  #onInput(field) {
    if (!isTextField(field)) {
      const values = { [field.name]: field.value };
      return this.#accept({ command: { action: field.dataset.action, arguments: values } });
    }
    this.kernel.holdScreen();
    this.kernel.edit(field.name, field.value);
    this.#sendEditsIn(TYPING_PAUSE_MS);
  }

  /** Show the screen that was held back for someone who was typing, if one was. */
  #stopWriting() {
    const wasHeld = this.kernel.releaseScreen();
    if (wasHeld) this.redraw();
    if (wasHeld) queueMicrotask(() => this.#work());
    return wasHeld;
  }

  #sendEditsIn(milliseconds) {
    clearTimeout(this.#typingTimer);
    this.#typingTimer = setTimeout(() => this.kernel.sendEdits(), milliseconds);
  }

  #accept(input) {
    this.hasIgnored = false;
    this.#queue.push(input);
    this.#work();
  }

  #work() {
    const { kernel } = this;
    // A note needs no kernel, so it does not wait for one that has gone quiet.
    const isDue = (input) =>
      !kernel.busy || ((kernel.stalled || this.#activeField) && this.#isWriting(input));
    while (this.#queue.length && isDue(this.#queue[0])) {
      const input = this.#queue.shift();
      if (input.command) this.#run(input.command, input.place);
      else if (this.#activeField) this.#type(this.#activeField, input);
      else this.#press(input);
    }
  }

  /** Whether this key goes into a field, or only opens one. */
  #isWriting(input) {
    const { focus, set } = this.#commandFor(input);
    return !input.command && Boolean(this.#activeField || (focus && !set));
  }

  #press(stroke) {
    const button = buttonFor(this.root, stroke);
    if (!button) return;
    this.#run(commandOf(button), placeOf(button));
    bringIntoView(this.root);
  }

  #type(field, stroke) {
    const { key } = stroke;
    if (leavesField(stroke)) {
      this.root.focus({ preventScroll: true });
      if (this.#stopWriting()) return;
      if (key === "Enter") this.#press(stroke);
      if (this.kernel.busy) this.#savedFrom = field;
      return;
    }
    const { selectionStart: start, selectionEnd: end, value } = field;
    if (key === "Backspace") {
      const last = start === end ? ([...value.slice(0, end)].at(-1) ?? "") : "";
      field.setRangeText("", start - last.length, end, "end");
    } else if (key === "Enter" || [...key].length === 1) {
      field.setRangeText(key === "Enter" ? "\n" : key, start, end, "end");
    }
    this.#onInput(field);
  }

  #run({ action, arguments: values, set, focus, enlarge, read }, place) {
    const { root, kernel } = this;
    if (place !== undefined && place !== kernel.screen.place) return;
    if (read === "found") this.finder.next();
    else if (read) READING[read](root);
    // Nothing may cover the case that a command acts on.
    root.querySelector(".jk-agreement details[open]")?.removeAttribute("open");
    if (enlarge) toggleEnlarged(root);
    for (const [field, value] of Object.entries(set ?? {})) kernel.edit(field, value);
    if (set) this.redraw();
    if (set) this.#sendEditsIn(TYPING_PAUSE_MS);
    if (focus) openField(root.querySelector(`[name="${focus}"]`));
    if (action === "save" && this.#askForMissing()) return;
    if (action && !kernel.busy) kernel.send({ action, arguments: values });
  }

  /** Asked here and at once, so that the answer goes into the field however slow the kernel is. */
  #askForMissing() {
    const field = [...this.root.querySelectorAll("[data-missing]")].find((f) => !f.value.trim());
    if (!field) return false;
    this.kernel.problem = field.dataset.missing;
    field.focus();
    this.redraw();
    return true;
  }

  #escape() {
    if (isEnlarged(this.root)) toggleEnlarged(this.root);
    else returnToCell(this.root);
  }

  #scrollTexts(direction) {
    for (const text of this.root.querySelectorAll(".jk-text")) {
      text.scrollBy(0, direction * text.clientHeight * 0.85);
    }
  }
}

const leavesField = ({ key, shiftKey }) => key === "Escape" || (key === "Enter" && !shiftKey);
const commandOf = (button) => JSON.parse(button.dataset.do);
const placeOf = (element) => element.closest(".jk-body[data-place]")?.dataset.place;

export function openField(field) {
  field.focus();
  const end = field.value.length;
  field.setSelectionRange(field.value === field.dataset.saved ? 0 : end, end);
}

/** The enabled button that a key stands for. */
function buttonFor(root, stroke) {
  const buttons = [...root.querySelectorAll("[data-keys]:enabled")];
  const withKey = (key) => buttons.find(({ dataset }) => dataset.keys.split(" ").includes(key));
  return spellings(stroke).map(withKey).find(Boolean);
}

/** The key's name and, for layouts such as French or Hebrew, the digit or letter at its place. */
function spellings({ key, code = "" }) {
  const name = key === " " ? "Space" : key.length === 1 ? key.toLowerCase() : key;
  const position = code.match(/^(?:Digit|Key)(.)$/)?.[1].toLowerCase();
  const isForeign = key.length === 1 && (key > "~" || code.startsWith("Digit"));
  return position && isForeign ? [name, position] : [name];
}
