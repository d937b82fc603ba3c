// The top of the explorer: the confusion table, the filters and the counted causes.
import { h } from "./dom.js";
import { act, button, count, figure, spoken, toggle } from "./parts.js";

export const narrow = (changes) => act("filter", changes);
export const levelName = (level) => (level === null ? "unscored" : spoken(level));

export function overview(screen) {
  return h("div.jk-overview", {}, confusionTable(screen), filters(screen), causeCounts(screen));
}

function confusionTable({ confusion: { labels, verdicts, counts }, filter, heldOut }) {
  const most = Math.max(1, ...counts.flat());
  const cell = (label, verdict, amount) => {
    const isOn = filter.cell?.[0] === label && filter.cell[1] === verdict;
    const attributes = {
      "aria-pressed": isOn,
      "aria-label": `Label ${label}, judge ${verdict ?? "unscored"}: ${count(amount, "case")}`,
      "data-tone": label === verdict ? "good" : verdict === null ? "plain" : "bad",
      style: `--jk-strength: ${amount ? 12 + (38 * amount) / most : 0}%`,
      disabled: !amount && !isOn,
    };
    const command = narrow({ cell: isOn ? null : [label, verdict] });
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

function filters({ filter, directions, tags, hasQuotes }) {
  const direction = ({ name, title, count }) =>
    toggle(
      [title, h("span.jk-quiet", {}, figure(count))],
      narrow({ direction: name, cell: null }),
      !filter.cell && name === filter.direction,
    );
  const option = (tag) =>
    h("option", { value: tag, selected: tag === filter.tag }, tag || "Any tag");
  const tagMenu = { name: "tag", "aria-label": "Tag", "data-action": "filter" };
  const badQuotes = narrow({ bad_quote: !filter.bad_quote, direction: "all" });
  return h(
    "section",
    {},
    h("h4.jk-caption", {}, "Show"),
    h("div.jk-row", {}, directions.map(direction)),
    h(
      "div.jk-row",
      {},
      tags.length > 0 && h("select.jk-field", tagMenu, ["", ...tags].map(option)),
      hasQuotes && toggle("Invented or missing quote", badQuotes, filter.bad_quote),
    ),
  );
}

function causeCounts({ causes, failures, corrected }) {
  const line = (selector, text, amount) =>
    h(selector, {}, h("span", { dir: "auto" }, text), " ", h("strong", {}, figure(amount)));
  const cause = ({ name, title, count }) => [
    line("li", title, count),
    name === "judge_wrong" && failures.map((each) => line("li.jk-failure.jk-quiet", ...each)),
  ];
  const advice = "changed after seeing a verdict. Calibrate again to count the change.";
  return h(
    "section",
    {},
    h("h4.jk-caption", {}, "Causes"),
    h("ul.jk-causes", {}, causes.map(cause)),
    corrected > 0 && h("p.jk-quiet", {}, `${count(corrected, "label")} ${advice}`),
  );
}
