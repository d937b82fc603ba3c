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
  figure,
  header,
  levelButtons,
  plainButton,
  progress,
  saveButton,
  skipButton,
  spoken,
  stepButtons,
  textBox,
  voteCard,
} from "./parts.js";

function drawSettler(screen, form) {
  return [
    header(screen.set, "settling", screen.total > 0 && progress(screen, "Disagreement", "settled")),
    agreement(screen),
    screen.texts ? dispute(screen, form) : settlingEnd(screen),
  ];
}

function agreement({ agreement, compared, majorities }) {
  const table = h("div");
  // The only HTML from the kernel. judgekit.display has escaped every text in it.
  table.innerHTML = agreement;
  const offer = `Settle ${figure(majorities)} by majority vote`;
  return h(
    "div.jk-agreement",
    { hidden: !compared },
    table,
    majorities > 0 && plainButton(offer, act("majority")),
  );
}

function dispute(screen, form) {
  const { criterion, settled } = screen;
  const pick = (level) => ({ set: { level }, focus: "reason" });
  return h(
    "div.jk-body",
    { "data-place": screen.place },
    caseTexts(screen.texts),
    h("div.jk-opinions", {}, screen.votes.map(voteCard)),
    h(
      "div.jk-criterion",
      {},
      definition(
        criterion,
        badge(`case ${screen.case}`),
        settled && badge(`settled as ${spoken(settled)}`, "good"),
      ),
      levelButtons(criterion, form.level, pick),
    ),
    h(
      "footer.jk-footer",
      {},
      textBox("reason", form, "Reason", "Choose a level, then say why it is right"),
      saveButton("Settle"),
      stepButtons(screen),
      skipButton(),
    ),
  );
}

function settlingEnd(screen) {
  if (!screen.compared) {
    return ending(screen, "Nothing to settle yet", "No case has two raters.", [SECOND_RATER_STEP]);
  }
  let title = screen.total ? `${count(screen.total, "disagreement")} settled` : "Nothing to settle";
  if (screen.left) title = `You skipped ${count(screen.left, "disagreement")}`;
  return ending(screen, title, "The raters' own labels stay as they were.", [CALIBRATE_STEP]);
}

export default widget({ name: "settler", draw: drawSettler, takesFocus: true });
