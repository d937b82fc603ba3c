// Turns keys and clicks into commands, in the order in which they were made.
import { isTextField } from "./dom.js";
import { SecondThought, buttonFor } from "./keys.js";
import { bringIntoView, isEnlarged, returnToCell, toggleEnlarged } from "./notebook.js";
import { READING, followCitation } from "./reading.js";

const DOUBLE_CLICK_MS = 300;
const TYPING_PAUSE_MS = 1000;
const IGNORED = "Some keys were ignored. Look at the screen, then carry on.";

/**
 * A widget's elements say what they do:
 *   data-do       a command as JSON: {action, arguments} for the kernel, {set} to fill in form
 *                 fields, {focus} to go to one, {enlarge} to fill the window, {read} to move in
 *                 the texts
 *   data-keys     the keys that do the same as a click
 *   data-place    everything inside belongs to one case, and never acts on another
 *   data-missing  what to say if this field is empty on saving
 */
export class Controls {
  // Keys, as {key, code}, and clicks, as {command, place}, that wait for the screen they are for.
  #queue = [];
  #ignoredAt = -Infinity;
  #lastClick = { time: -Infinity, target: null };
  #savedFrom = null;
  #secondThought = null;
  #typingTimer = null;

  constructor(root, kernel, redraw) {
    Object.assign(this, { root, kernel, redraw });
    root.addEventListener("keydown", (event) => this.#onKey(event));
    root.addEventListener("click", (event) => this.#onClick(event));
    root.addEventListener("input", (event) => this.#onInput(event.target));
    root.addEventListener("focusout", () => this.#sendEditsIn(0));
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
    if (key === "Enter" && runsCell && !this.#queue.length) {
      event.preventDefault();
      event.stopPropagation();
      return returnToCell(this.root, event);
    }
    if ((isModified && !event.getModifierState("AltGraph")) || event.isComposing) return;
    event.stopPropagation();
    const presses = target.matches("button, summary") && (key === "Enter" || key === " ");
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
    const button = !this.#queue.length && buttonFor(this.root, stroke);
    return button && ["previous", "next"].includes(commandOf(button).read);
  }

  /** Once a key is ignored, so is the rest of its burst: half a sentence must not act as keys. */
  #acceptKey(stroke) {
    const now = performance.now();
    const isAdrift = this.kernel.stalled || now - this.#ignoredAt < TYPING_PAUSE_MS;
    const isText = this.#activeField || (this.kernel.stalled && this.#isWriting(stroke));
    if (!isAdrift || (isText && !this.#queue.length)) return this.#accept(stroke);
    this.#ignoredAt = now;
    this.kernel.problem ??= IGNORED;
    this.redraw();
  }

  #onClick(event) {
    const citation = event.target.closest(".jk-citation");
    if (citation) event.preventDefault();
    followCitation(this.root, citation);
    const button = event.target.closest("[data-do]");
    if (!button) return;
    const place = placeOf(button);
    // The second half of a double click may find the next case, or criterion, under the mouse.
    const target = place && `${place} ${button.closest(".jk-choices")?.dataset.criterion}`;
    const last = this.#lastClick;
    const isSecond = event.detail > 1 || event.timeStamp - last.time < DOUBLE_CLICK_MS;
    if (isSecond && target && last.target && target !== last.target) return;
    this.#lastClick = { time: event.timeStamp, target };
    const command = commandOf(button);
    if (this.kernel.stalled && !command.action) this.#run(command, place);
    else if (!this.kernel.stalled) this.#accept({ command, place });
  }

  #onInput(field) {
    if (!isTextField(field)) {
      const values = { [field.name]: field.value };
      return this.#accept({ command: { action: field.dataset.action, arguments: values } });
    }
    if (this.#secondThought?.field === field && !this.#secondThought.isOver) {
      this.kernel.edit("level", this.#secondThought.read());
      this.redraw();
    }
    this.kernel.edit(field.name, field.value);
    this.#sendEditsIn(TYPING_PAUSE_MS);
  }

  #sendEditsIn(milliseconds) {
    clearTimeout(this.#typingTimer);
    this.#typingTimer = setTimeout(() => this.kernel.sendEdits(), milliseconds);
  }

  #accept(input) {
    this.#queue.push(input);
    this.#work();
  }

  #work() {
    const { kernel } = this;
    // A note needs no kernel, so it does not wait for one that has gone quiet.
    const isDue = (input) => !kernel.busy || (kernel.stalled && this.#isWriting(input));
    while (this.#queue.length && isDue(this.#queue[0])) {
      const input = this.#queue.shift();
      if (input.command) this.#run(input.command, input.place);
      else if (this.#activeField) this.#type(this.#activeField, input);
      else this.#press(input);
    }
  }

  /** Whether this key goes into a field, or only opens one. */
  #isWriting(input) {
    if (input.command) return false;
    const button = buttonFor(this.root, input);
    return Boolean(
      this.#activeField || (button && commandOf(button).focus && !commandOf(button).set),
    );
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
      if (key === "Enter") this.#press(stroke);
      if (this.kernel.busy) this.#savedFrom = field;
      return;
    }
    if (key === "Backspace") field.value = [...field.value].slice(0, -1).join("");
    else if (key === "Enter") field.value += "\n";
    else if ([...key].length === 1) field.value += key;
    this.#onInput(field);
  }

  #run({ action, arguments: values, set, focus, enlarge, read }, place) {
    const { root, kernel } = this;
    if (place !== undefined && place !== kernel.screen.place) return;
    if (read) READING[read](root);
    // Nothing may cover the case that a command acts on.
    root.querySelector(".jk-agreement details[open]")?.removeAttribute("open");
    if (enlarge) toggleEnlarged(root);
    for (const [field, value] of Object.entries(set ?? {})) kernel.edit(field, value);
    if (set) this.redraw();
    if (focus) this.#open(root.querySelector(`[name="${focus}"]`), set?.level);
    if (action === "save" && this.#askForMissing()) return;
    if (action && !kernel.busy) kernel.send({ action, arguments: values });
  }

  #open(field, level) {
    field.focus();
    field.setSelectionRange(field.value.length, field.value.length);
    const buttons = this.root.querySelectorAll(".jk-choice");
    this.#secondThought = level ? new SecondThought(field, buttons, level) : null;
  }

  /** Asked here and at once, so that the answer goes into the field however slow the kernel is. */
  #askForMissing() {
    const field = this.root.querySelector("[data-missing]");
    if (!field || field.value.trim()) return false;
    this.kernel.problem = field.dataset.missing;
    this.#secondThought = null;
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
const placeOf = (element) => element.closest("[data-place]")?.dataset.place;
