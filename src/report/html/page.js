(() => {
  "use strict";

  const { flamegraph, select, uPlot } = globalThis.charts;
  const byId = (id) => document.getElementById(id);
  const report = JSON.parse(byId("data").textContent);
  const frames = report.frames.map(([name, text, source]) => ({ name, text, source }));
  // Holders are drawn as stacks are, so their names follow the frames.
  const holders = report.holders.sites.map((site) => ({ ...site, stack: site.stack.map((at) => at + frames.length) }));
  for (const name of report.holders.names) frames.push({ name, text: name });
  const leaks = (site) => (site.verdict === "lost" || site.verdict === "growing") && !site.suppressed;
  const PAGE_ROWS = 50;
  const view = { sort: "rank", ascending: true, rows: PAGE_ROWS, open: new Set([0]), zoom: [] };
  let found = null; // For each frame, whether it matches the search.

  // Names come from the target, so they only ever become text nodes.
  function element(tag, className, ...children) {
    const node = document.createElement(tag);
    node.className = className;
    node.append(...children);
    return node;
  }

  function bytes(amount) {
    const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
    let unit = 0;
    for (; Math.abs(amount) >= 1023.5 && unit + 1 < units.length; ++unit) amount /= 1024;
    return `${amount.toFixed(unit === 0 || Math.abs(amount) >= 99.95 ? 0 : 1)} ${units[unit]}`;
  }

  const isFound = (site) => !found || site.stack.some((frame) => found[frame]);
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

  function showText() {
    for (const death of report.deaths) byId("processes").append(element("h1", "lost", death));
    for (const process of report.processes) {
      const memory = process.memory.map((sentence) => element("p", "", sentence));
      const title = element("p", "quiet", process.title);
      byId("processes").append(
        element("div", "", title, element("h1", process.kind, process.diagnosis), ...memory));
    }
    const others = report.processCount - report.processes.length;
    if (others > 0) byId("processes").append(element("p", "quiet", `and ${others} more processes`));
    if (report.processes.length > 0) document.title = `heapspy: ${report.processes[0].title}`;
    if (report.next) byId("next").append(element("b", "", "Next: "), report.next);
    byId("blind-spots").append(...report.blindSpots.map((text) => element("li", "", text)));
    byId("lead").textContent = report.lead;
    byId("details").textContent = report.details;
    byId("cost").textContent = report.cost;
  }

  // The sum of curves that are given by the points at which they turn.
  function levels(times, curves) {
    const sums = times.map(() => 0);
    for (const curve of curves) {
      let next = 0;
      times.forEach((time, index) => {
        while (next + 1 < curve.length && curve[next + 1][0] <= time) ++next;
        sums[index] += curve[next][1];
      });
    }
    return sums;
  }

  function showMemory() {
    const lines = report.processes.slice(0, 4).map((process) => ({
      label: `Anonymous memory of ${process.pid}`, stroke: "--accent", curves: [process.history],
    }));
    for (const verdict of ["lost", "growing"]) {
      const sites = report.sites.filter((site) => site.verdict === verdict && site.history);
      const curves = sites.map((site) => site.history);
      lines.push({ label: `In ${verdict} sites`, stroke: `--${verdict}`, curves });
    }
    const drawn = lines.filter((line) => line.curves.length > 0 && line.curves.every((c) => c.length));
    const all = drawn.flatMap((line) => line.curves.flatMap((curve) => curve.map(([time]) => time)));
    const times = [...new Set(all)].sort((one, other) => one - other);
    byId("memory").replaceChildren();
    byId("memory-section").hidden = times.length < 2;
    if (times.length < 2) return;
    const rule = { stroke: colour("--rule"), width: 1 };
    const axis = { stroke: colour("--quiet"), grid: rule, ticks: rule };
    const orBlank = (format) => (_, value) => (value === null ? "" : format(value));
    new uPlot({
      width: byId("memory").clientWidth,
      height: 190,
      scales: { x: { time: false }, y: { range: (_, low, high) => [0, high * 1.05 || 1] } },
      axes: [
        { ...axis, values: (_, ticks) => ticks.map((time) => `${time} s`) },
        { ...axis, size: 80, incrs: Array.from({ length: 60 }, (_, power) => 2 ** power), values: (_, ticks) => ticks.map(bytes) },
      ],
      series: [
        { label: "Time", value: orBlank((time) => `${time} s`) },
        ...drawn.map(({ label, stroke }) => ({
          label, stroke: colour(stroke), width: 2, points: { show: false }, value: orBlank(bytes),
        })),
      ],
    }, [times, ...drawn.map((line) => levels(times, line.curves))], byId("memory"));
  }

  function tableRows() {
    const entries = byId("all-sites").checked
      ? report.sites.map((site, index) => ({ ...site, sites: [index] }))
      : report.findings;
    const rows = entries.map((entry, rank) => {
      const sites = entry.sites.map((index) => report.sites[index]);
      const where = frames[sites[0].stack[sites[0].blamed]]?.text ?? sites[0].where;
      return { ...entry, rank, sites, where };
    });
    const key = view.sort;
    const sign = view.ascending ? 1 : -1;
    return rows
      .filter((row) => row.sites.some(isFound))
      .sort((one, other) => sign * ((one[key] > other[key]) - (one[key] < other[key])));
  }

  function detailRow(row) {
    const site = row.sites.find(isFound);
    const lines = site.stack.map((index, depth) => {
      const { text, source } = frames[index];
      if (depth !== site.blamed) return `  ${text}\n`;
      return element("b", "", `> ${text}\n`, source ? `      | ${source}\n` : "");
    });
    if (site.short) lines.push("  (the stack could not be followed further)");
    const notes = [...site.notes];
    if (row.sites.length > 1) notes.unshift(`One of ${row.sites.length} stacks`);
    if (row.processes) notes.unshift(`In ${row.processes} of ${report.processCount} processes`);
    const cell = element("td", "", ...notes.map((note) => element("p", "", note)));
    cell.append(element("pre", "", ...lines));
    cell.colSpan = 5;
    return element("tr", "detail", cell);
  }

  function showTable() {
    const rows = tableRows();
    const body = byId("findings").tBodies[0];
    body.replaceChildren();
    for (const row of rows.slice(0, view.rows)) {
      const verdict = [row.change, row.verdict, row.suppressed && "suppressed"].filter(Boolean);
      const line = element("tr", "row",
        element("td", "", `${row.rank + 1}`), element("td", row.verdict, verdict.join(", ")),
        element("td", "number", `${bytes(row.rate)}/s`), element("td", "number", bytes(row.live)),
        element("td", "", row.where));
      line.tabIndex = 0;
      line.onclick = () => {
        if (view.open.delete(row.rank)) line.nextSibling.remove();
        else if (view.open.add(row.rank)) line.after(detailRow(row));
      };
      line.onkeydown = (event) => event.key === "Enter" && line.click();
      body.append(line);
      if (view.open.has(row.rank)) body.append(detailRow(row));
    }
    byId("row-count").textContent = `${Math.min(view.rows, rows.length)} of ${rows.length} shown.`;
    byId("more").hidden = rows.length <= view.rows;
    for (const heading of byId("findings").tHead.rows[0].cells) {
      const order = view.ascending ? "ascending" : "descending";
      heading.ariaSort = heading.dataset.sort === view.sort ? order : "none";
    }
  }

  const frameAt = (site, height) => site.stack[site.stack.length - 1 - height];

  // Only what is wide enough to see is built, so each zoom starts again from the sites.
  function flameTree(source, weigh, width) {
    const sum = (sites) => sites.reduce((total, site) => total + weigh(site), 0);
    const isInZoom = (site) => view.zoom.every((name, at) => frames[frameAt(site, at)]?.name === name);
    const all = source.filter((site) => weigh(site) > 0 && isFound(site) && isInZoom(site));
    const root = { name: "all", path: [], value: sum(all), sites: all };
    const waiting = [root];
    for (const node of waiting) {
      node.leaking = sum(node.sites.filter(leaks));
      const groups = new Map();
      for (const site of node.sites) {
        const frame = frameAt(site, node.path.length);
        if (frame === undefined) continue;
        const { name } = frames[frame];
        if (!groups.has(name)) groups.set(name, { name, sites: [], value: 0 });
        const group = groups.get(name);
        group.sites.push(site);
        group.value += weigh(site);
        group.isFound ||= found?.[frame];
      }
      node.children = [...groups.values()].filter((group) => group.value >= root.value / width);
      for (const child of node.children) waiting.push(Object.assign(child, { path: [...node.path, child.name] }));
      const narrow = groups.size - node.children.length;
      const rest = [...groups.values()].reduce((total, group) => total + group.value, 0) -
        node.children.reduce((total, child) => total + child.value, 0);
      if (narrow > 0) node.children.push({ name: `${narrow} smaller`, path: node.path, value: rest, leaking: 0 });
    }
    return root;
  }

  function showFlame() {
    const metric = byId("metric").value;
    const weigh = (site) => (metric === "leaking" ? leaks(site) * site.live : site[metric]);
    const width = byId("flame").clientWidth;
    const root = flameTree(metric === "held" ? holders : report.sites, weigh, width);
    const summary = `${bytes(root.value)}${found ? " in stacks that match" : ""}. ` +
      "Red is leaking. Click a frame to zoom in.";
    byId("flame-detail").textContent = root.value > 0 ? summary : "Nothing to show.";
    byId("flame").replaceChildren();
    byId("reset").hidden = view.zoom.length === 0;
    if (root.value === 0) return;
    const chart = flamegraph().width(width).cellHeight(20).inverted(true).sort(true).transitionDuration(0)
      .setColorMapper(({ data }) => {
        if (data.isFound) return "#d9a7f5";
        const mix = (from, to) => Math.round(from + ((to - from) * data.leaking) / data.value);
        return `rgb(${mix(169, 245)}, ${mix(196, 134)}, ${mix(230, 111)})`;
      })
      .setLabelHandler(({ data }) => `${data.name}: ${bytes(data.value)}, ${bytes(data.leaking)} leaking`)
      .setDetailsHandler((text) => (byId("flame-detail").textContent = text || summary))
      .onClick(({ data }) => {
        view.zoom = data.path;
        showFlame();
      });
    select(byId("flame").appendChild(element("div", ""))).datum(root).call(chart);
  }

  function search() {
    const words = byId("search").value.trim().toLowerCase();
    found = words ? frames.map((frame) => `${frame.name} ${frame.text}`.toLowerCase().includes(words)) : null;
    view.zoom = [];
    showTable();
    showFlame();
  }

  function setTheme(isDark) {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    showMemory();
  }

  for (const heading of byId("findings").tHead.rows[0].cells) {
    heading.onclick = () => {
      const { sort } = heading.dataset;
      view.ascending = sort === view.sort ? !view.ascending : !heading.classList.contains("number");
      view.sort = sort;
      showTable();
    };
  }
  byId("more").onclick = () => {
    view.rows *= 4;
    showTable();
  };
  byId("all-sites").onchange = () => {
    view.open.clear();
    showTable();
  };
  byId("reset").onclick = () => {
    view.zoom = [];
    showFlame();
  };
  byId("metric").onchange = () => {
    view.zoom = [];
    showFlame();
  };
  byId("search").oninput = search;
  byId("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  prefersDark.onchange = () => setTheme(prefersDark.matches);
  addEventListener("resize", () => {
    showMemory();
    showFlame();
  });

  if (report.findings.length === 0) {
    byId("all-sites").checked = true;
    view.open.clear();
  }
  if (!report.sites.some((site) => site.live > 0)) byId("metric").value = "allocated";
  if (report.sites.length === 0) byId("metric").value = "held";
  if (holders.length === 0) byId("metric").querySelector("[value=held]").remove();
  showText();
  showTable();
  showFlame();
  setTheme(prefersDark.matches);
})();
