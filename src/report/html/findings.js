// The table of findings, or of every site.
(({ page }) => {
  const { byId, element, button, bytes, isFound } = page;
  const table = byId("findings");
  const headings = [...table.tHead.rows[0].cells];
  // A row is known by its key, since its rank can change from one report to the next.
  const view = { sort: "rank", ascending: true, rows: 50, open: new Map(), isChosen: false, inFull: false };
  const showsSites = () => byId("all-sites").checked || page.report.findings.length === 0;
  const stackKey = (site) => `${site.pids[0]} ${site.stack.map((frame) => page.report.frames[frame].text)}`;

  function siteRow(site) {
    const hasRate = !page.report.isFinishedRun && site.verdict !== "transient";
    const label = site.suppressed ? `${site.verdict}, suppressed` : site.verdict;
    return { ...site, label, amount: hasRate ? `${bytes(site.rate)}/s` : "", places: [], notes: [], sites: [site] };
  }

  function tableRows() {
    const { sites, findings } = page.report;
    const all = showsSites()
      ? sites.map(siteRow)
      : findings.map((finding) => ({ ...finding, sites: finding.sites.map((index) => sites[index]) }));
    const { sort, ascending } = view;
    return all
      .map((row, rank) => Object.assign(row, { rank, sites: row.sites.filter(isFound) }))
      .filter((row) => row.sites.length > 0)
      .sort((one, other) => (ascending ? 1 : -1) * ((one[sort] > other[sort]) - (one[sort] < other[sort])));
  }

  function stackLines(site) {
    const lines = site.stack.map((index, depth) => {
      const frame = page.report.frames[index];
      if (frame.isPlumbing && !view.inFull && depth > 0 && depth !== site.blamed) return [];
      const text = view.inFull ? frame.whole : frame.text;
      const line = depth === site.blamed ? element("b", "", `> ${text}`) : element("span", "", `  ${text}`);
      line.title = frame.whole;
      return depth === site.blamed && frame.source ? [line, element("b", "", `      | ${frame.source}`)] : line;
    });
    if (site.short) lines.push(element("span", "", "  (the stack could not be followed further)"));
    return lines.flat();
  }

  function detailRow(row, key) {
    const count = row.sites.length;
    const at = Math.max(0, row.sites.findIndex((site) => stackKey(site) === view.open.get(key)));
    const site = row.sites[at];
    const step = (label, by) => button(`${label} ${key}`, "", label, () => {
      view.isChosen = true;
      view.open.set(key, stackKey(row.sites[(at + count + by) % count]));
      redraw();
    });
    const controls = element("div", "bar");
    if (count > 1) {
      const pid = page.report.processes.count > 1 && site.pids.length === 1 ? `, in pid ${site.pids[0]}` : "";
      controls.append(step("Previous", -1), step("Next", 1), element("span", "", `Stack ${at + 1} of ${count}${pid}`));
    }
    const names = button(`names ${key}`, "names", view.inFull ? "In brief" : "In full", () => {
      view.inFull = !view.inFull;
      redraw();
    });
    const notes = (texts) => texts.map((text) => element("p", "", text));
    const places = row.places.map((text) => element("b", "", text));
    // Above what they change, the buttons stay under the pointer.
    const cell = element("td", "", ...(site.stack.length > 0 ? [names] : []),
      ...(places.length > 0 ? [element("pre", "places", ...places)] : []), ...notes(row.notes), controls,
      ...notes(site.notes), element("pre", "", ...stackLines(site)));
    cell.colSpan = headings.length - (showsSites() ? 1 : 0);
    return element("tr", "detail", cell);
  }

  function mainRow(row, key) {
    const opener = button(key, "opener", row.where, null);
    opener.ariaExpanded = view.open.has(key);
    const line = element("tr", "row",
      element("td", "", showsSites() ? "" : `${row.rank + 1}`), element("td", row.verdict, row.label),
      element("td", "number", row.amount), element("td", "number", bytes(row.live)), element("td", "", opener));
    line.onclick = () => {
      view.isChosen = true;
      if (!view.open.delete(key)) view.open.set(key, null);
      opener.focus({ preventScroll: true });
      redraw();
    };
    return line;
  }

  page.showFindings = () => {
    const { sites, findings } = page.report;
    byId("findings-section").hidden = sites.length === 0;
    byId("findings-heading").textContent = showsSites() ? "Where it allocates" : "Findings";
    byId("all-sites").parentNode.hidden = findings.length === 0;
    table.className = showsSites() ? "unranked" : "";
    const rows = tableRows();
    const seen = new Map();
    if (!view.isChosen) view.open.clear(); // Until the reader chooses, the worst finding is open.
    const lines = rows.slice(0, view.rows).flatMap((row) => {
      const name = showsSites() ? stackKey(row.sites[0]) : row.where;
      const key = `${name} ${seen.set(name, (seen.get(name) ?? 0) + 1).get(name)}`;
      if (!view.isChosen && !showsSites() && row.rank === 0) view.open.set(key, null);
      return view.open.has(key) ? [mainRow(row, key), detailRow(row, key)] : mainRow(row, key);
    });
    table.tBodies[0].replaceChildren(...lines);
    byId("row-count").textContent = rows.length === 0 ? "Nothing matches the search."
      : rows.length > view.rows ? `${view.rows} of ${rows.length} shown.` : "";
    byId("more").hidden = rows.length <= view.rows;
    for (const heading of headings) {
      const order = view.ascending ? "ascending" : "descending";
      heading.ariaSort = heading.dataset.sort === view.sort ? order : "none";
    }
  };
  const redraw = () => page.keepingFocus(page.showFindings);

  for (const heading of headings) {
    heading.onclick = () => {
      const { sort } = heading.dataset;
      view.ascending = sort === view.sort ? !view.ascending : !heading.classList.contains("number");
      view.sort = sort;
      redraw();
    };
  }
  byId("more").onclick = () => {
    const shown = view.rows;
    view.rows *= 4;
    redraw();
    table.querySelectorAll(".opener")[shown].focus();
  };
  byId("all-sites").onchange = redraw;
})(globalThis);
