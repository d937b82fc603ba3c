import { widget } from "./panel.js";
import {
  act,
  badge,
  button,
  caseTexts,
  count,
  definition,
  figure,
  h,
  header,
  levelButtons,
  opinion,
  plainButton,
  remark,
  said,
  saveButton,
  spoken,
  textBox,
  toggle,
  voteCard,
} from "./parts.js";

const CAUSE_KEYS = { judge_wrong: "j", label_wrong: "l", criterion_unclear: "u" };
const TONES = { agrees: "good", lenient: "bad", harsh: "warning", differs: "bad" };

function drawExplorer(screen, form) {
  const tab = (criterion) =>
    toggle(spoken(criterion), act("switch", { criterion }), criterion === screen.criterion.name);
  return [
    header(screen.set, `judged by ${screen.judge}`, h("div.jk-row", {}, screen.criteria.map(tab))),
    overview(screen),
    screen.case
      ? h("div.jk-reading", {}, caseList(screen), openCase(screen, form))
      : h("p.jk-nothing.jk-quiet", {}, "No case matches."),
  ];
}

// The top: the confusion table, the filters and the counted causes.

const levelName = (level) => spoken(level || "unscored");

/** Whether the rows with these values are listed, and what a click does: list them, or go back. */
function listing(screen, where) {
  const isOn = JSON.stringify(where) === JSON.stringify(screen.where);
  return [isOn, act("list", { where: isOn ? screen.lists[0].where : where })];
}

function overview(screen) {
  return h("div.jk-overview", {}, confusionTable(screen), filters(screen), causeCounts(screen));
}

function confusionTable(screen) {
  const { heldOut, confusion } = screen;
  const { index: labels, columns: verdicts, data: counts } = confusion;
  const most = Math.max(1, ...counts.flat());
  const cell = (label, verdict, amount) => {
    const [isOn, command] = listing(screen, { human: label, judge: verdict });
    const attributes = {
      "aria-pressed": isOn,
      "aria-label": `Label ${label}, judge ${verdict || "unscored"}: ${count(amount, "case")}`,
      "data-tone": label === verdict ? "good" : verdict ? "bad" : "plain",
      style: `--jk-strength: ${amount ? 12 + (38 * amount) / most : 0}%`,
      disabled: !amount && !isOn,
    };
    return h("td", {}, button("jk-cell", command, attributes, figure(amount)));
  };
  const heading = (scope) => (level) => h("th", { scope, dir: "auto" }, levelName(level));
  const row = (label, index) =>
    h(
      "tr",
      {},
      heading("row")(label),
      verdicts.map((v, at) => cell(label, v, counts[index][at])),
    );
  return h(
    "section",
    {},
    h(
      "table.jk-confusion",
      {},
      h("tr", {}, h("th.jk-caption", {}, "Label ↓ Judge →"), verdicts.map(heading("col"))),
      labels.map(row),
    ),
    heldOut > 0 && h("p.jk-quiet", {}, `${count(heldOut, "held-out case")} not shown.`),
  );
}

function filters(screen) {
  const { lists, tags } = screen;
  const list = ({ title, where, count }) =>
    toggle(
      [title, h("span.jk-quiet", {}, figure(count))],
      act("list", { where }),
      listing(screen, where)[0],
    );
  const option = (tag) =>
    h("option", { value: tag, selected: tag === screen.tag }, tag || "Any tag");
  const tagMenu = { name: "tag", "aria-label": "Tag", "data-action": "list" };
  return h(
    "section",
    {},
    h("h4.jk-caption", {}, "Show"),
    h(
      "div.jk-row",
      {},
      lists.map(list),
      tags.length > 0 && h("select.jk-field", tagMenu, ["", ...tags].map(option)),
    ),
  );
}

function causeCounts(screen) {
  const line = (text, amount, where) => {
    const [isOn, command] = listing(screen, where);
    const attributes = { "aria-pressed": isOn, disabled: !amount && !isOn };
    const words = [h("span", { dir: "auto" }, text), " ", h("strong", {}, figure(amount))];
    const item = where.mistake ? "li.jk-mistake" : "li";
    return h(item, {}, button("jk-cause", command, attributes, words));
  };
  const lines = ({ name: cause, title, count, mistakes }) => [
    line(title, count, { cause }),
    mistakes.map(([mistake, amount]) => line(mistake, amount, { cause, mistake })),
  ];
  return h(
    "section",
    {},
    h("h4.jk-caption", {}, "Causes"),
    h("ul.jk-causes", {}, screen.causes.map(lines)),
  );
}

// Below it: the list of cases, and the one that is open.

function caseList({ page, position, total }) {
  const open = (position) => act("open", { position });
  const entry = ({ position: at, id, excerpt, direction, diagnosed }) =>
    button(
      "jk-entry",
      open(at),
      { "aria-pressed": at === position },
      h("span", {}, h("strong", {}, id), diagnosed && " ✓", badge(direction, TONES[direction])),
      h("span.jk-quiet", { dir: "auto" }, excerpt || "(empty)"),
    );
  const [first, last] = [page[0].position, page.at(-1).position];
  const move = (title, key, target) =>
    plainButton("", open(target), [key], { title, disabled: target < 0 || target >= total });
  return h(
    "nav.jk-list",
    { "aria-label": "Cases" },
    h(
      "div.jk-row",
      {},
      h("span.jk-position", {}, `${figure(position + 1)} of ${figure(total)}`),
      move("Previous case", "ArrowUp", position - 1),
      move("Next case", "ArrowDown", position + 1),
    ),
    page.map(entry),
    total > page.length &&
      h(
        "div.jk-row",
        {},
        h("span.jk-quiet", {}, `${figure(first + 1)} to ${figure(last + 1)}`),
        move("Previous page", "ArrowLeft", first - 1),
        move("Next page", "ArrowRight", last + 1),
      ),
  );
}

function openCase(screen, form) {
  const { case: shown } = screen;
  const { decision } = shown;
  return h(
    "div.jk-body",
    { "data-place": screen.place },
    h(
      "div.jk-summary",
      {},
      h("strong", { dir: "auto" }, shown.id),
      badge(`label: ${levelName(shown.label)}`, "accent"),
      badge(`judge: ${levelName(shown.verdict)}`, shown.verdict === shown.label ? "good" : "bad"),
      shown.afterVerdict && badge("changed after seeing the verdict", "warning"),
      shown.outdated && badge("edited since the judge ran", "warning"),
      shown.tags.map((tag) => tag && badge(tag)),
    ),
    definition(screen.criterion),
    caseTexts(shown.texts),
    h(
      "div.jk-opinions",
      {},
      shown.answers.map(answerCard),
      h(
        "div.jk-votes",
        {},
        decision && opinion("Decision", decision.level, said(decision.reason)),
        shown.votes.map(voteCard),
      ),
    ),
    diagnosisForm(screen, form),
  );
}

function answerCard({ title, level, problem, explanation, quote, quoteFound, claims, swapped }) {
  const claim = ({ claim, support, found }) =>
    h(
      "li.jk-said",
      { dir: "auto" },
      claim,
      badge(found ? "backed" : support ? "invented support" : "not backed", found ? "good" : "bad"),
      support && h("q.jk-quiet", {}, support),
    );
  const isBadQuote = quoteFound === false && !claims.length;
  return opinion(
    title,
    level || "unscored",
    said(problem),
    said(explanation),
    isBadQuote && quote && h("p.jk-said", { dir: "auto" }, h("q", {}, quote)),
    isBadQuote && h("p", {}, badge(quote ? "this quote is not in the text" : "no quote", "bad")),
    claims.length > 0 && h("ul.jk-claims", {}, claims.map(claim)),
    swapped && explanation && remark("In this explanation, A and B are swapped."),
  );
}

function diagnosisForm({ case: shown, criterion, causes, knownFailures, place }, form) {
  const choice = ({ name, title }) => {
    const focus = { judge_wrong: "failure", criterion_unclear: "note" }[name];
    return toggle(title, { set: { cause: name }, focus }, form.cause === name, [CAUSE_KEYS[name]]);
  };
  const offered = causes.filter(({ name }) => shown.needsCause || name === "label_wrong");
  const list = `jk-failures-${place}`;
  const failure = { name: "failure", value: form.failure, list, dir: "auto", autocomplete: "off" };
  const goesBack = shown.formerLevel && form.cause !== "label_wrong";
  const pick = (level) => ({ set: { level }, focus: "note" });
  return h(
    "div.jk-criterion",
    {},
    h(
      "div.jk-row",
      {},
      offered.map(choice),
      shown.recorded && badge(`recorded: ${shown.recorded.toLowerCase()}`, "good"),
    ),
    form.cause === "label_wrong" && [
      remark("Choose the right level. It helps the judge only once another rater confirms it, blind."),
      levelButtons(criterion, form.level, pick),
    ],
    goesBack && remark(`The label goes back to ${spoken(shown.formerLevel)}.`),
    form.cause &&
      h(
        "footer.jk-footer",
        {},
        form.cause === "judge_wrong" && [
          h("input.jk-field", {
            ...failure,
            "aria-label": "Failure type",
            placeholder: "Failure type",
          }),
          h(
            "datalist",
            { id: list },
            knownFailures.map((value) => h("option", { value })),
          ),
        ],
        textBox("note", form, "Note", { placeholder: "Optional note" }),
        saveButton("Record"),
      ),
  );
}

export default widget({ name: "explorer", draw: drawExplorer });
