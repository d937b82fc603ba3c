import { widget } from "./panel.js";
import {
  IS_LINK,
  act,
  badge,
  caseTexts,
  count,
  definition,
  ending,
  h,
  header,
  instructions,
  levelButtons,
  lockBadge,
  plainButton,
  progress,
  remark,
  skipButton,
  spoken,
  stepButtons,
  textBox,
} from "./parts.js";

// With more criteria than this, or a conversation, one shows at a time, to leave the texts room.
const SHOWN_TOGETHER = 2;

function drawLabeller(screen, form) {
  return [
    header(
      screen.set,
      `labelling as ${screen.rater}`,
      lockBadge(screen),
      progress(screen, "Case", "labelled"),
    ),
    screen.texts && instructions("Read the case, then press a level's key or tap it, to save it."),
    screen.texts ? caseToLabel(screen, form) : labellingEnd(screen),
  ];
}

function caseToLabel(screen, form) {
  const { criteria, active } = screen;
  const hasTurns = screen.texts.some((pane) => pane.turns);
  const isTabbed = criteria.length > (hasTurns ? 1 : SHOWN_TOGETHER);
  const shown = isTabbed ? [criteria[active]] : criteria;
  return h(
    "div.jk-body",
    { "data-place": screen.place },
    caseTexts(screen.texts),
    isTabbed && criterionTabs(screen),
    h(
      "div.jk-criteria",
      {},
      shown.map((each) => question(each, each === criteria[active])),
    ),
    h(
      "footer.jk-footer",
      {},
      plainButton("Note", { focus: "note" }, ["n"]),
      textBox("note", form, "Note", {
        placeholder: "Optional: why, or what made it hard",
        readonly: screen.revealed,
      }),
      criteria.length > 1 && [
        plainButton("", act("aim", { by: -1 }), ["ArrowUp"], { title: "Criterion above" }),
        plainButton("", act("aim", { by: 1 }), ["ArrowDown"], { title: "Criterion below" }),
      ],
      stepButtons(screen),
      skipButton(),
    ),
  );
}

function criterionTabs({ criteria, active }) {
  const tab = ({ name, chosen }, index) =>
    plainButton(
      [spoken(name), chosen !== null && badge(spoken(chosen), "accent")],
      act("aim", { by: index - active }),
      [],
      { "aria-pressed": index === active },
    );
  return h("div.jk-row.jk-tabs", {}, criteria.map(tab));
}

function question(criterion, isActive) {
  const choose = (level) => act("choose", { criterion: criterion.name, level });
  return h(
    "div.jk-criterion",
    { "aria-current": isActive },
    definition(criterion, criterion.stale && badge("edited since you labelled it", "warning")),
    levelButtons(criterion, criterion.chosen, choose, { withKeys: isActive }),
  );
}

function labellingEnd(screen) {
  const left = count(screen.left, "case");
  const unfinished = screen.stale ? `${left} left, after an edit` : `You skipped ${left}`;
  const title = screen.left ? unfinished : `${count(screen.total, "case")} labelled`;
  const saved = `Your labels are saved.${IS_LINK ? " You can close this page." : ""}`;
  const advice = "A skipped case counts against the judge, so give your best answer if you can.";
  return ending(screen, title, remark(saved), screen.left > 0 && !screen.stale && remark(advice));
}

export default widget({ name: "labeller", draw: drawLabeller, takesFocus: true });
