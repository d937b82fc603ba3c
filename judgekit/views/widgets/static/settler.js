import { widget } from "./panel.js";
import {
  act,
  badge,
  caseTexts,
  count,
  definition,
  ending,
  figure,
  h,
  header,
  instructions,
  levelButtons,
  lockBadge,
  plainButton,
  progress,
  remark,
  saveButton,
  skipButton,
  spoken,
  stepButtons,
  textBox,
  voteCard,
} from "./parts.js";

function drawSettler(screen, form) {
  return [
    header(
      screen.set,
      "settling",
      lockBadge(screen),
      screen.total > 0 && progress(screen, "Disagreement", "settled"),
    ),
    screen.texts && instructions("The raters differ. Choose the right level, say why, and settle."),
    agreement(screen),
    screen.stale && h("p.jk-notice", {}, screen.stale.replaceAll("`", "")),
    screen.texts ? dispute(screen, form) : settlingEnd(screen),
  ];
}

/** Folded while a case shows, since the tables can be taller than the screen. */
function agreement({ agreement, compared, majorities, unclear, texts }) {
  const tables = h("div.jk-tables");
  // The only HTML from the kernel. judgekit.display has escaped every text in it.
  tables.innerHTML = agreement;
  const offer = `Settle ${figure(majorities)} by majority vote`;
  const warning = unclear && badge("This criterion is unclear: rewrite it", "warning");
  return h(
    "div.jk-agreement",
    { hidden: !compared },
    texts
      ? h("details", {}, h("summary", {}, "How well the raters agree", warning), tables)
      : tables,
    majorities > 0 && plainButton(offer, act("majority", { offered: majorities })),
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
      textBox("reason", form, "Reason", {
        placeholder: form.level
          ? "Say why it is right. For another level, press Esc and its key."
          : "Choose a level, then say why it is right",
        "data-missing": form.level ? screen.noReason : null,
        "data-saved": screen.savedReason,
      }),
      saveButton(form.level ? `Settle as ${spoken(form.level)}` : "Settle"),
      stepButtons(screen),
      skipButton(),
    ),
  );
}

function settlingEnd(screen) {
  if (!screen.compared) {
    const advice = "No case has current labels from two raters. Have a second person label some.";
    return ending(screen, "Nothing to settle yet", remark(advice));
  }
  let title = screen.total ? `${count(screen.total, "disagreement")} settled` : "Nothing to settle";
  if (screen.left) title = `You skipped ${count(screen.left, "disagreement")}`;
  return ending(screen, title, remark("Decisions are saved. The raters' own labels stay."));
}

export default widget({ name: "settler", draw: drawSettler, takesFocus: true });
