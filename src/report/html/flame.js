// The flame graph, of stacks or of holders.
(({ page, charts: { flamegraph, select } }) => {
  const { byId, element, bytes, leaks } = page;
  const box = byId("flame");
  const metric = byId("metric");
  let zoom = []; // Like the cursor, the names of the frames from the root down.
  let cursor = { path: [] };
  let root = null;
  let isChosen = false; // The reader has picked the metric.

  const frameAt = (site, height) => site.stack[site.stack.length - 1 - height];
  const sum = (items, measure) => items.reduce((total, item) => total + measure(item), 0);
  const leaking = (site) => (leaks(site) ? site.live ?? site.held : 0);
  const weigh = (site) => (metric.value === "leaking" ? leaking(site) : site[metric.value]);
  const figures = (sites) => ({ sites, total: sum(sites, weigh), leaking: sum(sites, leaking) });

  function callees(node) {
    const groups = new Map();
    for (const site of node.sites) {
      const frame = frameAt(site, node.path.length);
      if (frame === undefined) continue;
      const { name, whole } = page.report.frames[frame];
      if (!groups.has(name)) groups.set(name, { name, whole, sites: [] });
      const group = groups.get(name);
      group.sites.push(site);
      group.isFound ||= page.foundFrames[frame];
    }
    return [...groups.values()].map((group) => ({
      ...group, ...figures(group.sites), parent: node, path: [...node.path, group.name],
    }));
  }

  // Only what is wide enough to see is built, so each zoom starts again from the sites. A frame
  // above the zoomed one is drawn as wide as that, and keeps its own figures.
  function flameTree(sites, width) {
    const top = { name: "all", path: [], ...figures(sites) };
    let zoomed = top;
    for (const name of zoom) {
      const next = callees(zoomed).find((callee) => callee.name === name);
      if (!next) break;
      zoomed.children = [next];
      zoomed = next;
    }
    for (let node = zoomed; node; node = node.parent) node.value = zoomed.total;
    const waiting = [zoomed];
    for (const node of waiting) {
      const all = callees(node).sort((one, other) => (one.name < other.name ? -1 : 1));
      const isWide = (callee) => callee.total >= zoomed.total / width;
      node.children = all.filter(isWide);
      for (const child of node.children) waiting.push(Object.assign(child, { value: child.total }));
      const narrow = all.filter((callee) => !isWide(callee));
      if (narrow.length === 0) continue;
      const rest = figures(narrow.flatMap((callee) => callee.sites));
      node.children.push({
        name: `${narrow.length} smaller`, ...rest, value: rest.total, parent: node, path: node.path, isRest: true,
      });
    }
    return top;
  }

  function describe(node) {
    const unit = { allocated: " allocated", peak: " at the peak" }[metric.value] ?? "";
    const bad = metric.value === "held" ? "lost" : "leaking";
    const whole = node.whole && node.whole !== node.name ? ` \u2014 ${node.whole}` : "";
    return `${node.name}: ${bytes(node.total)}${unit}, ${bytes(node.leaking)} ${bad}${whole}`;
  }

  // Where the whole name does not fit, the function's own is worth more than its scopes.
  function label({ data, x0, x1 }) {
    const LETTER_PIXELS = 7;
    const scope = data.name.lastIndexOf("::");
    const fits = data.name.length * LETTER_PIXELS <= (x1 - x0) * root.width;
    return fits || scope < 0 || metric.value === "held" ? data.name : data.name.slice(scope + 2);
  }

  function fill({ data }) {
    if (data.isFound) return "#d9a7f5";
    const mix = (from, to) => Math.round(from + (to - from) * Math.min(1, data.leaking / data.total));
    return `rgb(${mix(169, 245)}, ${mix(196, 134)}, ${mix(230, 111)})`;
  }

  function moveCursor(node) {
    cursor = node;
    byId("flame-detail").textContent = describe(node);
    return select(box).selectAll("g.frame").classed("cursor", ({ data }) => data === node).filter(".cursor").node();
  }

  function zoomTo(path) {
    zoom = path;
    page.showFlame();
  }

  // Leaves only the choices that have something to show.
  function offerMetrics() {
    const { sites, holders, processes } = page.report;
    const has = {
      live: sites.some((site) => site.live > 0),
      leaking: sites.some(leaking),
      peak: sites.some((site) => site.peak > 0),
      allocated: sites.some((site) => site.allocated > 0),
      held: holders.length > 0,
    };
    const offered = Object.keys(has).filter((name) => has[name]);
    for (const option of metric.options) option.hidden = option.disabled = !has[option.value];
    if (!isChosen || !has[metric.value]) metric.value = has.peak && processes.peak?.comesFirst ? "peak" : offered[0] ?? "live";
    metric.hidden = offered.length < 2;
    byId("flame-section").hidden = offered.length === 0;
  }

  page.showFlame = () => {
    offerMetrics();
    const isOfHolders = metric.value === "held";
    const width = box.parentNode.clientWidth; // The box itself may be hidden.
    const source = isOfHolders ? page.report.holders : page.report.sites;
    root = { ...flameTree(source.filter((site) => weigh(site) > 0 && page.isFound(site)), width), width };
    for (const child of root.children) child.parent = root;
    byId("flame-heading").textContent = isOfHolders ? "What holds the heap" : "Flame graph";
    byId("flame-help").textContent = root.total === 0 ? "Nothing matches the search."
      : `Red is ${isOfHolders ? "lost" : "leaking"}. Click a frame to zoom, or use the arrow keys, Enter and Escape.`;
    byId("reset").hidden = zoom.length === 0;
    box.hidden = byId("flame-detail").hidden = root.total === 0 && page.words !== "";
    const old = [...box.children];
    if (root.total > 0) {
      const chart = flamegraph().width(width).cellHeight(20).inverted(true).transitionDuration(0)
        .getName(label)
        .setColorMapper(fill)
        .setLabelHandler(({ data }) => describe(data))
        .setDetailsHandler((text) => (byId("flame-detail").textContent = text || describe(cursor)))
        .onClick(({ data }) => {
          cursor = data;
          zoomTo(data.path);
        });
      select(box.appendChild(element("div", ""))).datum(root).call(chart);
    }
    for (const node of old) node.remove(); // Only now, or the page would scroll as it shrinks.
    const below = (node, name) => node.children?.find((child) => child.name === name) ?? node;
    moveCursor([...cursor.path, ...(cursor.isRest ? [cursor.name] : [])].reduce(below, root));
  };

  page.resetZoom = () => (zoom = []);

  // The frames of the cursor's row, from left to right.
  function neighbour(by) {
    let row = [root];
    while (row.length > 0 && !row.includes(cursor)) row = row.flatMap((node) => node.children ?? []);
    return row[row.indexOf(cursor) + by];
  }

  box.onkeydown = (event) => {
    const widest = (nodes) => nodes?.reduce((most, node) => (node.total > most.total ? node : most), nodes[0]);
    const move = (node) => node && moveCursor(node)?.scrollIntoView({ block: "nearest" });
    const action = {
      ArrowUp: () => move(cursor.parent),
      ArrowDown: () => move(widest(cursor.children)),
      ArrowLeft: () => move(neighbour(-1)),
      ArrowRight: () => move(neighbour(1)),
      Enter: () => zoomTo(cursor.path),
      Escape: () => zoomTo([]),
    }[event.key];
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  };
  byId("reset").onclick = () => {
    zoomTo([]);
    box.focus({ preventScroll: true });
  };
  metric.onchange = () => {
    isChosen = true;
    page.showFlame();
  };
})(globalThis);
