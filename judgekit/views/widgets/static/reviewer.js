import { widget } from "./panel.js";
import {
  act,
  badge,
  button,
  caseTexts,
  count,
  ending,
  figure,
  h,
  header,
  instructions,
  plainButton,
  primaryButton,
  progress,
  remark,
  saveButton,
  skipButton,
  spoken,
  stepButtons,
  textBox,
  toggle,
} from "./parts.js";

const open = (step, kind = null) => act("show", { step, kind });
const digit = (index) => (index < 9 ? [`${index + 1}`] : []);
const body = (screen, ...content) => h("div.jk-body", { "data-place": screen.place }, content);
const noteText = (text) => h("span.jk-said", { dir: "auto" }, text || "(no note)");

function drawReviewer(screen, form) {
  const { step, ungrouped, kinds } = screen;
  // The last screen of reading has `r` for itself.
  const tab = (name, text, key) =>
    toggle(text, open(name), step === name, step === name ? [] : [key]);
  const steps = h(
    "nav.jk-row.jk-steps",
    { "aria-label": "Steps" },
    tab("read", "Read", "r"),
    tab("group", ["Group", ungrouped > 0 && badge(figure(ungrouped), "warning")], "g"),
    tab("count", ["Kinds", kinds.length > 0 && badge(figure(kinds.length))], "k"),
  );
  const draw = { read: reading, group: grouping, count: counting, word: wording }[step];
  const position = step === "read" ? screen.position : screen.total;
  const done = progress({ ...screen, position }, "Output", "read");
  return [header(screen.set, `reviewing as ${screen.rater}`, steps, done), draw(screen, form)];
}

function reading(screen, form) {
  if (!screen.texts) {
    const title = screen.left ? `You skipped ${count(screen.left, "output")}` : "All read";
    const next = primaryButton("Group the notes", open("group"), "Enter");
    return ending(screen, title, remark("Your notes are saved."), next);
  }
  const mark = (name, key, command, title, meaning) =>
    button(
      "jk-choice",
      command,
      { keys: [key], "aria-pressed": form.mark === name },
      h("strong", {}, title),
      " ",
      h("span", {}, meaning),
    );
  const fault = { set: { mark: "not_fine" }, focus: "note" };
  return [
    instructions("Mark each output as fine or not, and say what is wrong. Then group your notes."),
    body(
      screen,
      caseTexts(screen.texts),
      h(
        "div.jk-choices",
        { role: "group", "aria-label": "Mark" },
        mark("not_fine", "1", fault, "Not fine", "Say what is wrong, then press Enter."),
        mark("fine", "2", act("fine"), "Fine", "You would be happy to send it."),
      ),
      h(
        "footer.jk-footer",
        {},
        plainButton("Note", { focus: "note" }, ["n"]),
        textBox("note", form, "Note", {
          placeholder: "The main thing that is wrong, in your own words",
          "data-missing": form.mark !== "fine" && "Say what is wrong, or mark the output as fine.",
        }),
        saveButton("Save"),
        stepButtons(screen),
        skipButton(),
      ),
    ),
  ];
}

function grouping(screen, form) {
  const { kind, kinds, notes, ungrouped } = screen;
  const piles = [{ name: null, cases: ungrouped }, ...kinds];
  const at = piles.findIndex(({ name }) => name === kind);
  const pile = ({ name, cases }, index) =>
    button(
      "jk-kind",
      open("group", name),
      { "aria-pressed": index === at },
      h("span", { dir: "auto" }, name ?? "Not grouped yet"),
      badge(figure(cases), name || !cases ? "plain" : "warning"),
    );
  const turn = (by, key, title) =>
    plainButton("", open("group", piles.at((at + by) % piles.length).name), [key], { title });
  const sidebar = h(
    "nav.jk-kinds",
    { "aria-label": "Kinds" },
    h(
      "div.jk-row",
      {},
      h("h4.jk-caption", {}, "Kinds"),
      turn(-1, "ArrowLeft", "Kind above"),
      turn(1, "ArrowRight", "Kind below"),
    ),
    piles.map(pile),
  );
  const main = notes.length ? sorting(screen, form) : allGrouped(screen);
  return body(screen, h("div.jk-columns", {}, sidebar, h("div.jk-main", {}, main)));
}

function allGrouped({ kinds }) {
  const content = kinds.length
    ? [
        h("h3", {}, "Every note has a kind"),
        remark("Open a kind to rename, merge or split it."),
        primaryButton("See how often each occurs", open("count"), "Enter"),
      ]
    : [h("h3", {}, "No notes yet"), remark("Read some outputs, and say what is wrong.")];
  return h("div.jk-ending", {}, content);
}

function sorting({ kind, kinds, notes, cursor, texts }, form) {
  const ticked = notes.filter((note) => note.ticked).length;
  const isAll = ticked === notes.length;
  const note = ({ text, ticked }, index) =>
    button(
      "jk-note",
      act("tick", { index }),
      { role: "checkbox", "aria-checked": ticked, "aria-current": index === cursor },
      noteText(text),
    );
  const target = ({ name }, index) =>
    name !== kind && plainButton(name, act("put", { kind: name }), digit(index), { dir: "auto" });
  const advice = kind
    ? "Tick all to rename this kind or merge it into another. Tick some to split them off."
    : "The ticked notes are worded alike. Correct the ticks, then give them a kind.";
  const renames = kind && isAll;
  return [
    h(
      "div.jk-row",
      {},
      h("span.jk-advice", {}, advice),
      h(
        "span.jk-row",
        {},
        plainButton("", act("aim", { by: -1 }), ["ArrowUp"], { title: "Note above" }),
        plainButton("", act("aim", { by: 1 }), ["ArrowDown"], { title: "Note below" }),
        plainButton("Tick", act("tick"), ["Space"]),
        plainButton("All", act("tick", { every: true }), ["a"]),
        plainButton("None", act("tick", { every: false }), ["x"]),
      ),
    ),
    h("div.jk-notes", {}, notes.map(note)),
    h("div.jk-example", { "data-place": cursor }, caseTexts(texts)),
    h(
      "footer.jk-footer",
      {},
      h("strong", {}, renames ? "Merge into" : `Put ${count(ticked, "note")} in`),
      kinds.map(target),
      kind && plainButton("No kind", act("put", { kind: null }), ["u"]),
      h(
        "span.jk-row.jk-naming",
        {},
        plainButton(renames ? "Rename" : "New kind", { focus: "kind" }, ["n"]),
        textBox("kind", form, "Name of the kind", {
          placeholder: "A short name, such as invented fact",
          "data-missing": "Type a name for the kind, or press Esc and a kind's key.",
        }),
        saveButton("Save"),
      ),
    ),
  ];
}

function counting(screen) {
  const { counts, read, notFine, enough, ungrouped } = screen;
  const widest = Math.max(...counts.map(({ high }) => high));
  const at = (share) => `${(100 * share) / widest}%`;
  const row = ({ kind, cases, share, low, high, figure, criterion, advice }, index) => [
    h("strong", { dir: "auto" }, kind),
    h(
      "span.jk-bar",
      { title: count(cases, "output") },
      h("span", { style: `width:${at(share)}` }),
      h("span", { style: `left:${at(low)};width:${at(high - low)}` }),
    ),
    h("span.jk-figure", {}, figure),
    plainButton(
      criterion ? ["Criterion", badge(spoken(criterion), "good")] : "Make a criterion",
      open("word", kind),
      digit(index),
    ),
    advice && h("span.jk-quiet.jk-lint", {}, advice),
  ];
  const find = ({ kind, first_seen }) =>
    h("span", { title: kind, style: `left:${(100 * first_seen) / read}%` });
  const needsMore = !enough && !ungrouped && !screen.left;
  const isWorded = counts.some(({ criterion }) => criterion);
  return body(
    screen,
    h(
      "div.jk-counts",
      {},
      h("h3", {}, `${figure(notFine)} of ${count(read, "output")} read are not fine`),
      counts.length > 0 && [
        h("h4.jk-caption", {}, "Share of the outputs, with its 95% interval"),
        h("div.jk-shares", {}, counts.map(row)),
        h("h4.jk-caption", {}, "When each kind first turned up"),
        h("div.jk-finds", {}, "1", h("div", {}, counts.map(find)), figure(read)),
      ],
      h("p.jk-outlook", { "data-tone": enough ? "good" : "warning" }, screen.outlook),
      needsMore && remark("All of the sample is read. Start the review again with a larger size."),
      isWorded && remark("The set has a criterion, and is ready for a judge and for labels."),
    ),
  );
}

function wording(screen, form) {
  const first = screen.made ? "definition" : "name";
  const field = (name, label, placeholder, attributes) =>
    h(
      "label.jk-question",
      {},
      h("strong", {}, label),
      textBox(name, form, label, {
        placeholder,
        "data-missing": true,
        "data-first": name === first,
        ...attributes,
      }),
    );
  const isWhole = form.judges === "conversation";
  const scope = { set: { judges: isWhole ? "last_reply" : "conversation" } };
  const questions = h(
    "div.jk-main.jk-questions",
    {},
    h("h3", { dir: "auto" }, `A criterion against “${screen.kind}”`),
    remark("Raters and the judge will read exactly these words. Enter goes to the next empty field."),
    field("name", "Name", "The good quality, such as grounded", { readonly: screen.made }),
    field("definition", "What is judged", "One thing, in one sentence"),
    field("passes", "It passes when", "What a good output is like"),
    field("fails", "It fails when", "What the notes have in common"),
    screen.hasTurns && h("div", {}, toggle("Judge the whole conversation", scope, isWhole, ["w"])),
    screen.advice && h("p.jk-outlook", { "data-tone": "warning" }, screen.advice),
    screen.made && remark("After a change of wording, any labels on it must be given again."),
    h(
      "footer.jk-footer",
      {},
      saveButton(screen.made ? "Save the wording" : "Add it to the rubric"),
      plainButton("Edit", { focus: first }, ["n"]),
    ),
  );
  const notes = h(
    "aside.jk-card.jk-evidence",
    {},
    h("h4.jk-caption", {}, count(screen.notes.length, "note")),
    screen.notes.map(noteText),
  );
  return body(screen, h("div.jk-columns", {}, questions, notes));
}

export default widget({ name: "reviewer", draw: drawReviewer, takesFocus: true });
