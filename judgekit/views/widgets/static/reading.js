// Moving about in a case's texts. The kernel wrote their HTML, and escaped every text in it.
import { h, patch } from "./dom.js";

const MARGIN_PX = 48;
const NEAR_TURNS = 20;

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
  const end = box.closest("[data-field=input]") && box.querySelector(".jk-turn:last-child");
  const judged = box.querySelectorAll("[data-judged]");
  const target = quote ?? (judged.length > 1 ? null : judged[0]) ?? end;
  if (target) show(target);
}

/** The turns around an item are laid out first, since the others' heights are only guessed. */
function show(item) {
  const box = item.closest(".jk-text");
  const turns = [...box.children];
  const at = turns.indexOf(item.closest(".jk-turn"));
  const near = at < 0 ? [] : turns.slice(Math.max(at - NEAR_TURNS, 0), at + NEAR_TURNS);
  for (const turn of near) turn.dataset.near = true;
  keepInView(item, box, MARGIN_PX);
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
  const inView = [...box.children].filter((turn) => {
    const edges = turn.getBoundingClientRect();
    return edges.bottom > top && edges.top < bottom;
  });
  if (inView.includes(chosen)) return chosen;
  const first = (selector) => inView.find((turn) => turn.matches(selector));
  return first(":has(mark)") ?? first("[data-judged]") ?? inView[0] ?? box.firstChild;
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
