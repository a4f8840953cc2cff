// The summary that the text starts with too, and the other parts that are only words.
(({ page }) => {
  const { byId, element, button, matches } = page;
  const FEW_ROWS = 6;
  const unfolded = new Set();
  const paragraphs = (className, texts) => texts.map((text) => element("p", className, text));

  function table({ heading, columns, rows, note, essentialRows }) {
    const name = heading || columns[0].name;
    const found = rows.filter((row) => row.cells.some(matches));
    const few = Math.max(FEW_ROWS, essentialRows);
    const cell = (tag, text, at) => element(tag, columns[at].isNumber ? "number" : "", text);
    const body = element("tbody", "");
    for (const { cells, tone } of unfolded.has(name) ? found : found.slice(0, few)) {
      const row = body.appendChild(element("tr", "", ...cells.map((text, at) => cell("td", text, at))));
      row.querySelector("td:not(.number)").classList.add(tone);
    }
    const fold = button(`fold ${name}`, "", unfolded.has(name) ? "Show fewer" : `Show all ${found.length}`, () => {
      if (!unfolded.delete(name)) unfolded.add(name);
      page.keepingFocus(page.showOverview);
    });
    const head = element("tr", "", ...columns.map((column, at) => cell("th", column.name, at)));
    const whole = element("div", "", element("table", "", element("thead", "", head), body));
    if (heading) whole.prepend(element("h2", "", heading));
    if (found.length > few) whole.append(fold);
    if (note) whole.append(element("p", "quiet", note));
    whole.hidden = found.length === 0;
    return whole;
  }

  const holderRow = ({ size, percent, name, what, remarks }) => element(
    "tr", "", element("td", "number", size), element("td", "number", `${percent}%`),
    element("td", "", name, ...paragraphs("quiet", [what, ...remarks].filter(Boolean))));

  page.showOverview = () => {
    const { report } = page;
    const { deaths, title, headline, tone, sentences, tables, holders } = report.summary;
    document.title = `heapspy: ${title || headline}`;
    byId("summary").replaceChildren(
      ...paragraphs("lost", deaths), element("p", "quiet", title), element("h1", tone, headline),
      ...paragraphs("", sentences));
    byId("tables").replaceChildren(...tables.map(table));

    const found = holders.filter(({ name, what, remarks }) => [name, what, ...remarks].some(matches));
    byId("holders-section").hidden = found.length === 0;
    byId("holders").replaceChildren(...found.map(holderRow));

    byId("next").replaceChildren(...(report.next ? [element("b", "", "Next: "), report.next] : []));
    if (report.command) byId("next").append(element("br", ""), element("code", "", report.command));
    byId("blind-spots-section").hidden = report.blindSpots.length === 0;
    byId("blind-spots").replaceChildren(...report.blindSpots.map((text) => element("li", "", text)));
    for (const part of ["lead", "details", "cost"]) byId(part).textContent = report[part].trimEnd();
  };
})(globalThis);
