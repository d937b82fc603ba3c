// Moving about in a case's texts. The kernel wrote their HTML, and escaped every text in it.
import { badge, h, patch, plainButton } from "./parts.js";

const MARGIN_PX = 48;
const MAX_FOUND = 500;
const MAX_SOUGHT_CHARACTERS = 1000;
const SELECTING_MS = 150;

/** Fill each box whose HTML has changed. Within one case, the reader's place and folds stay. */
export function fillTexts(root) {
  for (const box of root.querySelectorAll(".jk-text")) {
    if (box.html === box.filledWith) continue;
    const isNew = box.filledWith === undefined;
    const wanted = isNew ? box : h("div");
    const current = box.querySelector("[aria-current]");
    wanted.innerHTML = box.filledWith = box.html;
    if (!isNew) patch(box, wanted);
    current?.setAttribute("aria-current", true);
    for (const each of box.querySelectorAll("summary, a")) each.dataset.lmSuppressShortcuts = true;
    if (isNew) openAtWhatMatters(box);
  }
}

/** The judge's quote or else the first judged turn. A pair's history opens at its end. */
function openAtWhatMatters(box) {
  const quote = box.querySelector("mark");
  const end = box.closest("[data-field=input]") && box.querySelector(":last-child > .jk-turn:last-child");
  const judged = box.querySelectorAll("[data-judged]");
  const target = quote ?? (judged.length > 1 ? null : judged[0]) ?? end;
  if (target) show(target);
}

/** The turns around an item are laid out first, since the others' heights are only guessed. */
function show(item, part = item) {
  const block = item.closest(".jk-block");
  for (const near of [block?.previousSibling, block, block?.nextSibling]) {
    near?.setAttribute("data-near", "");
  }
  keepInView(part, item.closest(".jk-text"), MARGIN_PX);
}

/** Scroll a box until an item shows. scrollIntoView would move the notebook too. */
export function keepInView(item, box, margin = 0) {
  if (!item) return;
  const [inner, outer] = [item, box].map((each) => each.getBoundingClientRect());
  const spare = Math.min(margin, outer.height / 6);
  const overhang = Math.max(inner.bottom + spare - outer.bottom, 0);
  box.scrollTop += Math.min(inner.top - spare - outer.top, overhang);
}

function goTo(root, item, kind) {
  root.querySelector(`${kind}[aria-current]`)?.removeAttribute("aria-current");
  item.setAttribute("aria-current", true);
  show(item);
}

/** The turn that the keys last went to or, after scrolling, one that is in view. */
function currentTurn(root) {
  const chosen = root.querySelector(".jk-turn[aria-current]");
  const box = (chosen ?? root.querySelector(".jk-turn")).closest(".jk-text");
  const { top, bottom } = box.getBoundingClientRect();
  const isInView = (element) => {
    const edges = element.getBoundingClientRect();
    return edges.bottom > top && edges.top < bottom;
  };
  const blocks = [...box.children].filter(isInView);
  const inView = blocks.flatMap((block) => [...block.children]).filter(isInView);
  if (inView.includes(chosen)) return chosen;
  const first = (selector) => inView.find((turn) => turn.matches(selector));
  return first(":has(mark)") ?? first("[data-judged]") ?? inView[0] ?? box.querySelector(".jk-turn");
}

function moveTurn(root, by) {
  const turns = [...root.querySelectorAll(".jk-turn")];
  const at = turns.indexOf(currentTurn(root));
  goTo(root, turns[Math.min(Math.max(at + by, 0), turns.length - 1)], ".jk-turn");
}

/** Change folds without losing the reader's place. */
function setFolds(root, folds) {
  const turn = currentTurn(root);
  const open = folds.some((fold) => !fold.open);
  for (const fold of folds) fold.open = open;
  goTo(root, turn, ".jk-turn");
}

export function followCitation(root, citation) {
  if (!citation) return;
  goTo(root, citation, ".jk-citation");
  goTo(root, root.querySelector(citation.getAttribute("href")), ".jk-passage");
}

export const READING = {
  previous: (root) => moveTurn(root, -1),
  next: (root) => moveTurn(root, 1),
  first: (root) => moveTurn(root, -Infinity),
  last: (root) => moveTurn(root, Infinity),
  fold: (root) => setFolds(root, [...currentTurn(root).querySelectorAll("details")]),
  foldAll: (root) => setFolds(root, [...root.querySelectorAll(".jk-turn details")]),
  citation(root) {
    const all = [...root.querySelectorAll(".jk-citation")];
    const at = all.findIndex((each) => each.hasAttribute("aria-current"));
    followCitation(root, all[(at + 1) % all.length]);
  },
};

/** Finds the words that are selected in an output, in the case's other texts and turns. */
export class Finder {
  #sought = null;
  #found = [];
  #at = -1;
  #timer = null;
  #onSelection = () => {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#find(), SELECTING_MS);
  };

  constructor(root) {
    this.root = root;
    document.addEventListener("selectionchange", this.#onSelection);
  }

  close() {
    document.removeEventListener("selectionchange", this.#onSelection);
  }

  /** Say in the header what was found. That lasts until the next selection or the next case. */
  report() {
    if (this.#sought && !this.#sought.source.isConnected) this.#keep(null, []);
    if (!this.#sought) return;
    const total = this.#found.length;
    const place = this.#at < 0 ? total : `${this.#at + 1} of ${total}`;
    const text = `${this.#sought.isWhole ? "Found" : "Only parts found"}: ${place}`;
    const next = plainButton(text, { read: "found" }, ["/"], { title: "Go to the next place" });
    const said = total ? next : badge("Not found in the other texts", "warning");
    patch(this.root.querySelector(".jk-found"), h("span", {}, said));
  }

  next() {
    this.#goTo((this.#at + 1) % this.#found.length);
  }

  #find() {
    const selection = getSelection();
    const phrase = selection.toString().trim().slice(0, MAX_SOUGHT_CHARACTERS);
    const start = selection.anchorNode?.parentElement?.closest(".jk-outputs .jk-text");
    if (!phrase || !this.root.contains(start)) return;
    const source = selection.anchorNode.parentElement.closest(".jk-turn") ?? start;
    const texts = [...this.root.querySelectorAll(".jk-text:not(:has(.jk-words)), .jk-words")];
    const others = texts.filter((text) => !source.contains(text)).map(searchable);
    const whole = rangesOf([phrase], others);
    const found = whole.length ? whole : rangesOf(wordsOf(phrase), others);
    this.#keep({ source, isWhole: whole.length > 0 }, found);
    // Scrolling the box that holds the selection would pull it from under the mouse.
    const elsewhere = found.filter((range) => !start.contains(range.startContainer));
    if (elsewhere.length) this.#goTo(found.indexOf(densest(elsewhere)));
    this.report();
  }

  #keep(sought, found) {
    [this.#sought, this.#found, this.#at] = [sought, found, -1];
    highlight("jk-found", found);
    highlight("jk-found-current", []);
  }

  #goTo(index) {
    const range = this.#found[(this.#at = index)];
    const element = range.startContainer.parentElement;
    element.closest("details")?.setAttribute("open", "");
    highlight("jk-found-current", [range]);
    show(element, range);
    this.report();
  }
}

// Highlights leave the page's elements alone, and so the selection too.
const highlight = (name, ranges) => CSS.highlights?.set(name, new Highlight(...ranges));

// A letter of a script in which no space marks the start of a word.
const SPACELESS = `[${["Han", "Hira", "Kana", "Hang", "Thai", "Laoo", "Khmr", "Mymr"]
  .map((script) => `\\p{sc=${script}}`)
  .join("")}]`;

/** The words that are worth finding alone: not "a" or "the", but any number. */
function wordsOf(phrase) {
  const segments = [...new Intl.Segmenter([], { granularity: "word" }).segment(phrase)];
  const telling = new RegExp(`^.{4}|\\p{N}|${SPACELESS}{2}`, "u");
  return segments.map(({ segment }) => segment).filter((word) => telling.test(word.trim()));
}

/** A pattern for some words in any spacing. "cat" is not found in "locate", nor 4 in 45. */
function patternOf(words) {
  const escaped = words.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/\s+/g, "\\s+");
  const startsWord = new RegExp(`^(?!${SPACELESS})\\p{L}`, "u").test(words);
  const before = startsWord ? `(?<!(?!${SPACELESS})\\p{L})` : /^\d/.test(words) ? "(?<!\\d)" : "";
  return before + escaped + (/\d$/.test(words) ? "(?!\\d)" : "");
}

function rangesOf(phrases, texts) {
  if (!phrases.length) return [];
  const pattern = new RegExp(phrases.map(patternOf).join("|"), "giu");
  const matches = texts.flatMap((each) => [...each.text.matchAll(pattern)].map((m) => [each, m]));
  return matches.slice(0, MAX_FOUND).map(([each, match]) => each.rangeOf(match));
}

/** An element's text as one string, so that a phrase is found across marks and links. */
function searchable(element) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const pieces = [];
  let text = "";
  while (walker.nextNode()) {
    pieces.push({ node: walker.currentNode, start: text.length });
    text += walker.currentNode.data;
  }
  const point = (index) => {
    const { node, start } = pieces.findLast((piece) => piece.start <= index);
    return [node, index - start];
  };
  const rangeOf = ({ index, 0: match }) => {
    const range = new Range();
    range.setStart(...point(index));
    range.setEnd(...point(index + match.length));
    return Object.assign(range, { index, element });
  };
  return { text, rangeOf };
}

/** The place with the most different words found near it, which is the likeliest source. */
function densest(ranges) {
  const isNear = (one, other) =>
    one.element === other.element && other.index >= one.index && other.index < one.index + 200;
  const score = (range) => new Set(ranges.filter((each) => isNear(range, each)).map(String)).size;
  const scores = ranges.map(score);
  return ranges[scores.indexOf(Math.max(...scores))];
}
