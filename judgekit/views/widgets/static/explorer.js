import { h } from "./dom.js";
import { levelName, narrow, overview } from "./overview.js";
import { widget } from "./panel.js";
import {
  act,
  badge,
  button,
  caseTexts,
  definition,
  figure,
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
    toggle(
      spoken(criterion),
      narrow({ criterion, cell: null }),
      criterion === screen.filter.criterion,
    );
  return [
    header(screen.set, `judged by ${screen.judge}`, h("div.jk-row", {}, screen.criteria.map(tab))),
    overview(screen),
    screen.case
      ? h("div.jk-reading", {}, caseList(screen), openCase(screen, form))
      : h("p.jk-nothing.jk-quiet", {}, "No case matches."),
  ];
}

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
      [...shown.tags, shown.failure].map((tag) => tag && badge(tag)),
    ),
    definition(shown.criterion),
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
    level ?? "unscored",
    said(problem),
    said(explanation),
    isBadQuote && quote && h("p.jk-said", { dir: "auto" }, h("q", {}, quote)),
    isBadQuote && h("p", {}, badge(quote ? "this quote is not in the text" : "no quote", "bad")),
    claims.length > 0 && h("ul.jk-claims", {}, claims.map(claim)),
    swapped && explanation && remark("In this explanation, A and B are swapped."),
  );
}

function diagnosisForm({ case: shown, causes, knownFailures, place }, form) {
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
      remark("Choose the right level. The change is marked as made after seeing the verdict."),
      levelButtons(shown.criterion, form.level, pick),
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
