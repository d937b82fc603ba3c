import { h } from "./dom.js";
import { widget } from "./panel.js";
import {
  CALIBRATE_STEP,
  SECOND_RATER_STEP,
  act,
  badge,
  caseTexts,
  count,
  definition,
  ending,
  header,
  levelButtons,
  plainButton,
  progress,
  skipButton,
  stepButtons,
  textBox,
} from "./parts.js";

function drawLabeller(screen, form) {
  return [
    header(screen.set, `labelling as ${screen.rater}`, progress(screen, "Case", "labelled")),
    screen.texts ? caseToLabel(screen, form) : labellingEnd(screen),
  ];
}

function caseToLabel(screen, form) {
  const { criteria, active } = screen;
  return h(
    "div.jk-body",
    { "data-place": screen.place },
    caseTexts(screen.texts),
    h(
      "div.jk-criteria",
      {},
      criteria.map((each, index) => question(each, index === active)),
    ),
    h(
      "footer.jk-footer",
      {},
      plainButton("Note", { focus: "note" }, ["n"]),
      textBox("note", form, "Note", "Optional: why, or what made it hard"),
      criteria.length > 1 && [
        plainButton("", act("aim", { by: -1 }), ["ArrowUp"], { title: "Criterion above" }),
        plainButton("", act("aim", { by: 1 }), ["ArrowDown"], { title: "Criterion below" }),
      ],
      stepButtons(screen),
      skipButton(),
    ),
  );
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
  const title = screen.left
    ? `You skipped ${count(screen.left, "case")}`
    : `${count(screen.total, "case")} labelled`;
  const settle = ["Settle the cases on which you differ.", "jk.settle(golden)"];
  const reveal = ["See the judge's verdicts: run judgekit spot-check again, or", "check.reveal()"];
  const steps = screen.isSpotCheck ? [reveal] : [SECOND_RATER_STEP, settle, CALIBRATE_STEP];
  return ending(screen, title, "Your labels are saved in the set's labels folder.", steps);
}

export default widget({ name: "labeller", draw: drawLabeller, takesFocus: true });
