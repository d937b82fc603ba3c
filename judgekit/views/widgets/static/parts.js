// Building elements, bringing those on screen up to date, and the parts that widgets are made of.

/** Whether the widget is alone in a page behind a link, rather than in a notebook. */
export const IS_LINK = "voila" in document.body.dataset;

const FOCUSABLE = "button, input, select, summary, textarea, [tabindex]";

/** Make an element, as in h("p.jk-quiet", {dir: "auto"}, text). A string is never read as HTML. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined) continue;
    if (name.startsWith("aria-")) element.setAttribute(name, value);
    else if (value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  // Without this, JupyterLab takes keys such as 2 and b as notebook commands.
  if (element.matches(FOCUSABLE)) element.setAttribute("data-lm-suppress-shortcuts", "true");
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/**
 * Make the children of `shown` like those of `wanted`. Elements that can stay do, which keeps their
 * focus, caret and scroll position. One whose data-place differs starts afresh.
 */
export function patch(shown, wanted) {
  const children = [...wanted.childNodes];
  while (shown.childNodes.length > children.length) shown.lastChild.remove();
  children.forEach((next, index) => {
    const present = shown.childNodes[index];
    if (!present) shown.append(next);
    else if (!isSameThing(present, next)) present.replaceWith(next);
    else if (present.nodeType === Node.ELEMENT_NODE) update(present, next);
    else if (present.data !== next.data) present.data = next.data;
  });
}

function isSameThing(one, other) {
  return one.nodeName === other.nodeName && one.dataset?.place === other.dataset?.place;
}

function update(present, next) {
  const value = next.value;
  for (const name of present.getAttributeNames()) {
    // Whether <details> is open is up to the reader.
    if (!next.hasAttribute(name) && name !== "open") present.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (present.getAttribute(name) !== value) present.setAttribute(name, value);
  }
  // fillTexts looks after what is inside a case's text.
  if ("html" in next) present.html = next.html;
  else patch(present, next);
  // What is saved may be trimmed, which must not move the caret of someone still typing.
  const beingTyped = isTextField(present) && present === document.activeElement;
  if (present.matches("input, select, textarea") && !beingTyped) present.value = value;
}

export function isTextField(element) {
  return element.matches("input, textarea");
}

const KEY_CAPS = {
  ArrowLeft: "←",
  ArrowRight: "→",
  ArrowUp: "↑",
  ArrowDown: "↓",
  Enter: "↵",
  Space: "␣",
};

export const figure = (number) => number.toLocaleString("en");
export const count = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;
export const spoken = (name) => name.replaceAll("_", " ");
export const act = (action, values = {}) => ({ action, arguments: values });

const keyCap = (key) => h("kbd", { "aria-hidden": true }, KEY_CAPS[key] ?? key);

export function button(selector, command, { keys = [], ...attributes }, ...content) {
  const wiring = { "data-do": JSON.stringify(command), type: "button" };
  if (keys.length) wiring["data-keys"] = wiring["aria-keyshortcuts"] = keys.join(" ");
  return h(`button.${selector}`, { ...wiring, ...attributes }, keys[0] && keyCap(keys[0]), content);
}

export function plainButton(text, command, keys, attributes = {}) {
  return button("jk-button", command, { keys, ...attributes }, text);
}

export function toggle(text, command, isOn, keys = []) {
  return plainButton(text, command, keys, { "aria-pressed": isOn });
}

export function primaryButton(text, command, key) {
  return button("jk-button.jk-primary", command, { keys: [key] }, text);
}

export const saveButton = (text) => primaryButton(text, act("save"), "Enter");

export function badge(text, tone = "plain") {
  return h("span.jk-badge", { "data-tone": tone, dir: "auto" }, text);
}

export function textBox(name, form, label, attributes) {
  const box = { name, rows: 1, dir: "auto", "aria-label": label, enterkeyhint: "done" };
  return h("textarea.jk-field", { ...box, ...attributes }, form[name]);
}

export function header(title, subtitle, ...rest) {
  const enlarge = { title: "Fill the window", "aria-label": "Enlarge" };
  return h(
    "header.jk-header",
    {},
    h("strong", { dir: "auto" }, title),
    h("span.jk-quiet", { dir: "auto" }, subtitle),
    h("span.jk-focus-hint", {}, "Click here to use the keyboard"),
    h("span.jk-found", { "aria-live": "polite" }),
    rest,
    !IS_LINK && plainButton("⤢", { enlarge: true }, ["f"], enlarge),
  );
}

/** One line on what to do, for someone who has a link and no manual. */
export function instructions(text) {
  const finding = " Select words in the output to find them in the other texts.";
  return IS_LINK && h("p.jk-instructions", {}, text, finding);
}

/** The header's right-hand side: where we are, and how much is done. */
export function progress({ position, total, left }, noun, participle) {
  const done = total - left;
  const here = position < total && `${noun} ${figure(position + 1)} of ${figure(total)}`;
  return [
    h("span.jk-position", { "aria-live": "polite" }, here),
    h("progress", { max: total, value: done, "aria-label": `Share ${participle}` }),
    h("span.jk-done.jk-quiet", {}, `${figure(done)} ${participle}`),
  ];
}

export function stepButtons({ position, total }) {
  return [
    plainButton("Back", act("step", { by: -1 }), ["ArrowLeft"], { disabled: position === 0 }),
    position < total && plainButton("Next", act("step", { by: 1 }), ["ArrowRight"]),
  ];
}

export function skipButton() {
  return plainButton("Skip", act("skip"), ["s"], { title: "Go to the next unfinished one" });
}

/** A case: what was given, and what is judged. A pair of plain outputs goes below the rest. */
export function caseTexts(panes) {
  const [given, judged] = [false, true].map((is) => panes.filter((pane) => pane.judged === is));
  const isPair = judged.length > 1;
  const hasTurns = panes.some((pane) => pane.turns);
  const card = ({ field, title, html, turns, scope }) =>
    h(
      "section.jk-card",
      { "data-field": field },
      h(
        "div.jk-row",
        {},
        h("h4.jk-caption", {}, title),
        turns > 0 && h("span.jk-quiet", {}, count(turns, "turn")),
        field === "output" && !isPair && readingButtons(panes, hasTurns),
      ),
      // A box starts afresh, at what is judged, when a criterion with another scope takes over.
      Object.assign(h("div.jk-text", { dir: !turns && "auto", "data-place": scope }), { html }),
    );
  const texts = h(
    "div.jk-texts",
    { "data-pair": isPair && !hasTurns, "data-turns": hasTurns },
    given.length > 0 && h("div.jk-given", {}, given.map(card)),
    h("div.jk-outputs", {}, judged.map(card)),
  );
  // A pair's two sides must look alike, so neither holds the buttons.
  return [texts, isPair && readingButtons(panes, hasTurns)];
}

function readingButtons(panes, hasTurns) {
  const has = (tag) => panes.some(({ html }) => html.includes(tag));
  const reads = (text, read, key, title) => plainButton(text, { read }, [key], { title });
  return h(
    "span.jk-reading-keys",
    {},
    has("<a ") && reads("citation", "citation", "c", "Go to the next citation and its passage"),
    hasTurns && [
      reads("", "first", "Home", "Go to the first turn"),
      reads("up", "previous", ",", "Go to the turn before"),
      reads("down", "next", ".", "Go to the turn after"),
      reads("", "last", "End", "Go to the last turn"),
    ],
    has("<details") && reads("unfold", "fold", "o", "Unfold or fold this turn"),
    has("<details") && reads("all", "foldAll", "e", "Unfold or fold every turn"),
  );
}

export function definition({ name, definition, excludes, judges }, ...badges) {
  return h(
    "div.jk-definition",
    { dir: "auto" },
    h("strong", {}, spoken(name)),
    judges === "conversation" && badge("the whole conversation", "warning"),
    badges,
    " ",
    definition,
    excludes && h("span.jk-quiet", {}, ` Leave aside: ${excludes}`),
  );
}

const isOwnKey = ({ name, keys }) => name === keys[0] || keys[0] === "t";

/** A button for each level, with its meaning. `command` says what choosing one does. */
export function levelButtons({ name, levels }, chosen, command, { withKeys = true } = {}) {
  const choice = (level) =>
    button(
      "jk-choice",
      command(level.name),
      {
        keys: withKeys ? level.keys : [],
        "aria-pressed": level.name === chosen,
        "data-level": level.name,
      },
      !withKeys && keyCap(level.keys[0]),
      h("strong", { dir: "auto", "data-is-key": isOwnKey(level) }, spoken(level.name)),
      " ",
      h("span", { dir: "auto" }, level.meaning),
    );
  const attributes = { role: "group", "aria-label": name, "data-criterion": name };
  return h("div.jk-choices", attributes, levels.map(choice));
}

export const said = (text) => text && h("p.jk-said", { dir: "auto" }, text);
export const remark = (text) => h("p.jk-quiet", {}, text);

export function opinion(who, level, ...content) {
  const title = h("div", {}, h("strong", { dir: "auto" }, who), badge(spoken(level), "accent"));
  return h("div.jk-opinion", {}, title, content);
}

export function voteCard({ rater, level, note, byModel, swapped }) {
  return opinion(
    rater,
    level,
    said(note),
    note && swapped && remark("The labeller shows this rater A and B swapped."),
    byModel && remark("Model-labelled"),
  );
}

/** The last screen. */
export function ending(screen, title, ...content) {
  const resume = primaryButton("Return to what is left", act("resume"), "r");
  return h(
    "div.jk-body",
    { "data-place": screen.place },
    h("div.jk-ending", {}, h("h3", {}, title), content, screen.left > 0 && resume),
    screen.total > 0 && h("footer.jk-footer", {}, stepButtons(screen)),
  );
}

export const lockBadge = ({ revealed }) => revealed && badge("revealed: read only", "warning");
