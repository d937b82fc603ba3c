// Building elements, and bringing those on screen up to date.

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
